#include "store/commit/committer.h"

#include <errno.h>
#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/commit/apply.h"
#include "store/commit/intake.h"
#include "store/queue/queues.h"
#include "store/replicate.h"

#define APPLY_BYTES_PER_PASS (2U << 20)
#define OWN_BYTES_PER_PASS (64U << 10)
#define CONGESTED_BYTES (UINT64_C(32) << 20)
#define OVERLOADED_BYTES (8 * CONGESTED_BYTES)
#define QUEUE_POLL_MS 5
#define FLUSH_PAGE_BYTES 4096

STAILQ_HEAD(waiter_list, commit_waiter);

struct log_sync_waiter {
    uint64_t end;
    store_done done;
    void *arg;
    STAILQ_ENTRY(log_sync_waiter) link;
};

struct committer {
    uint64_t confirmed;
    enum commit_outcome outcome; /* Of the confirmation that reached furthest. */
    /* Every decided waiter came before every undecided one. */
    struct waiter_list decided;
    struct waiter_list undecided;
    STAILQ_HEAD(, log_sync_waiter) syncs;

    struct wakeup *progress;
    struct task step;
    struct timer *later_pass;
    bool applies_later; /* Until that fires. */
    struct timer *queue_poll;
    struct timer *flush_deadline;
    bool deadline_is_set;
    struct pass_clock clock;
    struct timer *async_flush;
    int64_t flush_asked_ms;

    bool congested;
    bool failure_is_told;
};

static void tell(struct store *store, enum store_event event)
{
    for (size_t i = 0; i < store->watcher_count && store->phase == STORE_SERVING; i++)
        store->watchers[i].changed(store->watchers[i].arg, event);
}

static void step_soon(struct store *store)
{
    loop_defer(store->loop, &store->committer->step);
}

void committer_fail(struct store *store, const struct error *why)
{
    if (store->failed)
        return;
    store->failed = true;
    store->failure = *why;
    log_error("the store has failed, and acknowledges nothing more until it is restarted: %s",
              why->text);
    step_soon(store);
}

/* Unconfirmed bytes count only where a sender waits for them: a slave that stopped reading for them
 * might never get the very bytes that its master needs to confirm. */
static uint64_t waiting_bytes(const struct store *store)
{
    const struct committer *committer = store->committer;
    const struct commit_waiter *oldest = STAILQ_FIRST(&committer->undecided);
    uint64_t settled = oldest ? MIN_OF(oldest->end, store->ends.durable) : store->ends.durable;
    uint64_t applied = MIN_OF(store->ends.applied, committer->confirmed);
    return MAX_OF(store->ends.appended - settled, committer->confirmed - applied);
}

void committer_check_pressure(struct store *store)
{
    struct committer *committer = store->committer;
    bool queues_are_behind = queues_are_congested(store->queues);
    if (queues_are_behind)
        timer_once(committer->queue_poll, QUEUE_POLL_MS);
    uint64_t limit = committer->congested ? CONGESTED_BYTES / 2 : CONGESTED_BYTES;
    /* A store that refuses appends says so at once, rather than leave senders unread. */
    bool congested = (queues_are_behind || waiting_bytes(store) > limit) && !store->failed &&
                     !store->intake->disk_is_full;
    if (congested == committer->congested)
        return;
    committer->congested = congested;
    tell(store, STORE_PRESSURE);
}

bool store_is_congested(const struct store *store)
{
    return store->committer->congested;
}

bool committer_is_overloaded(const struct store *store, struct error *why)
{
    uint64_t waiting = waiting_bytes(store);
    if (waiting <= OVERLOADED_BYTES)
        return false;
    error_set(why, "%" PRIu64 " bytes already wait for the disk or for slaves", waiting);
    return true;
}

static void decide_first(struct committer *committer, enum commit_outcome outcome)
{
    struct commit_waiter *waiter = STAILQ_FIRST(&committer->undecided);
    STAILQ_REMOVE_HEAD(&committer->undecided, link);
    waiter->outcome = outcome;
    STAILQ_INSERT_TAIL(&committer->decided, waiter, link);
}

static void decide_confirmed(struct committer *committer, uint64_t end, enum commit_outcome outcome)
{
    for (const struct commit_waiter *waiter;
         (waiter = STAILQ_FIRST(&committer->undecided)) && waiter->end <= end;)
        decide_first(committer, outcome);
}

void store_abandon_waiters(struct store *store)
{
    struct committer *committer = store->committer;
    while (!STAILQ_EMPTY(&committer->undecided))
        decide_first(committer, COMMIT_ABANDONED);
    step_soon(store);
}

static void set_flush_deadline(struct store *store, int64_t delay_ms)
{
    store->committer->deadline_is_set = true;
    timer_once(store->committer->flush_deadline, delay_ms);
}

void store_wait(struct store *store, struct commit_waiter *waiter)
{
    struct committer *committer = store->committer;
    waiter->end = store->ends.appended;
    waiter->since_ms = pass_clock_read(store->loop, &committer->clock, steady_ms);
    STAILQ_INSERT_TAIL(&committer->undecided, waiter, link);
    if (store->failed || store->rewind || store->phase == STORE_CLOSING) {
        store_abandon_waiters(store);
    } else if (waiter->end <= committer->confirmed) {
        decide_confirmed(committer, waiter->end, committer->outcome);
        step_soon(store);
    } else if (!committer->deadline_is_set) {
        set_flush_deadline(store, store->settings->sync_flush_timeout_ms);
    }
}

void store_confirm(struct store *store, uint64_t end, enum commit_outcome outcome)
{
    struct committer *committer = store->committer;
    if (store->rewind || store->failed || end < committer->confirmed)
        return;
    INVARIANT(end <= store->ends.written);
    committer->outcome = outcome;
    if (end == committer->confirmed)
        return;
    committer->confirmed = end;
    decide_confirmed(committer, end, outcome);
    step_soon(store);
}

static void end_decided_waiters(struct store *store)
{
    struct committer *committer = store->committer;
    for (struct commit_waiter *waiter; (waiter = STAILQ_FIRST(&committer->decided));) {
        bool must_be_applied = waiter->outcome < COMMIT_FLUSH_TIMEOUT;
        if (must_be_applied && waiter->end > store->ends.applied) {
            if (!store->failed && !store->rewind)
                break;
            waiter->outcome = COMMIT_ABANDONED;
        }
        STAILQ_REMOVE_HEAD(&committer->decided, link);
        waiter->done(waiter, waiter->outcome);
    }
}

static void request_flush(struct store *store)
{
    store->committer->flush_asked_ms = steady_ms();
    log_writer_request_sync(store->intake->writer, store->ends.written);
}

static bool has_pages_to_flush(const struct store *store)
{
    uint64_t pages = store->ends.written / FLUSH_PAGE_BYTES - store->ends.synced / FLUSH_PAGE_BYTES;
    return store->ends.written > store->ends.synced &&
           pages >= (uint64_t)store->settings->flush_least_pages;
}

static void flush_if_due(void *arg)
{
    struct store *store = arg;
    int64_t since_ms = steady_ms() - store->committer->flush_asked_ms;
    if (has_pages_to_flush(store) || since_ms >= store->settings->flush_thorough_interval_ms)
        request_flush(store);
}

void store_sync(struct store *store, store_done done, void *arg)
{
    struct log_sync_waiter *waiter = NEW(struct log_sync_waiter);
    *waiter = (struct log_sync_waiter){.end = store->ends.appended, .done = done, .arg = arg};
    STAILQ_INSERT_TAIL(&store->committer->syncs, waiter, link);
    log_writer_request_sync(store->intake->writer, waiter->end);
    step_soon(store);
}

static void end_syncs(struct store *store)
{
    struct committer *committer = store->committer;
    for (struct log_sync_waiter *waiter; (waiter = STAILQ_FIRST(&committer->syncs));) {
        bool is_synced = waiter->end <= store->ends.synced;
        if (!is_synced && !store->failed)
            break;
        STAILQ_REMOVE_HEAD(&committer->syncs, link);
        waiter->done(waiter->arg, is_synced ? NULL : &store->failure);
        free(waiter);
    }
}

static bool follow_writer(struct store *store)
{
    if (store->failed)
        return false;
    bool moved = intake_refresh(store);
    if (store->intake->status.failed) {
        struct error why;
        log_writer_explain(store->intake->writer, &why);
        committer_fail(store, &why);
    } else if (store->settings->flush_mode == ASYNC_FLUSH && !store->settings->flush_timed &&
               has_pages_to_flush(store)) {
        request_flush(store);
    }
    return moved;
}

static void apply_up_to(struct store *store, uint64_t stop)
{
    struct error err;
    if (!apply_until(store, stop, &err))
        committer_fail(store, &err);
    apply_publish(store);
}

/* A byte of our own records can cost a hundred times what a byte of a message does. */
static void apply_within_budget(struct store *store, uint64_t stop)
{
    struct error err;
    uint64_t start = store->ends.applied, message_bytes = store->stats.bytes_applied;
    while (store->ends.applied < stop && !store->failed &&
           store->ends.applied - start <
               OWN_BYTES_PER_PASS + (store->stats.bytes_applied - message_bytes))
        if (!apply_until(store, MIN_OF(stop, store->ends.applied + OWN_BYTES_PER_PASS), &err))
            committer_fail(store, &err);
    apply_publish(store);
}

static bool apply_a_share(struct store *store)
{
    uint64_t confirmed = store->committer->confirmed;
    if (store->ends.applied >= confirmed || store->failed || store->rewind ||
        store->committer->applies_later)
        return false;
    uint64_t stop = MIN_OF(confirmed, store->ends.applied + APPLY_BYTES_PER_PASS);
    if (stop < confirmed && queues_are_congested(store->queues))
        return false; /* The queue poll comes back to it. */
    apply_within_budget(store, stop);
    if (store->ends.applied < confirmed)
        wakeup_signal(store->committer->progress);
    return true;
}

static void step(void *arg)
{
    struct store *store = arg;
    struct committer *committer = store->committer;
    if (store->phase != STORE_SERVING)
        return;
    /* Watchers go first, as what they confirm now is applied in this same step. */
    if (follow_writer(store))
        tell(store, STORE_PROGRESS);
    loop_cancel(store->loop, &committer->step);
    bool applied = apply_a_share(store);
    if (store->failed && !committer->failure_is_told) {
        committer->failure_is_told = true;
        store_abandon_waiters(store);
        tell(store, STORE_FAILED);
    }
    end_decided_waiters(store);
    end_syncs(store);
    if (applied)
        tell(store, STORE_PROGRESS);
    committer_check_pressure(store);
}

static void resume_applying(void *arg)
{
    struct store *store = arg;
    store->committer->applies_later = false;
    step(store);
}

void store_apply_in_later_pass(struct store *store)
{
    if (!store->committer->applies_later)
        timer_once(store->committer->later_pass, 0);
    store->committer->applies_later = true;
}

/* A waiter that is durable here waits for slaves, and replication has its own limit for that. */
static void time_out_flushes(void *arg)
{
    struct store *store = arg;
    struct committer *committer = store->committer;
    step(store);
    int64_t timeout_ms = store->settings->sync_flush_timeout_ms;
    int64_t now_ms = steady_ms();
    const struct commit_waiter *waiter;
    while ((waiter = STAILQ_FIRST(&committer->undecided)) && waiter->end > store->ends.durable &&
           now_ms - waiter->since_ms >= timeout_ms)
        decide_first(committer, COMMIT_FLUSH_TIMEOUT);
    committer->deadline_is_set = false;
    if (waiter)
        set_flush_deadline(store, MAX_OF(waiter->since_ms + timeout_ms - now_ms, QUEUE_POLL_MS));
    step_soon(store);
}

void committer_new(struct store *store)
{
    struct committer *committer = NEW(struct committer);
    STAILQ_INIT(&committer->decided);
    STAILQ_INIT(&committer->undecided);
    STAILQ_INIT(&committer->syncs);
    committer->progress = wakeup_new(store->loop, step, store);
    committer->step = (struct task){.run = step, .arg = store};
    committer->later_pass = timer_new(store->loop, resume_applying, store);
    committer->queue_poll = timer_new(store->loop, step, store);
    committer->flush_deadline = timer_new(store->loop, time_out_flushes, store);
    committer->async_flush = timer_new(store->loop, flush_if_due, store);
    store->committer = committer;
}

void committer_start(struct store *store)
{
    struct committer *committer = store->committer;
    intake_start(store, committer->progress);
    committer->confirmed = store->ends.applied;
    committer->outcome = COMMIT_CONFIRMED;
    struct log_sync_waiter *waiter;
    STAILQ_FOREACH (waiter, &committer->syncs, link)
        waiter->end = MIN_OF(waiter->end, store->ends.synced);
    committer->flush_asked_ms = steady_ms();
    if (store->settings->flush_mode == ASYNC_FLUSH)
        timer_every(committer->async_flush, store->settings->flush_interval_ms);
    step_soon(store);
}

void committer_finish(struct store *store)
{
    struct committer *committer = store->committer;
    follow_writer(store);
    if (!store->failed && !store->rewind && store->ends.applied < committer->confirmed)
        apply_up_to(store, committer->confirmed);
    store_abandon_waiters(store);
    end_decided_waiters(store);
    end_syncs(store);
}

void committer_free(struct store *store)
{
    struct committer *committer = store->committer;
    loop_cancel(store->loop, &committer->step);
    loop_cancel(store->loop, &committer->clock.task);
    wakeup_free(committer->progress);
    timer_free(committer->later_pass);
    timer_free(committer->queue_poll);
    timer_free(committer->flush_deadline);
    timer_free(committer->async_flush);
    free(committer);
}
