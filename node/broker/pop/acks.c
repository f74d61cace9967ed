#include "node/broker/pop/acks.h"

#include "common/clock.h"
#include "common/memory.h"

static bool check_handle(const struct acks *acks, const struct receipt_handle *handle,
                         struct refusal *refusal)
{
    const struct pop_sources *sources = acks->sources;
    struct position at = handle->position;
    if (!check_group_name(at.group, refusal) ||
        !topics_need(sources->metadata->topics, at.topic, refusal))
        return false;
    struct queue *queue = store_find_queue(sources->journal->store, at.topic, at.queue_id);
    return handle->queue_offset < queue_max_offset(queue) ||
           refuse(refusal, REASON_STALE_HANDLE, "the queue has no message at that offset");
}

static const struct inflight_message *inflight_of(const struct acks *acks,
                                                  const struct receipt_handle *handle)
{
    const struct inflight_message *popped =
        inflight_find(acks->sources->inflight, handle->position, handle->queue_offset);
    return popped && popped->pop_ms == handle->pop_ms ? popped : NULL;
}

bool acks_is_current(const struct acks *acks, const struct receipt_handle *handle)
{
    return inflight_of(acks, handle) != NULL;
}

static void acknowledge(const struct acks *acks, const struct receipt_handle *handle)
{
    if (!inflight_of(acks, handle))
        return;
    inflight_remove(acks->sources->inflight, handle->position, handle->queue_offset);
    if (handle->ordered)
        long_polls_look_again(acks->waiting, handle->position);
}

struct waiting_ack {
    done_callback done;
    void *arg;
};

struct ack_batch {
    const struct pop_sources *sources;
    struct task append;
    struct buffer *waiting; /* Of struct waiting_ack. NULL while there is none. */
    uint64_t take_backs;    /* As of the first. */
};

static void answer_acks(void *arg, const struct refusal *refusal)
{
    struct buffer *waiting = arg;
    const struct waiting_ack *acks = (const struct waiting_ack *)waiting->data;
    for (size_t i = 0; i < waiting->size / sizeof *acks; i++)
        acks[i].done(acks[i].arg, refusal);
    buffer_free(waiting);
    free(waiting);
}

void ack_batch_append(void *arg)
{
    struct ack_batch *batch = arg;
    const struct pop_sources *sources = batch->sources;
    struct buffer *waiting = batch->waiting;
    if (!waiting)
        return;
    batch->waiting = NULL;
    struct refusal refusal;
    /* A step down or another's failed flush may have undone the acks, and left nothing to fail. */
    bool ok = progress_flush(sources->progress, &refusal) &&
              (inflight_take_backs(sources->inflight) == batch->take_backs ||
               refuse(&refusal, REASON_IN_DOUBT, "the acknowledgement may or may not be kept"));
    journal_finish(sources->journal, ok, &refusal, answer_acks, waiting);
}

struct ack_batch *ack_batch_new(const struct pop_sources *sources)
{
    struct ack_batch *batch = NEW(struct ack_batch);
    *batch = (struct ack_batch){sources, {.run = ack_batch_append, .arg = batch}};
    return batch;
}

void ack_batch_free(struct ack_batch *batch)
{
    loop_cancel(batch->sources->journal->loop, &batch->append);
    INVARIANT(!batch->waiting);
    free(batch);
}

void acks_take(const struct acks *acks, const struct receipt_handle *handle, done_callback done,
               void *arg)
{
    struct ack_batch *batch = acks->batch;
    struct refusal refusal;
    if (!check_handle(acks, handle, &refusal)) {
        done(arg, &refusal);
        return;
    }
    if (!batch->waiting) {
        batch->waiting = NEW(struct buffer);
        batch->take_backs = inflight_take_backs(acks->sources->inflight);
        loop_defer(acks->sources->journal->loop, &batch->append);
    }
    struct waiting_ack ack = {done, arg};
    buffer_add(batch->waiting, (struct bytes){(const uint8_t *)&ack, sizeof ack});
    acknowledge(acks, handle);
    if (acks->waiting->stopped)
        ack_batch_append(batch);
}

static bool acknowledge_set(const struct acks *acks, const struct ack_set *set,
                            struct refusal *refusal)
{
    struct receipt_handle handle = set->first;
    if (!check_topic_name(handle.position.topic, refusal) ||
        !check_group_name(handle.position.group, refusal))
        return false;
    for (size_t bit = 0; bit < set->bits.size * 8; bit++, handle.queue_offset++)
        if (set->bits.data[bit / 8] >> bit % 8 & 1)
            acknowledge(acks, &handle);
    return true;
}

bool acks_take_sets(const struct acks *acks, const struct ack_set *sets, size_t count,
                    struct refusal *refusal)
{
    struct refusal later;
    bool ok = true;
    for (size_t i = 0; i < count; i++)
        ok &= acknowledge_set(acks, &sets[i], ok ? refusal : &later);
    return progress_flush(acks->sources->progress, ok ? refusal : &later) && ok;
}

bool check_invisible_time(int64_t invisible_ms, struct refusal *refusal)
{
    return (invisible_ms >= 0 && invisible_ms <= INVISIBLE_MAX_MS) ||
           refuse(refusal, REASON_BAD_INVISIBLE_TIME, "invisibleTime must be 0 to %lld",
                  INVISIBLE_MAX_MS);
}

static bool change_inflight(const struct acks *acks, const struct receipt_handle *handle,
                            struct invisibility *change, struct refusal *refusal)
{
    const struct inflight_message *found = inflight_of(acks, handle);
    if (!found)
        return refuse(refusal, REASON_STALE_HANDLE,
                      "the message has been acknowledged, or has a newer receipt handle");
    struct inflight_message popped = *found;
    int64_t now_ms = wall_ms();
    popped.visible_ms = now_ms + change->invisible_ms;
    if (handle->ordered)
        change->invisible_ms = popped.visible_ms - popped.pop_ms;
    else
        popped.pop_ms = MAX_OF(now_ms, popped.pop_ms + 1);
    change->pop_ms = popped.pop_ms;
    inflight_put(acks->sources->inflight, handle->position, handle->queue_offset, popped);
    long_polls_look_again(acks->waiting, handle->position);
    return progress_flush(acks->sources->progress, refusal);
}

struct invisibility_change {
    struct invisibility result;
    invisibility_callback done;
    void *arg;
};

static void answer_change(void *arg, const struct refusal *refusal)
{
    struct invisibility_change *change = arg;
    change->done(change->arg, change->result, refusal);
    free(change);
}

void acks_change_invisibility(const struct acks *acks, const struct receipt_handle *handle,
                              int64_t invisible_ms, invisibility_callback done, void *arg)
{
    struct invisibility_change *change = NEW(struct invisibility_change);
    *change = (struct invisibility_change){{.invisible_ms = invisible_ms}, done, arg};
    struct refusal refusal;
    bool ok = check_handle(acks, handle, &refusal) &&
              check_invisible_time(invisible_ms, &refusal) &&
              change_inflight(acks, handle, &change->result, &refusal);
    journal_finish(acks->sources->journal, ok, &refusal, answer_change, change);
}
