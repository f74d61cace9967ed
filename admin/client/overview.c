#include "admin/client/overview.h"

#include "admin/client/apache.h"
#include "admin/client/promotion.h"

const struct hello *overview_hello(const struct surveyed_node *node)
{
    return node->report ? &node->report->hello : node->apache ? &node->apache->hello : NULL;
}

bool overview_is_missing(const struct surveyed_node *node)
{
    return !overview_hello(node) && node->problem.system_code != CAUSE_FOREIGN_BROKER;
}

const char *overview_role(const struct overview *group, const struct surveyed_node *node)
{
    static const char *const names[] = {
        [HA_STARTING] = "starting",         [HA_FOLLOWER] = "slave", [HA_CANDIDATE] = "candidate",
        [HA_ESTABLISHING] = "establishing", [HA_MASTER] = "master",  [HA_FAILED] = "failed",
        [HA_STOPPED] = "stopped",
    };
    if (node->apache)
        return node->apache->is_master ? "apache-master" : "apache-slave";
    if (!node->report)
        return node->problem.system_code == CAUSE_FOREIGN_BROKER ? "foreign" : "down";
    if (report_leads(node->report) && node != group->master)
        return "deposed";
    return names[node->report->role];
}

bool overview_in_sync(const struct overview *group, const struct surveyed_node *node)
{
    for (size_t i = 0; group->record && i < group->record->member_count; i++) {
        const struct member *member = &group->record->members[i];
        if (node->report ? survey_find_member(group->survey, member) == node
                         : strcmp(member->address, node->address) == 0)
            return true;
    }
    if (!group->master && group->apache_master)
        return node == group->apache_master ||
               (node->report && node->report->following && node->report->apache_copies > 0);
    if (group->record || !group->master || !overview_hello(node))
        return false;
    const struct replica_report *master = group->master->report;
    for (size_t i = 0; i < master->follower_count; i++)
        if (master->followers[i].member.node_id == overview_hello(node)->member.node_id)
            return master->followers[i].in_sync;
    return node == group->master;
}

/* Nodes answer at slightly different times, so a slave may seem ahead. */
uint64_t overview_lag(const struct overview *group, const struct surveyed_node *node)
{
    const struct surveyed_node *front = group->leader ? group->leader : group->longest;
    uint64_t end = front ? overview_hello(front)->history.end : 0;
    return end - MIN_OF(end, overview_hello(node)->history.end);
}

const char *overview_problem(const struct surveyed_node *node)
{
    if (!node->report)
        return node->problem.text;
    if (!node->report->following && !node->report->may_append)
        return node->report->why;
    if (node->report->hello.controller_mode && !node->report->reaches_record)
        return RECORD_UNREACHABLE;
    return node->report->objects_lacking ? OBJECTS_LACKING : node->report->archive_trouble;
}

static bool is_registered(const struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++)
        if (survey->nodes[i].listed_id >= 0)
            return true;
    return false;
}

static bool error_no_master(struct error *why, struct promotion_hint hint)
{
    if (hint.needs_force)
        return error_set(
            why,
            "it has no master, and no log is sure to be whole; start the missing nodes, "
            "or accept the loss with `gantry promote --force %s`",
            hint.node->address);
    return error_set(why, "it has no master; start the master, or run `gantry promote %s`",
                     hint.node->address);
}

static bool check_writable(const struct overview *group, struct error *why)
{
    if (group->apache_master)
        return !group->master ||
               error_set(why, "Apache RocketMQ at %s runs as its master too; stop that broker",
                         group->apache_master->address);
    if (!group->longest && !is_registered(group->survey))
        return error_missing_group(why, group->survey->broker_name);
    if (!group->longest)
        return error_set(why, "no node gives a report");
    const struct replica_report *report = (group->master ? group->master : group->longest)->report;
    if (!group->master && report->claims &&
        bytes_start_with(bytes_of(report->why), BYTES(NO_NAMESERVER)))
        return error_set(why, "its master waits; start a nameserver, or correct namesrvAddr");
    if (!group->master && !report->hello.controller_mode)
        return error_no_master(why, promotion_hint(group->survey));
    if (!group->master && report->following)
        return error_set(why, "it has no master that answers; the slaves still follow %s",
                         report->master_address);
    if (!group->master)
        return error_set(why, "it has no master: %s", report->why);
    return report_takes_sends(report, why);
}

static bool check_take_over(const struct overview *group, struct error *note)
{
    if (group->master || !group->longest || !*group->longest->report->apache_master)
        return false;
    if (!survey_holds_all_of_apache(group->survey, note))
        return error_context(note, "not ready to take over");
    error_set(note, "ready to take over: %srun `gantry promote %s`",
              group->apache_master ? "stop the Apache RocketMQ master, then " : "",
              group->longest->address);
    return true;
}

struct overview overview_of(struct survey *survey)
{
    struct overview group = {survey, survey_master(survey), survey_longest(survey),
                             survey_record(survey), survey_apache_master(survey)};
    group.leader = group.master ? group.master : group.apache_master;
    for (size_t i = 0; i < survey->count; i++)
        group.missing_count += overview_is_missing(&survey->nodes[i]);
    group.may_take_over = check_take_over(&group, &group.take_over);
    group.writable = check_writable(&group, &group.why);
    return group;
}

static void put_node(struct buffer *out, const struct overview *group,
                     const struct surveyed_node *node)
{
    const struct replica_report *report = node->report;
    json_open_object(out);
    json_put_text_field(out, "address", bytes_of(node->address));
    json_put_text_field(out, "role", bytes_of(overview_role(group, node)));
    json_put_bool_field(out, "in_sync", overview_in_sync(group, node));
    json_put_text_field(out, "problem", bytes_of(overview_problem(node)));
    if (overview_hello(node)) {
        json_put_int_field(out, "id", report ? report->broker_id : node->apache->broker_id);
        json_put_int_field(out, "first", (int64_t)overview_hello(node)->history.first);
        json_put_int_field(out, "end", (int64_t)overview_hello(node)->history.end);
        json_put_int_field(out, "lag", (int64_t)overview_lag(group, node));
    }
    if (report) {
        json_put_bool_field(out, "following", report->following);
        json_put_int_field(out, "epoch", (int64_t)report->hello.promised.term);
        json_put_int_field(out, "confirmed", (int64_t)report->confirm);
        json_put_int_field(out, "applied", (int64_t)report->applied);
    }
    if (node->grpc_connections > 0)
        json_put_int_field(out, "grpc_connections", node->grpc_connections);
    json_close_object(out);
}

void overview_put_json(const struct overview *group, struct buffer *out)
{
    json_open_object(out);
    json_put_text_field(out, "group", bytes_of(group->survey->broker_name));
    json_put_bool_field(out, "writable", group->writable);
    json_put_text_field(out, "problem", bytes_of(group->writable ? "" : group->why.text));
    json_put_int_field(out, "missing_nodes", (int64_t)group->missing_count);
    if (group->longest)
        json_put_bool_field(out, "controller_mode", group->longest->report->hello.controller_mode);
    if (*group->take_over.text)
        json_put_bool_field(out, "ready_to_take_over", group->may_take_over);
    if (group->leader) {
        const struct hello *hello = overview_hello(group->leader);
        json_put_text_field(out, "master", bytes_of(group->leader->address));
        json_put_int_field(out, "epoch", (int64_t)hello->promised.term);
        json_put_int_field(out, "copies", hello->copies);
    }
    json_open_array_field(out, "nodes");
    for (size_t i = 0; i < group->survey->count; i++)
        put_node(out, group, &group->survey->nodes[i]);
    json_close_array(out);
    json_close_object(out);
}
