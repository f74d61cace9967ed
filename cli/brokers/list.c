/* gantry broker list. */
#include <inttypes.h>

#include "admin/client/leftovers.h"
#include "cli/brokers/brokers.h"
#include "cli/commands.h"
#include "cli/shared/text.h"
#include "cli/shared/text_table.h"

static const struct option_row rows[] = {
    JSON_OPTION("One object a group"),
    SESSION_OPTION,
    {NULL},
};

struct group_summary {
    const char *state;
    bool is_known; /* The figures are. */
    int64_t topics;
    struct leftovers left;
};

static bool summarize(struct session *session, const struct group_list *present,
                      const struct listed_group *group, struct group_summary *summary,
                      struct error *err)
{
    struct inventories all = {0};
    summary->state = group->node_count ? "unknown" : "missing";
    summary->is_known =
        inquire_one_inventory(session->asker, group, &all, err) &&
        inquire_leftovers(session->asker, present, group, NULL, &summary->left, err);
    if (summary->is_known) {
        enum openness intake = all.items[0].is.intake;
        bool is_drained = intake == INTAKE_CLOSED && leftovers_are_none(&summary->left);
        summary->state = intake == INTAKE_OPEN        ? "open"
                         : intake == INTAKE_READ_ONLY ? "read-only"
                         : is_drained                 ? "drained"
                                                      : "draining";
        TABLE_FOREACH (at, &all.items[0].topics)
            summary->topics += !is_own_topic(at.key, &session->cluster);
    }
    inventories_free(&all);
    return summary->is_known;
}

static void print_json(const struct listed_group *group, const struct group_summary *summary)
{
    struct buffer out = {0};
    json_open_object(&out);
    json_put_text_field(&out, "group", bytes_of(group->broker_name));
    json_put_text_field(&out, "cluster", bytes_of(group->cluster_name));
    json_put_text_field(&out, "state", bytes_of(summary->state));
    json_put_int_field(&out, "nodes", (int64_t)group->node_count);
    if (summary->is_known) {
        json_put_int_field(&out, "topics", summary->topics);
        json_put_int_field(&out, "unread", summary->left.unread);
        json_put_int_field(&out, "inFlight", summary->left.in_flight);
        json_put_int_field(&out, "delayed", summary->left.delayed);
        json_put_int_field(&out, "undecided", summary->left.undecided);
    }
    json_close_object(&out);
    print_document(&out);
}

static void add_row(struct text_table *table, const struct listed_group *group,
                    const struct group_summary *summary)
{
    const struct leftovers *left = &summary->left;
    text_table_add(table, "%s\t%s\t%zu\t", group->broker_name, summary->state, group->node_count);
    if (summary->is_known)
        text_table_add(table, "%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%" PRId64,
                       summary->topics, left->unread, left->in_flight, left->delayed,
                       left->undecided);
    else
        text_table_add(table, "-\t-\t-\t-\t-");
    text_table_end_row(table);
}

static bool list(struct session *session, struct error *err)
{
    struct group_list present = {0};
    if (!session_need_cluster(session, err) || !remote_cluster(session->remote, &present, err))
        return false;
    session_skip_missing(session, &present);
    struct text_table table = {0};
    if (!session->json)
        text_table_row(&table,
                       "GROUP\tSTATE\tNODES\tTOPICS\tUNREAD\tIN FLIGHT\tDELAYED\tUNDECIDED");
    for (size_t i = 0; i < session->cluster.count; i++) {
        const struct listed_group *group = &session->cluster.groups[i];
        struct group_summary summary = {0};
        if (!summarize(session, &present, group, &summary, err))
            session->gap = *err;
        if (session->json)
            print_json(group, &summary);
        else
            add_row(&table, group, &summary);
    }
    text_table_print(&table, stdout);
    group_list_free(&present);
    return true;
}

SESSION_RUNNER(run, list)

const struct command broker_list_command = {
    .name = "broker list",
    .summary = "List the replica groups, whether each takes sends, and what it still holds",
    .details = "A message counts as unread once for each consumer group that has yet to get it.\n",
    .examples = "gantry broker list\n",
    .options = rows,
    .options_size = sizeof(struct session_options),
    .run = run,
};
