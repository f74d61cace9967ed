#include "admin/client/promotion.h"

#include <errno.h>
#include <inttypes.h>

#include "admin/client/apache.h"
#include "common/clock.h"

#define CATCH_UP_TIMEOUT_MS (6 * 3600 * 1000)
#define HAND_OVER_TIMEOUT_MS 30000
#define POLL_MS 10

/* A node that led the newest epoch in any log holds all that was acknowledged in it and before. */
static bool last_master_answers(struct survey *survey, const struct surveyed_node *known_master)
{
    return known_master && known_master->report && !known_master->unrelated &&
           history_compare(&known_master->report->hello.history,
                           &survey_longest(survey)->report->hello.history) >= 0;
}

/* Each acknowledged message has `copies` holders, so fewer silent replicas cannot hide one. */
static bool check_nothing_is_lost(struct survey *survey, const struct surveyed_node *known_master,
                                  struct error *err)
{
    if (last_master_answers(survey, known_master))
        return true;
    const struct replica_report *longest = survey_longest(survey)->report;
    if (*longest->apache_master)
        return survey_holds_all_of_apache(survey, err);
    if (longest->replica_list_count == 0)
        return error_set(err, "no master answers, and no node that does has ever caught up with "
                              "one, so acknowledged messages may be missing");
    struct buffer silent = {0};
    uint32_t count = 0;
    for (size_t i = 0; i < longest->replica_list_count; i++)
        if (!survey_find_member(survey, &longest->replica_list[i]))
            buffer_printf(&silent, "%s%s", count++ ? ", " : "", longest->replica_list[i].address);
    uint32_t copies = MAX_OF(longest->hello.copies, 1);
    if (count >= copies)
        error_set(err,
                  "too few replicas answer to be sure of every acknowledged message: SEND_OK "
                  "needed %" PRIu32 " %s, and %" PRIu32 " of %zu replicas %s silent or lost "
                  "data (%.*s)",
                  copies, copies == 1 ? "copy" : "copies", count, longest->replica_list_count,
                  count == 1 ? "is" : "are", BYTES_ARG(buffer_bytes(&silent)));
    buffer_free(&silent);
    return count < copies;
}

static bool may_go_on(struct survey *survey, const struct surveyed_node *known_master, bool force,
                      struct error *err)
{
    if (!survey->nodes[0].report) {
        *err = survey->nodes[0].problem;
        return false;
    }
    return check_nothing_is_lost(survey, known_master, err) || force ||
           error_hint(err, "start them, or use --force to accept the loss");
}

static bool check_can_lead(struct survey *survey, struct error *err)
{
    const struct surveyed_node *target = &survey->nodes[0];
    const struct hello *ours = &target->report->hello;
    const struct surveyed_node *longest = survey_longest(survey);
    const struct hello *theirs = &longest->report->hello;
    if (target->report->role == HA_FAILED)
        return error_set(err, "%s has failed: %s", target->address, target->report->why);
    if (survey_apache_master(survey))
        return error_set(err,
                         "the master %s is Apache RocketMQ, which cannot be asked to step down; "
                         "stop it first",
                         survey_apache_master(survey)->address);
    for (size_t i = 0; i < survey->count; i++)
        if (!survey->nodes[i].report && !survey->nodes[i].apache &&
            survey->nodes[i].problem.system_code == ENOTSUP && survey->nodes[i].listed_id == 0)
            return error_set(err, "the master %s is not a GantryMQ node; stop it first",
                             survey->nodes[i].address);
    if (ours->segment_bytes != theirs->segment_bytes ||
        strcmp(ours->cluster_name, theirs->cluster_name) != 0 ||
        ours->controller_mode != theirs->controller_mode)
        return error_set(err,
                         "%s cannot copy the log of %s: they differ in brokerClusterName, "
                         "mappedFileSizeCommitLog or enableControllerMode",
                         target->address, longest->address);
    return true;
}

static void set_aside_unrelated(struct survey *survey)
{
    const struct history *ours = &survey->nodes[0].report->hello.history;
    for (size_t i = 1; i < survey->count; i++) {
        struct surveyed_node *node = &survey->nodes[i];
        node->unrelated = node->report &&
                          history_in_common(ours, &node->report->hello.history).kinship == KIN_NONE;
        if (node->unrelated)
            survey_tell(survey, NOTICE_WARNING,
                        "the log of %s has no history in common with that of %s, so it "
                        "can follow only from an empty store",
                        node->address, survey->nodes[0].address);
    }
}

static void warn_if_short_of_slaves(const struct survey *survey)
{
    size_t slaves = 0;
    for (size_t i = 1; i < survey->count; i++)
        slaves +=
            survey->nodes[i].apache || (survey->nodes[i].report && !survey->nodes[i].unrelated &&
                                        survey->nodes[i].report->role != HA_FAILED);
    uint32_t copies = survey->nodes[0].report->hello.copies;
    if (slaves + 1 < copies)
        survey_tell(survey, NOTICE_WARNING,
                    "%s, and SEND_OK needs %" PRIu32 " copies: sends are stored but "
                    "answered SLAVE_NOT_AVAILABLE until one joins",
                    slaves ? "too few slaves remain" : "no slave remains", copies);
    else if (slaves == 0)
        survey_tell(survey, NOTICE_WARNING, "no slave remains, so new messages have one copy");
}

static bool take_over(struct survey *survey, int64_t term, struct error *err)
{
    struct surveyed_node *target = &survey->nodes[0];
    const struct surveyed_node *longest = survey_longest(survey);
    const char *source = NULL;
    if (longest != target) {
        source = longest->report->hello.member.ha_address;
        survey_tell(survey, NOTICE_PROGRESS, "%s first catches up from %s.", target->address,
                    longest->address);
    }
    return survey_command(survey, target, REQ_REPLICA_PROMOTE, term, source, CATCH_UP_TIMEOUT_MS,
                          err);
}

static bool promote_on_fixed_roles(struct survey *survey, bool force, struct error *err)
{
    const struct surveyed_node *master = survey_master(survey);
    set_aside_unrelated(survey);
    if (!check_can_lead(survey, err) || !may_go_on(survey, master, force, err))
        return false;
    int64_t term = survey_next_term(survey);
    survey_fence(survey, term);
    struct error doubt;
    bool ok = may_go_on(survey, master, force, err);
    if (ok && !check_nothing_is_lost(survey, master, &doubt))
        survey_tell(survey, NOTICE_WARNING, "%s", doubt.text);
    if (!ok || !take_over(survey, term, err))
        return error_hint(err, "the group has no master until `gantry promote` succeeds");
    warn_if_short_of_slaves(survey);
    return true;
}

static bool await_master(struct survey *survey, struct surveyed_node *target, struct error *err)
{
    int64_t deadline_ms = steady_ms() + HAND_OVER_TIMEOUT_MS;
    while (survey_command(survey, target, REQ_REPLICA_REPORT, 0, NULL, REMOTE_TIMEOUT_MS, err)) {
        if (target->report->role == HA_MASTER)
            return true;
        if (steady_ms() >= deadline_ms)
            return error_set(err, "%s has not become master: %s", target->address,
                             target->report->why);
        loop_run_once(remote_loop(survey->remote), POLL_MS);
    }
    return false;
}

static bool hand_over(struct survey *survey, struct error *err)
{
    struct surveyed_node *target = &survey->nodes[0];
    struct surveyed_node *master = survey_master(survey);
    if (!master)
        return error_set(err,
                         "%s has no master to hand over, and elects its own: %s; if no member "
                         "of its in-sync set can return, see `gantry recover`",
                         survey->broker_name, target->report->why);
    return (master == target ||
            survey_command(survey, master, REQ_REPLICA_HAND_OVER, 0,
                           target->report->hello.member.address, HAND_OVER_TIMEOUT_MS, err)) &&
           await_master(survey, target, err);
}

bool is_promoted(struct survey *survey)
{
    return survey_master(survey) == &survey->nodes[0] && survey->nodes[0].report->role == HA_MASTER;
}

bool promote_first_node(struct survey *survey, bool force, struct error *err)
{
    if (survey->nodes[0].apache)
        return error_set(err,
                         "%s is Apache RocketMQ; to make it the master, stop the present one and "
                         "restart it with brokerId=0 and a master's brokerRole",
                         survey->nodes[0].address);
    return survey->nodes[0].report->hello.controller_mode
               ? hand_over(survey, err)
               : promote_on_fixed_roles(survey, force, err);
}
