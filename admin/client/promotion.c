#include "admin/client/promotion.h"

#include <inttypes.h>

#include "admin/client/apache.h"
#include "common/clock.h"
#include "ha/decide/succession.h"

#define CATCH_UP_TIMEOUT_MS (6 * 3600 * 1000)
#define HAND_OVER_TIMEOUT_MS 30000
#define POLL_MS 10

struct promotion {
    struct survey *survey;
    struct peer_seen before[SURVEY_MAX_NODES]; /* Only their flags last beyond the fence. */
    struct succession plan;
};

static struct surveyed_node *source_of(const struct promotion *promotion)
{
    return &promotion->survey->nodes[promotion->plan.source];
}

static struct peer_seen as_peer(const struct surveyed_node *node)
{
    return node->report ? report_as_peer(node->report) : (struct peer_seen){node->address};
}

static bool would_lose_nothing(const struct survey *survey, size_t target)
{
    struct peer_seen nodes[SURVEY_MAX_NODES];
    for (size_t i = 0; i < survey->count; i++)
        nodes[i] = as_peer(&survey->nodes[(target + i) % survey->count]);
    struct succession plan;
    succession_plan(nodes, survey->count, &survey->witness, &plan);
    return plan.doubt == DOUBT_NONE;
}

struct promotion_hint promotion_hint(struct survey *survey)
{
    const struct surveyed_node *longest = survey_longest(survey);
    /* Status says separately whether the slaves of Apache's master are ready. */
    if (would_lose_nothing(survey, (size_t)(longest - survey->nodes)) ||
        *longest->report->apache_master)
        return (struct promotion_hint){longest};
    for (size_t i = 0; i < survey->count; i++)
        if (survey->nodes[i].report && !survey->nodes[i].unrelated && would_lose_nothing(survey, i))
            return (struct promotion_hint){&survey->nodes[i]};
    return (struct promotion_hint){longest, .needs_force = true};
}

static bool make_plan(struct promotion *promotion, struct error *err)
{
    struct survey *survey = promotion->survey;
    struct peer_seen nodes[SURVEY_MAX_NODES];
    if (!survey->nodes[0].report) {
        *err = survey->nodes[0].problem;
        return false;
    }
    for (size_t i = 0; i < survey->count; i++) {
        nodes[i] = as_peer(&survey->nodes[i]);
        nodes[i].leads = promotion->before[i].leads |= nodes[i].leads;
        nodes[i].claims = promotion->before[i].claims |= nodes[i].claims;
    }
    succession_plan(nodes, survey->count, &survey->witness, &promotion->plan);
    /* A node that has run apart is fenced only if its tail is to be given up. */
    for (size_t i = 0; i < survey->count; i++)
        survey->nodes[i].unrelated =
            promotion->plan.standings[i] == SUCCESSION_STRANGER ||
            (promotion->plan.standings[i] == SUCCESSION_PARTED && !survey->accepts_loss);
    return true;
}

static bool check_nothing_is_lost(const struct promotion *promotion, struct error *err)
{
    const struct succession *plan = &promotion->plan;
    bool under_apache = *source_of(promotion)->report->apache_master;
    if (under_apache && plan->doubt != DOUBT_PARTED)
        return survey_holds_all_of_apache(promotion->survey, err);
    *err = plan->why;
    return plan->doubt == DOUBT_NONE;
}

static bool may_go_on(const struct promotion *promotion, struct error *err)
{
    return check_nothing_is_lost(promotion, err) || promotion->survey->accepts_loss ||
           error_hint(err, promotion->plan.doubt == DOUBT_PARTED
                               ? "promote the node whose log is right, with --force to move the "
                                 "other's tail to quarantine"
                               : "start the other replicas, or use --force to accept the loss");
}

static bool check_can_lead(const struct promotion *promotion, struct error *err)
{
    struct survey *survey = promotion->survey;
    const struct surveyed_node *target = &survey->nodes[0];
    const struct hello *ours = &target->report->hello;
    const struct surveyed_node *longest = source_of(promotion);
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
            survey->nodes[i].problem.system_code == CAUSE_FOREIGN_BROKER &&
            survey->nodes[i].listed_id == 0)
            return error_set(err, "the master %s is not a GantryMQ node; stop it first",
                             survey->nodes[i].address);
    for (size_t i = 0; i < survey->count; i++)
        if (promotion->plan.standings[i] == SUCCESSION_STRANGER && promotion->before[i].leads &&
            survey->nodes[i].listed_id == 0)
            return error_set(err,
                             "the log of %s has no history in common with that of the master %s; "
                             "stop that master first if it is to be replaced",
                             target->address, survey->nodes[i].address);
    if (ours->segment_bytes != theirs->segment_bytes ||
        strcmp(ours->cluster_name, theirs->cluster_name) != 0 ||
        ours->controller_mode != theirs->controller_mode)
        return error_set(err,
                         "%s cannot copy the log of %s: they differ in brokerClusterName, "
                         "mappedFileSizeCommitLog or enableControllerMode",
                         target->address, longest->address);
    return true;
}

static void warn_of_outsiders(const struct promotion *promotion)
{
    const struct survey *survey = promotion->survey;
    const char *target = survey->nodes[0].address;
    for (size_t i = 1; i < survey->count; i++) {
        const char *address = survey->nodes[i].address;
        if (promotion->plan.standings[i] == SUCCESSION_STRANGER)
            survey_tell(survey, NOTICE_WARNING,
                        "the log of %s has no history in common with that of %s, so it "
                        "can follow only from an empty store",
                        address, target);
        else if (promotion->plan.standings[i] == SUCCESSION_PARTED)
            survey_tell(survey, NOTICE_WARNING, "%s has run apart from %s, and %s", address, target,
                        survey->accepts_loss ? "moves what only it holds to quarantine"
                                             : "stays out of the group");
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

static bool take_over(const struct promotion *promotion, int64_t term, struct error *err)
{
    struct survey *survey = promotion->survey;
    struct surveyed_node *target = &survey->nodes[0];
    const struct surveyed_node *longest = source_of(promotion);
    const char *source = NULL;
    if (promotion->plan.must_copy) {
        source = longest->report->hello.member.ha_address;
        survey->source_end = longest->report->hello.history.end;
        survey_tell(survey, NOTICE_PROGRESS, "%s first catches up from %s.", target->address,
                    longest->address);
    }
    /* Meeting its old master shows the node that it lacks nothing, so no consumer is sent back. */
    for (size_t i = 1; i < survey->count && !source; i++) {
        const struct replica_report *old = survey->nodes[i].report;
        if (old && survey->nodes[i].listed_id == 0 && !survey->nodes[i].unrelated &&
            old->role != HA_FAILED && old->hello.history.end > 0 &&
            history_compare(&old->hello.history, &target->report->hello.history) == 0)
            source = old->hello.member.ha_address;
    }
    return survey_command(survey, target, REQ_REPLICA_PROMOTE, term, source, CATCH_UP_TIMEOUT_MS,
                          err);
}

static bool promote_on_fixed_roles(struct survey *survey, bool force, struct error *err)
{
    struct promotion promotion = {survey};
    survey->accepts_loss = force;
    if (!make_plan(&promotion, err) || !check_can_lead(&promotion, err) ||
        !may_go_on(&promotion, err))
        return false;
    int64_t term = MAX_OF(survey_next_term(survey), (int64_t)survey->witness.epoch.term + 1);
    survey_fence(survey, term);
    struct error doubt;
    bool ok = make_plan(&promotion, err) && may_go_on(&promotion, err);
    if (ok && !check_nothing_is_lost(&promotion, &doubt))
        survey_tell(survey, NOTICE_WARNING, "%s", doubt.text);
    if (ok)
        warn_of_outsiders(&promotion);
    if (!ok || !take_over(&promotion, term, err))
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
    return survey->nodes[0].report && survey->nodes[0].report->role == HA_MASTER &&
           survey_master(survey) == &survey->nodes[0];
}

bool has_nodes_apart(const struct survey *survey)
{
    for (size_t i = 1; i < survey->count; i++) {
        const struct replica_report *report = survey->nodes[i].report;
        if (report && !survey->nodes[i].unrelated && !report->hello.controller_mode &&
            !report->following)
            return true;
    }
    return false;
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
