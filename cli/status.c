/* gantry status: each node's role, offsets and lag, and whether each group can write. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/group/survey.h"
#include "cli/shared/grid.h"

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

/* One group, as it is shown. */
struct overview {
    struct survey *survey;
    const struct surveyed_node *master; /* NULL if there is none. */
    const struct surveyed_node *longest;
    const struct group_record *record;
    bool writable;
    struct error why;
};

static const char *role_of(const struct overview *group, const struct surveyed_node *node)
{
    static const char *const names[] = {
        [HA_STARTING] = "starting",         [HA_FOLLOWER] = "slave", [HA_CANDIDATE] = "candidate",
        [HA_ESTABLISHING] = "establishing", [HA_MASTER] = "master",  [HA_FAILED] = "failed",
        [HA_STOPPED] = "stopped",
    };
    if (!node->report)
        return node->problem.system_code == ENOTSUP ? "foreign" : "down";
    if (report_leads(node->report) && node != group->master)
        return "deposed";
    return names[node->report->role];
}

static bool is_in_sync(const struct overview *group, const struct surveyed_node *node)
{
    for (size_t i = 0; group->record && i < group->record->member_count; i++) {
        const struct member *member = &group->record->members[i];
        if (node->report ? survey_find_member(group->survey, member) == node
                         : strcmp(member->address, node->address) == 0)
            return true;
    }
    if (group->record || !group->master || !node->report)
        return false;
    const struct replica_report *master = group->master->report;
    for (size_t i = 0; i < master->follower_count; i++)
        if (master->followers[i].member.node_id == node->report->hello.member.node_id)
            return master->followers[i].in_sync;
    return node == group->master;
}

/* Nodes answer at slightly different times, so a slave may seem ahead. */
static uint64_t lag_of(const struct overview *group, const struct surveyed_node *node)
{
    const struct surveyed_node *front = group->master ? group->master : group->longest;
    uint64_t end = front->report->hello.history.end;
    return end - MIN_OF(end, node->report->hello.history.end);
}

/* What is wrong with the node, or "". */
static const char *problem_of(const struct surveyed_node *node)
{
    if (!node->report)
        return node->problem.text;
    if (!node->report->following && !node->report->may_append)
        return node->report->why;
    if (node->report->hello.controller_mode && !node->report->reaches_record)
        return "it cannot reach the group's record, which elections and changes of the set need";
    return "";
}

static bool check_writable(const struct overview *group, struct error *why)
{
    if (!group->longest)
        return error_set(why, "no node gives a report");
    const struct replica_report *report = (group->master ? group->master : group->longest)->report;
    if (!group->master && !report->hello.controller_mode)
        return error_set(why, "it has no master; start the master, or run `gantry promote %s`",
                         group->longest->address);
    if (!group->master)
        return error_set(why, "it has no master: %s", report->why);
    if (!report->may_append)
        return error_set(why, "%s", report->why);
    uint32_t copies = 1;
    for (size_t i = 0; i < report->follower_count; i++)
        copies += report->followers[i].in_sync;
    if (!report->hello.controller_mode && copies < report->hello.copies)
        return error_set(why,
                         "SEND_OK needs %" PRIu32 " copies and there can be only %" PRIu32
                         ", so sends are stored but answered SLAVE_NOT_AVAILABLE",
                         report->hello.copies, copies);
    return true;
}

static void print_heading(const struct overview *group)
{
    struct grid line = {0};
    grid_add(&line, "%s:", group->survey->broker_name);
    if (group->longest) {
        const struct hello *hello =
            &(group->master ? group->master : group->longest)->report->hello;
        if (!hello->controller_mode)
            grid_add(&line, " fixed roles, SEND_OK needs %" PRIu32 " %s,", hello->copies,
                     hello->copies == 1 ? "copy" : "copies");
        else if (group->record)
            grid_add(&line,
                     " controller mode, epoch %" PRIu64 ", %zu in sync (at least %" PRIu32 "),",
                     group->record->epoch, group->record->member_count, group->record->min_in_sync);
        else
            grid_add(&line, " controller mode,");
    }
    if (group->writable)
        grid_add(&line, " writable");
    else
        grid_add(&line, " cannot write: %s", group->why.text);
    grid_end_row(&line);
    grid_print(&line, stdout);
}

static void add_node_row(struct grid *table, const struct overview *group,
                         const struct surveyed_node *node)
{
    const struct replica_report *report = node->report;
    const char *in_sync = is_in_sync(group, node) ? "yes" : "no";
    if (!report) {
        grid_row(table, "  %s\t-\t%s\t%s\t-\t-\t-\t-\t-", node->address, role_of(group, node),
                 in_sync);
        return;
    }
    const struct hello *hello = &report->hello;
    grid_add(table, "  %s\t%" PRId64 "\t%s\t%s\t%" PRIu64, node->address, report->broker_id,
             role_of(group, node), in_sync, hello->promised.term);
    if (!hello->controller_mode)
        grid_add(table, ".%" PRIu64, hello->promised.starts);
    grid_add(table, "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64, hello->history.first,
             hello->history.end, report->confirm, lag_of(group, node));
    grid_end_row(table);
}

static void print_table(const struct overview *group)
{
    struct grid table = {0};
    struct grid notes = {0};
    print_heading(group);
    grid_row(&table, "  NODE\tID\tROLE\tIN SYNC\tEPOCH\tFIRST\tEND\tCONFIRMED\tLAG");
    for (size_t i = 0; i < group->survey->count; i++) {
        const struct surveyed_node *node = &group->survey->nodes[i];
        add_node_row(&table, group, node);
        if (*problem_of(node))
            grid_row(&notes, "  %s: %s", node->address, problem_of(node));
    }
    grid_print(&table, stdout);
    grid_print(&notes, stdout);
}

static void put_node(struct buffer *out, const struct overview *group,
                     const struct surveyed_node *node)
{
    const struct replica_report *report = node->report;
    json_open_object(out);
    json_put_text_field(out, "address", bytes_of(node->address));
    json_put_text_field(out, "role", bytes_of(role_of(group, node)));
    json_put_bool_field(out, "in_sync", is_in_sync(group, node));
    json_put_text_field(out, "problem", bytes_of(problem_of(node)));
    if (report) {
        json_put_int_field(out, "id", report->broker_id);
        json_put_bool_field(out, "following", report->following);
        json_put_int_field(out, "epoch", (int64_t)report->hello.promised.term);
        json_put_int_field(out, "first", (int64_t)report->hello.history.first);
        json_put_int_field(out, "end", (int64_t)report->hello.history.end);
        json_put_int_field(out, "confirmed", (int64_t)report->confirm);
        json_put_int_field(out, "applied", (int64_t)report->applied);
        json_put_int_field(out, "lag", (int64_t)lag_of(group, node));
    }
    json_close_object(out);
}

static void print_json(const struct overview *group)
{
    struct buffer out = {0};
    json_open_object(&out);
    json_put_text_field(&out, "group", bytes_of(group->survey->broker_name));
    json_put_bool_field(&out, "writable", group->writable);
    json_put_text_field(&out, "problem", bytes_of(group->writable ? "" : group->why.text));
    if (group->master) {
        const struct hello *hello = &group->master->report->hello;
        json_put_text_field(&out, "master", bytes_of(group->master->address));
        json_put_int_field(&out, "epoch", (int64_t)hello->promised.term);
        json_put_int_field(&out, "copies", hello->copies);
    }
    json_open_array_field(&out, "nodes");
    for (size_t i = 0; i < group->survey->count; i++)
        put_node(&out, group, &group->survey->nodes[i]);
    json_close_array(&out);
    json_close_object(&out);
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
    struct grid lines = {0};
    size_t warnings = 0;
    JSON_FOREACH (item, json_field(info, "table")) {
        if (!json_text(item->key).data ||
            !strstr((const char *)json_text(item->key).data, "HandBackWarning"))
            continue;
        grid_row(&lines, "%s: %.*s", group->survey->broker_name, BYTES_ARG(json_text(item)));
        warnings++;
    }
    if (warnings == 0)
        grid_row(&lines, "%s: %s", group->survey->broker_name,
                 info ? "Apache RocketMQ can take over the master's store after a clean stop"
                      : err.text);
    grid_print(&lines, stdout);
    if (info)
        json_free(info);
    free(answer);
    return info && warnings == 0;
}

/* Frees the survey. Returns whether the group can write, or be handed back. */
static bool show(struct survey *survey, const struct status_options *options)
{
    struct overview group = {survey, survey_master(survey), survey_longest(survey),
                             survey_record(survey)};
    group.writable = check_writable(&group, &group.why);
    bool passes = group.writable;
    if (options->hand_back)
        passes = print_hand_back(&group);
    else if (options->json)
        print_json(&group);
    else
        print_table(&group);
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
    .details = "Offsets and lag count bytes of the commitlog. With a NODE, as HOST:PORT, it shows\n"
               "that node's group and needs no nameserver.\n",
    .examples = "gantry status\ngantry status --check broker-a\n",
    .max_arguments = 1,
    .options = option_rows,
    .options_size = sizeof(struct status_options),
    .run = run,
};
