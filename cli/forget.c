/* gantry broker forget: stops counting on a node or a replica group that is gone for good. */
#include <stdlib.h>

#include "admin/client/overview.h"
#include "cli/commands.h"
#include "cli/shared/session.h"
#include "cli/shared/text_table.h"
#include "common/clock.h"
#include "ha/nameserver_requests.h"

#define RETIRE_POLL_MS 50

static const struct option_row rows[] = {
    SESSION_OPTION,
    {NULL},
};

/* address is NULL for the whole group. Apache's nameservers remember nothing. */
static bool tell_nameservers(struct session *session, const char *group, const char *address,
                             bool dry_run, bool *found, struct error *err)
{
    struct fields fields = {0};
    fields_add(&fields, "brokerName", bytes_of(group));
    if (address)
        fields_add(&fields, "brokerAddr", bytes_of(address));
    if (dry_run)
        fields_add(&fields, FIELD_DRY_RUN, BYTES("true"));
    for (size_t i = 0; i < remote_nameserver_count(session->remote); i++) {
        const char *nameserver = remote_nameserver(session->remote, i);
        struct frame *response = session->asker.call(session->asker.arg, nameserver,
                                                     REQ_FORGET_BROKER, &fields, NO_BYTES, err);
        bool ok = response && (response->code == RES_SUCCESS ||
                               response->code == RES_REQUEST_CODE_NOT_SUPPORTED ||
                               remote_refusal(nameserver, response, err));
        *found |= ok && frame_bool(response, FIELD_FOUND, false);
        if (!response && dry_run)
            error_hint(err, "start that nameserver, or leave it out of -n and run this again once "
                            "it is back");
        free(response);
        if (!ok)
            return dry_run ? error_context(err, "nothing was changed")
                           : error_hint(err, "run this again to finish");
    }
    return true;
}

static bool check_silent(const struct surveyed_node *node, struct error *err)
{
    return !overview_hello(node) ||
           error_set(err, "%s is running, so nothing was changed; stop it first", node->address);
}

static bool forget_group(struct session *session, const char *name, struct error *err)
{
    const struct listed_group *group = group_list_find(&session->cluster, name);
    struct survey *survey = group ? survey_listed_group(session->remote, group) : NULL;
    bool ok = true, found = false;
    for (size_t i = 0; ok && survey && i < survey->count; i++)
        ok = check_silent(&survey->nodes[i], err);
    survey_release(survey);
    if (!ok || !tell_nameservers(session, name, NULL, true, &found, err))
        return false;
    if (!found) {
        session->failure = EXIT_NOT_FOUND;
        return error_set(err, "no nameserver knows a group %s; 'gantry status' shows them", name);
    }
    if (!tell_nameservers(session, name, NULL, false, &found, err))
        return false;
    printf("Forgot %s, with its nodes and its part of each topic.\n", name);
    return true;
}

static bool is_on_replica_list(const struct replica_report *report, const char *address)
{
    for (size_t i = 0; i < report->replica_list_count; i++)
        if (strcmp(report->replica_list[i].address, address) == 0)
            return !report->hello.controller_mode;
    return false;
}

/* On fixed roles the master lists its replicas too, so that a promotion knows whom to ask. */
static bool retire(struct survey *survey, const char *address, struct error *err)
{
    struct surveyed_node *master = survey_master(survey), *longest = survey_longest(survey);
    if (!master && longest && is_on_replica_list(longest->report, address))
        return error_set(err,
                         "%s has no master to take %s off its list of replicas, so nothing was "
                         "changed; see 'gantry status'",
                         survey->broker_name, address);
    int64_t deadline_ms = steady_ms() + REMOTE_TIMEOUT_MS;
    while (master && is_on_replica_list(master->report, address)) {
        if (steady_ms() >= deadline_ms)
            return error_set(err, "the master %s still lists %s as a replica; run this again",
                             master->address, address);
        if (!survey_command(survey, master, REQ_REPLICA_RETIRE, 0, address, REMOTE_TIMEOUT_MS, err))
            return error_context(err, "the master cannot take %s off its list of replicas",
                                 address);
        remote_pause(survey->remote, RETIRE_POLL_MS);
    }
    return true;
}

static bool forget_in_group(struct session *session, struct survey *survey,
                            const struct surveyed_node *node, struct error *err)
{
    const char *name = survey->broker_name;
    struct overview group = overview_of(survey);
    bool found = false;
    if (group.record && overview_in_sync(&group, node))
        return error_set(err,
                         "%s still counts on %s as in sync, so nothing was changed; start a node "
                         "in its place, or see 'gantry doctor'",
                         name, node->address);
    if (!tell_nameservers(session, name, node->address, true, &found, err) ||
        !retire(survey, node->address, err) ||
        !tell_nameservers(session, name, node->address, false, &found, err))
        return false;
    printf("Forgot %s of %s.\n", node->address, name);
    return true;
}

/* An address that has passed to another group's node is forgotten only where it is missing. */
static bool forget_node(struct session *session, const char *address, struct error *err)
{
    bool ok = true, forgot = false;
    struct error running = {0};
    for (size_t i = 0; ok && i < session->cluster.count; i++) {
        struct survey *survey = survey_listed_group(session->remote, &session->cluster.groups[i]);
        for (size_t n = 0; n < survey->count; n++) {
            const struct surveyed_node *node = &survey->nodes[n];
            if (strcmp(node->address, address) == 0 && check_silent(node, &running))
                forgot = ok = forget_in_group(session, survey, node, err);
        }
        survey_release(survey);
    }
    if (!ok || forgot)
        return ok;
    if (*running.text)
        return error_set(err, "%s", running.text);
    session->failure = EXIT_NOT_FOUND;
    return error_set(err, "no group has a node %s; 'gantry status' shows them", address);
}

static bool forget(struct session *session, struct error *err)
{
    const char *name = session->arguments.items[0];
    /* A nameserver that knows no group may still have a record. */
    if (!session_need_cluster(session, err) && err->system_code != CAUSE_NO_ROUTE)
        return false;
    if (strchr(name, ':') && !group_list_find(&session->cluster, name))
        return forget_node(session, name, err);
    return forget_group(session, name, err);
}

SESSION_RUNNER(run, forget)

const struct command broker_forget_command = {
    .name = "broker forget",
    .arguments = "GROUP | NODE",
    .summary = "Stop counting on a replica group or a node that is gone for good",
    .details = "Until then it is reported as missing. NODE is HOST:PORT. It is refused for what\n"
               "runs, and deletes no messages. A group's name can then be used again, and its\n"
               "old nodes serve no clients until 'gantry broker admit'. Its record of controller\n"
               "mode goes too. With several nameservers, name them all.\n",
    .examples = "gantry broker forget broker-b\ngantry broker forget 10.0.0.2:10911\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = rows,
    .options_size = sizeof(struct session_options),
    .run = run,
};
