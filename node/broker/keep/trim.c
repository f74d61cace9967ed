#include "node/broker/keep/trim.h"

#include <errno.h>

#include "common/memory.h"

struct planning {
    struct store *store;
    char *topic;
    struct trim_wish wish;
    uint64_t as_of;
    struct buffer timed; /* The queues to search, and then what was found. */
    size_t searched;
    struct table floors; /* From a queue id to its highest struct queue_floor. */
    trim_plan_callback done;
    void *arg;
};

static void raise_floor(struct planning *planning, struct queue_floor floor)
{
    struct bytes key = {(const uint8_t *)&floor.queue_id, sizeof floor.queue_id};
    struct queue_floor *known = table_get(&planning->floors, key);
    if (!known) {
        known = NEW(struct queue_floor);
        table_put(&planning->floors, key, known);
    }
    *known = (struct queue_floor){floor.queue_id, MAX_OF(known->offset, floor.offset)};
}

static struct queue *queue_of(const struct planning *planning, int32_t queue_id)
{
    return store_find_queue(planning->store, planning->wish.topic, queue_id);
}

static void finish(struct planning *planning, const struct error *err)
{
    struct queue_floor *floors = allocate_zeroed(planning->floors.count + 1, sizeof *floors);
    struct trim_plan plan = {planning->wish.topic, planning->as_of, floors};
    TABLE_FOREACH (at, &planning->floors) {
        const struct queue_floor *floor = at.value;
        if (floor->offset > queue_min_offset(queue_of(planning, floor->queue_id)))
            floors[plan.count++] = *floor;
    }
    struct refusal refusal;
    if (err)
        refuse(&refusal, err->system_code == EAGAIN ? REASON_OVERLOADED : REASON_DAMAGED,
               "cannot find the oldest messages of %s: %s", planning->topic, err->text);
    planning->done(planning->arg, err ? NULL : &plan, err ? &refusal : NULL);
    free(floors);
    table_clear(&planning->floors, free);
    buffer_free(&planning->timed);
    free(planning->topic);
    free(planning);
}

static void excess_found(void *arg, const struct queue_floor *floors, size_t count,
                         const struct error *err)
{
    for (size_t i = 0; !err && i < count; i++)
        raise_floor(arg, floors[i]);
    finish(arg, err);
}

static void search_next(struct planning *planning);

static void time_found(void *arg, uint64_t queue_offset, const struct error *err)
{
    struct planning *planning = arg;
    if (err) {
        finish(planning, err);
        return;
    }
    const struct queue_floor *queues = (const struct queue_floor *)planning->timed.data;
    raise_floor(planning,
                (struct queue_floor){queues[planning->searched++].queue_id, queue_offset});
    search_next(planning);
}

static void search_next(struct planning *planning)
{
    const struct queue_floor *queues = (const struct queue_floor *)planning->timed.data;
    const struct trim_wish *wish = &planning->wish;
    if (planning->searched < planning->timed.size / sizeof *queues)
        store_find_time(planning->store, queue_of(planning, queues[planning->searched].queue_id),
                        wish->before_ms, false, time_found, planning);
    else if (wish->max_bytes)
        store_find_excess(planning->store, wish->topic, (uint64_t)wish->max_bytes, excess_found,
                          planning);
    else
        finish(planning, NULL);
}

void trim_make_plan(struct store *store, const struct trim_wish *wish, trim_plan_callback done,
                    void *arg)
{
    struct planning *planning = NEW(struct planning);
    *planning = (struct planning){store,        bytes_duplicate(wish->topic),
                                  *wish,        store_ends(store).applied,
                                  .done = done, .arg = arg};
    planning->wish.topic = bytes_of(planning->topic);
    if (wish->before_ms > 0)
        store_list_queues(store, wish->topic, wish->before_ms, &planning->timed);
    search_next(planning);
}

bool trim_append(const struct journal *journal, const struct metadata *metadata,
                 const struct trim_plan *plan, struct refusal *refusal)
{
    if (!journal_admits(journal, refusal) || !topics_check_may_keep(metadata->topics, refusal) ||
        !topics_need(metadata->topics, plan->topic, refusal))
        return false;
    struct record last_seen = {.topic = plan->topic, .offset = plan->as_of - 1};
    if (plan->as_of > store_ends(journal->store).applied ||
        deletions_cover(metadata->deletions, &last_seen))
        return refuse(refusal, REASON_STALE_OFFSET,
                      "topic %.*s was deleted or taken back meanwhile; try again",
                      BYTES_ARG(plan->topic));
    refusal->reason = REASON_NOT_WRITABLE;
    return store_append_floors(journal->store, plan->topic, plan->floors, plan->count,
                               &refusal->why) == APPEND_OK;
}

void audit_purge(struct audit_entry *entry, struct store *store, const struct trim_plan *plan)
{
    uint64_t messages = 0;
    for (size_t i = 0; i < plan->count; i++) {
        const struct queue *queue = store_find_queue(store, plan->topic, plan->floors[i].queue_id);
        uint64_t floor = MIN_OF(plan->floors[i].offset, queue_max_offset(queue));
        messages += floor - MIN_OF(floor, queue_min_offset(queue));
    }
    char *before = text_format("%llu messages", (unsigned long long)messages);
    audit_change(entry, "messages", plan->topic, bytes_of(before), NO_BYTES);
    free(before);
}
