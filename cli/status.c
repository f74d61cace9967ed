/* gantry status: each node's role, offsets and lag, and whether each group can write. */
#include <inttypes.h>
#include <stdlib.h>

#include "admin/client/overview.h"
#include "cli/commands.h"
#include "cli/shared/text_table.h"
#include "ha/nameserver_requests.h"

struct status_options {
    const char *nameservers;
    bool json;
    bool check;
    bool hand_back;
};

static const struct option_row option_rows[] = {
    NAMESERVER_OPTION(struct status_options, nameservers),
    {"json", 0, OPTION_FLAG, offsetof(struct status_options, json), NULL,
     "Print one JSON object a group"},
    {"check", 0, OPTION_FLAG, offsetof(struct status_options, check), NULL,
     "Exit with 1 unless every group can answer SEND_OK"},
    {"hand-back", 0, OPTION_FLAG, offsetof(struct status_options, hand_back), NULL,
     "Say what Apache RocketMQ would get wrong on each master's store; exit with 1 if anything"},
    {NULL},
};

static void print_heading(const struct overview *group)
{
    struct text_table line = {0};
    text_table_add(&line, "%s:", group->survey->broker_name);
    if (group->leader || group->longest) {
        const struct hello *hello = overview_hello(group->leader ? group->leader : group->longest);
        if (!hello->controller_mode)
            text_table_add(&line, " fixed roles, SEND_OK needs %" PRIu32 " %s,", hello->copies,
                           hello->copies == 1 ? "copy" : "copies");
        else if (group->record)
            text_table_add(
                &line, " controller mode, epoch %" PRIu64 ", %zu in sync (at least %" PRIu32 "),",
                group->record->epoch, group->record->member_count, group->record->min_in_sync);
        else
            text_table_add(&line, " controller mode,");
    }
    if (group->missing_count)
        text_table_add(&line, " %zu of %zu node%s missing,", group->missing_count,
                       group->survey->count, plural((int64_t)group->survey->count));
    if (group->writable)
        text_table_add(&line, " writable");
    else
        text_table_add(&line, " cannot write: %s", group->why.text);
    text_table_end_row(&line);
    text_table_print(&line, stdout);
}

static void add_node_row(struct text_table *table, const struct overview *group,
                         const struct surveyed_node *node)
{
    const struct replica_report *report = node->report;
    const char *in_sync = overview_in_sync(group, node) ? "yes" : "no";
    if (node->apache) {
        const struct history *log = &node->apache->hello.history;
        text_table_row(table, "  %s\t%" PRId64 "\t%s\t%s\t-\t%" PRIu64 "\t%" PRIu64 "\t-\t%" PRIu64,
                       node->address, node->apache->broker_id, overview_role(group, node), in_sync,
                       log->first, log->end, overview_lag(group, node));
        return;
    }
    if (!report) {
        text_table_row(table, "  %s\t-\t%s\t%s\t-\t-\t-\t-\t-", node->address,
                       overview_role(group, node), in_sync);
        return;
    }
    const struct hello *hello = &report->hello;
    text_table_add(table, "  %s\t%" PRId64 "\t%s\t%s\t%" PRIu64, node->address, report->broker_id,
                   overview_role(group, node), in_sync, hello->promised.term);
    if (!hello->controller_mode)
        text_table_add(table, ".%" PRIu64, hello->promised.starts);
    text_table_add(table, "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64, hello->history.first,
                   hello->history.end, report->confirm, overview_lag(group, node));
    text_table_end_row(table);
}

static void print_table(const struct overview *group, const char *store_trouble)
{
    struct text_table table = {0};
    struct text_table notes = {0};
    print_heading(group);
    text_table_row(&table, "  NODE\tID\tROLE\tIN SYNC\tEPOCH\tFIRST\tEND\tCONFIRMED\tLAG");
    for (size_t i = 0; i < group->survey->count; i++) {
        const struct surveyed_node *node = &group->survey->nodes[i];
        add_node_row(&table, group, node);
        if (*overview_problem(node))
            text_table_row(&notes, "  %s: %s", node->address, overview_problem(node));
        if (node->report && *node->report->read_trouble)
            text_table_row(&notes, "  %s: %s", node->address, node->report->read_trouble);
        if (node->grpc_connections > 0)
            text_table_row(&notes, "  %s: %" PRId64 " gRPC connection%s", node->address,
                           node->grpc_connections, plural(node->grpc_connections));
    }
    if (*group->take_over.text)
        text_table_row(&notes, "  %s", group->take_over.text);
    if (*store_trouble && group->writable)
        text_table_row(&notes, "  no node could take the master's place: %s", store_trouble);
    text_table_print(&table, stdout);
    text_table_print(&notes, stdout);
}

static void print_json(const struct overview *group)
{
    struct buffer out = {0};
    overview_put_json(group, &out);
    printf("%.*s\n", BYTES_ARG(buffer_bytes(&out)));
    buffer_free(&out);
}

/* Returns whether nothing stands in the way. */
static bool print_hand_back(const struct overview *group)
{
    struct error err;
    struct frame *answer = NULL;
    if (group->master)
        answer = remote_call(group->survey->remote, group->master->address,
                             REQ_GET_BROKER_RUNTIME_INFO, NULL, NO_BYTES, &err);
    else
        error_set(&err, "it has no master to ask");
    const struct json *info = answer ? json_parse(answer->body, &err) : NULL;
    struct text_table lines = {0};
    size_t warnings = 0;
    JSON_FOREACH (item, json_field(info, "table")) {
        if (!json_text(item->key).data ||
            !strstr((const char *)json_text(item->key).data, "HandBackWarning"))
            continue;
        text_table_row(&lines, "%s: %.*s", group->survey->broker_name, BYTES_ARG(json_text(item)));
        warnings++;
    }
    if (warnings == 0)
        text_table_row(&lines, "%s: %s", group->survey->broker_name,
                       info ? "Apache RocketMQ can take over the master's store after a clean stop"
                            : err.text);
    text_table_print(&lines, stdout);
    if (info)
        json_free(info);
    free(answer);
    return info && warnings == 0;
}

/* Nodes can read their record from a store that is full, and see only that elections fail. */
static void ask_about_store(const struct overview *group, struct error *trouble)
{
    const struct survey *survey = group->survey;
    if (!survey->listed || !group->longest || !group->longest->report->hello.controller_mode)
        return;
    struct fields fields = {0};
    struct error ignored;
    fields_add(&fields, "brokerName", bytes_of(survey->broker_name));
    struct frame *answer =
        remote_ask_nameserver(survey->remote, REQ_READ_GROUP_RECORD, &fields, NO_BYTES, &ignored);
    if (answer && answer->code == RES_SUCCESS)
        error_set(trouble, "%.*s", BYTES_ARG(frame_field(answer, FIELD_STORE_TROUBLE)));
    else if (answer && answer->code == RES_SYSTEM_ERROR)
        error_set(trouble, "%.*s", BYTES_ARG(answer->remark));
    free(answer);
}

/* A node that does not say counts as having none, as its report has shown that it runs. */
static void count_grpc_connections(struct survey *survey)
{
    for (struct surveyed_node *node = survey->nodes; node < survey->nodes + survey->count; node++) {
        struct error ignored;
        struct frame *answer =
            node->report ? remote_call(survey->remote, node->address, REQ_GET_BROKER_RUNTIME_INFO,
                                       NULL, NO_BYTES, &ignored)
                         : NULL;
        const struct json *info = answer ? json_parse(answer->body, &ignored) : NULL;
        if (info) {
            (void)bytes_to_int(json_text(json_field(json_field(info, "table"), "grpcConnections")),
                               &node->grpc_connections);
            json_free(info);
        }
        free(answer);
    }
}

/* Frees the survey. Returns whether the group can write, or be handed back. */
static bool show(struct survey *survey, const struct status_options *options)
{
    struct overview group = overview_of(survey);
    bool passes = group.writable;
    struct error store_trouble = {0};
    ask_about_store(&group, &store_trouble);
    if (*store_trouble.text && !group.writable)
        error_hint(&group.why, "%s", store_trouble.text);
    if (!options->hand_back)
        count_grpc_connections(survey);
    if (options->hand_back)
        passes = print_hand_back(&group);
    else if (options->json)
        print_json(&group);
    else
        print_table(&group, store_trouble.text);
    survey_release(survey);
    return passes;
}

static bool show_all(struct remote *remote, const struct status_options *options, bool *passes,
                     struct error *err)
{
    struct group_list list = {0};
    if (!remote_cluster(remote, &list, err))
        return false;
    for (size_t i = 0; i < list.count; i++) {
        if (i > 0 && !options->json)
            putchar('\n');
        *passes &= show(survey_listed_group(remote, &list.groups[i]), options);
    }
    group_list_free(&list);
    return true;
}

static void tell_of_returned(struct remote *remote)
{
    struct group_list returned = remote_returned(remote), cluster = {0};
    struct error cure;
    if (returned.count)
        remote_cluster(remote, &cluster, &cure);
    (void)fflush(stdout);
    for (size_t i = 0; i < returned.count; i++) {
        const struct listed_group *group = &returned.groups[i];
        error_returned_cure(&cure, group, &cluster);
        print_problem("%s was forgotten, and runs again at %s. It serves no clients: %s.",
                      group->broker_name, group->missing.names[0], cure.text);
    }
    group_list_free(&returned);
    group_list_free(&cluster);
}

static enum exit_code run(const void *values, struct arguments arguments, struct error *err)
{
    const struct status_options *options = values;
    struct remote *remote = remote_new(options->nameservers);
    bool passes = true;
    bool ok;
    if (arguments.count > 0) {
        struct survey *survey = survey_named(remote, arguments.items[0], err);
        ok = survey != NULL;
        passes = ok && show(survey, options);
    } else {
        ok = show_all(remote, options, &passes, err);
    }
    tell_of_returned(remote);
    remote_free(remote);
    if (!ok)
        return exit_code_of(err);
    if (passes || !(options->check || options->hand_back))
        return EXIT_OK;
    error_set(err,
              options->hand_back ? "a store is not fit for a hand-back" : "a group cannot write");
    return EXIT_FAILED;
}

const struct command status_command = {
    .name = "status",
    .arguments = "[GROUP | NODE]",
    .summary = "Show each node's role, offsets and lag",
    .details =
        "Offsets and lag count bytes of the commitlog. With a NODE, as HOST:PORT, it shows\n"
        "that node's group and needs no nameserver. A node or group that is down shows as\n"
        "missing until 'gantry broker forget' removes it. A node with gRPC connections gets a\n"
        "line that counts them.\n",
    .examples = "gantry status\ngantry status --check broker-a\n",
    .max_arguments = 1,
    .options = option_rows,
    .options_size = sizeof(struct status_options),
    .run = run,
};
