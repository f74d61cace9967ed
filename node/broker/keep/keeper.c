#include "node/broker/keep/keeper.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "ha/freshness.h"
#include "node/broker/state/attributes.h"
#include "node/broker/state/names.h"
#include "store/archive/archive.h"
#include "store/properties.h"

#define HOUR_MS INT64_C(3600000)
#define TOPICS_A_STEP 1024
/* A topic's messages may stay for this part of its time longer, so that few searches are needed. */
#define LATENESS_PARTS 100
#define WARN_EVERY_MS 60000

struct keeper {
    const struct journal *journal;
    const struct metadata *metadata;
    const struct store_settings *settings;
    struct timer *timer;
    bool is_stopped;
    bool is_resting;
    bool is_wanted;
    int64_t warned_ms;
    struct table measuring; /* The topics that a worker has. */

    uint64_t round;
    bool is_thorough;      /* This round passes over no topic. */
    struct buffer next;    /* The key from which it goes on. */
    struct keep_rule rule; /* Of the plan under way. */
    int64_t term;
};

int64_t keeper_log_ms(const struct keeper *keeper)
{
    return keeper->settings->reserved_hours * HOUR_MS;
}

static int64_t view_keep(void *arg, struct bytes name)
{
    const struct keeper *keeper = arg;
    const struct topic *topic = topics_find_applied(keeper->metadata->topics, name);
    return topic ? keep_rule_ms(&topic->keep, keeper_log_ms(keeper)) : 0;
}

static void warn(struct keeper *keeper, const struct refusal *refusal)
{
    if (!journal_is_master(keeper->journal) || refusal->reason == REASON_OVERLOADED ||
        (keeper->warned_ms && steady_ms() - keeper->warned_ms < WARN_EVERY_MS))
        return;
    keeper->warned_ms = steady_ms();
    log_warn("a topic's retention has to wait: %s", refusal->why.text);
}

static bool still_holds(const struct keeper *keeper, struct bytes name)
{
    const struct topic *topic = topics_find(keeper->metadata->topics, name);
    const struct keep_rule *rule = &keeper->rule;
    return topic && replica_term(keeper->journal->replica) == keeper->term &&
           topic->keep.ms == rule->ms && topic->keep.bytes == rule->bytes &&
           topic->keep.is_enforced == rule->is_enforced;
}

static void trim(struct keeper *keeper, const struct trim_plan *plan)
{
    struct refusal refusal;
    if (!trim_append(keeper->journal, keeper->metadata, plan, &refusal))
        warn(keeper, &refusal);
    else if (keeper->is_thorough || keeper->is_wanted) /* A retention may just have changed. */
        replica_note_deletion(keeper->journal->replica);
}

static void planned(void *arg, const struct trim_plan *plan, const struct refusal *failure)
{
    struct keeper *keeper = arg;
    if (keeper->is_stopped)
        return;
    if (failure)
        warn(keeper, failure);
    else if (plan->count && still_holds(keeper, plan->topic))
        trim(keeper, plan);
    timer_once(keeper->timer, 0);
}

/* The attribute makes the difference visible, and follows the topic wherever it is copied. */
static void mark_as_not_enforced(struct keeper *keeper, const struct topic *topic)
{
    struct refusal refusal;
    if (topic->keep.ms < keeper_log_ms(keeper))
        log_warn("topic %.*s has %s from Apache RocketMQ, whose log does not go by it either; to "
                 "delete its messages after that time, run: gantry topic create %.*s --keep %lldh",
                 BYTES_ARG(topic->name), KEEP_HOURS_ATTRIBUTE, BYTES_ARG(topic->name),
                 (long long)(topic->keep.ms / HOUR_MS));
    if (!attributes_put_topic(keeper->metadata->topics, *topic, NO_BYTES, &refusal))
        warn(keeper, &refusal);
}

/* Topics with the same time take turns. */
static bool is_time_to_search(const struct keeper *keeper, struct bytes name, int64_t keep_ms)
{
    uint64_t rounds =
        (uint64_t)(keep_ms / LATENESS_PARTS / MAX_OF(keeper->settings->clean_interval_ms, 1));
    return keeper->is_thorough || rounds < 2 ||
           (keeper->round + (uint32_t)java_hash(name)) % rounds == 0;
}

/* Returns whether it has started a plan. */
static bool visit(struct keeper *keeper, const struct topic *topic)
{
    struct store *store = keeper->journal->store;
    struct trim_wish wish = {topic->name, .max_bytes = topic->keep.bytes};
    int64_t keep_ms = keep_rule_ms(&topic->keep, keeper_log_ms(keeper));
    if (topic->keep.ms && !topic->keep.is_ours) {
        mark_as_not_enforced(keeper, topic);
        return false;
    }
    if (keep_ms == 0 || keep_ms > keeper_log_ms(keeper) ||
        !is_time_to_search(keeper, topic->name, keep_ms) ||
        !store_expiry_time(store, keep_ms, &wish.before_ms))
        wish.before_ms = 0;
    if (wish.before_ms <= 0 && wish.max_bytes == 0)
        return false;
    keeper->rule = topic->keep;
    keeper->term = replica_term(keeper->journal->replica);
    trim_make_plan(store, &wish, planned, keeper);
    return true;
}

static void rest(struct keeper *keeper)
{
    keeper->is_resting = true;
    timer_once(keeper->timer, keeper->is_wanted ? 0 : keeper->settings->clean_interval_ms);
}

static void go_on(void *arg)
{
    struct keeper *keeper = arg;
    struct topics *topics = keeper->metadata->topics;
    struct refusal refusal;
    if (keeper->is_resting) {
        keeper->is_thorough = keeper->is_wanted;
        keeper->is_resting = keeper->is_wanted = false;
        keeper->next.size = 0;
        keeper->round++;
    }
    if (!journal_admits(keeper->journal, &refusal) || !topics_check_may_keep(topics, &refusal)) {
        rest(keeper);
        return;
    }
    const struct sorted_view *view = replicated_map_view(topics_replicated_map(topics));
    struct sorted_cursor cursor = sorted_seek(view, buffer_bytes(&keeper->next));
    for (size_t i = 0; i < TOPICS_A_STEP; i++) {
        const struct sorted_entry *entry = sorted_next(view, &cursor);
        if (!entry) {
            rest(keeper);
            return;
        }
        keeper->next.size = 0;
        buffer_add(&keeper->next, sorted_key(entry));
        buffer_add_byte(&keeper->next, 0);
        const struct topic *topic = topics_find(topics, sorted_key(entry));
        if (topic && (topic->keep.ms || topic->keep.bytes) && !topic_is_closed(topic->name) &&
            visit(keeper, topic))
            return;
    }
    timer_once(keeper->timer, 0);
}

static void look_soon(void *arg)
{
    struct keeper *keeper = arg;
    keeper->is_wanted = true;
    if (keeper->is_resting && !keeper->is_stopped)
        timer_once(keeper->timer, 0);
}

static void changes_applied(void *arg, const struct refusal *in_doubt)
{
    (void)in_doubt;
    struct keeper *keeper = arg;
    if (!keeper->is_stopped)
        archive_policy_changed(keeper->journal->store);
    look_soon(keeper);
}

void keeper_note_rule(struct keeper *keeper, struct bytes name, const struct keep_rule *old)
{
    const struct topic *topic = topics_find(keeper->metadata->topics, name);
    struct keep_cut cut = keep_rule_cut(old, &topic->keep, keeper_log_ms(keeper));
    if (cut.is_shorter || cut.bytes)
        replica_note_deletion(keeper->journal->replica);
}

void keeper_note_changes(struct keeper *keeper, const struct topic *topics, size_t count)
{
    bool has_rule = false;
    for (size_t i = 0; i < count; i++)
        has_rule |= keep_rule_is_named(topics[i].attributes);
    if (!has_rule || !journal_is_master(keeper->journal))
        return;
    /* A round goes by the new rule before it is applied, and must not pass for routine. */
    keeper->is_wanted = true;
    journal_when_applied(keeper->journal, changes_applied, keeper);
}

static const struct leader_calls leader_calls = {.lead = look_soon};

struct measurement {
    struct keeper *keeper;
    char *topic;
};

static void measured(void *arg, const struct error *err)
{
    (void)err; /* The size stays stale, so the next to ask tries again. */
    struct measurement *measurement = arg;
    table_remove(&measurement->keeper->measuring, bytes_of(measurement->topic));
    free(measurement->topic);
    free(measurement);
}

struct topic_size keeper_topic_size(struct keeper *keeper, struct bytes topic)
{
    struct topic_size size = store_topic_size(keeper->journal->store, topic);
    if (size.is_fresh || keeper->is_stopped || table_put(&keeper->measuring, topic, keeper))
        return size;
    struct measurement *measurement = NEW(struct measurement);
    *measurement = (struct measurement){keeper, bytes_duplicate(topic)};
    store_measure_topic(keeper->journal->store, topic, measured, measurement);
    return size;
}

struct keeper *keeper_new(const struct journal *journal, const struct metadata *metadata,
                          const struct store_settings *settings)
{
    struct keeper *keeper = NEW(struct keeper);
    *keeper = (struct keeper){journal, metadata, settings, .is_resting = true};
    keeper->timer = timer_new(journal->loop, go_on, keeper);
    store_set_keep_viewer(journal->store, view_keep, keeper);
    leader_watch_add(journal->leader_watch, &leader_calls, keeper);
    return keeper;
}

void keeper_stop(struct keeper *keeper)
{
    keeper->is_stopped = true;
    timer_stop(keeper->timer);
}

void keeper_free(struct keeper *keeper)
{
    timer_free(keeper->timer);
    table_clear(&keeper->measuring, NULL);
    buffer_free(&keeper->next);
    free(keeper);
}
