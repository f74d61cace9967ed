#include "node/broker/consume/long_poll.h"

#include "common/memory.h"

/* A poll over more queues than this looks again now and then in place of watching each. */
#define WATCHED_MAX 128
#define UNWATCHED_POLL_MS 50
#define RESUMED_A_STEP 512

static struct bytes readers_key(struct position position, struct position_key *room)
{
    position.queue_id = 0;
    return position_key(position, room);
}

static void join_readers(struct long_poll *poll)
{
    struct position_key room;
    struct bytes key = readers_key(poll->position, &room);
    poll->readers = table_get(&poll->polls->readers, key);
    if (!poll->readers) {
        poll->readers = NEW(struct long_poll_list);
        table_put(&poll->polls->readers, key, poll->readers);
    }
    LIST_INSERT_HEAD(poll->readers, poll, readers_link);
}

static void leave_parked(struct long_poll *poll)
{
    LIST_REMOVE(poll, link);
    poll->is_parked = false;
    if (!poll->readers)
        return;
    LIST_REMOVE(poll, readers_link);
    struct position_key room;
    if (LIST_EMPTY(poll->readers))
        free(table_remove(&poll->polls->readers, readers_key(poll->position, &room)));
    poll->readers = NULL;
}

/* For one that is in neither list. */
static void resume(struct long_poll *poll)
{
    for (size_t i = 0; i < poll->watch_count; i++)
        if (poll->watches[i].watcher.watching)
            queue_unwatch(poll->watches[i].queue, &poll->watches[i].watcher);
    if (poll->watch_count > 1)
        free(poll->watches);
    timer_stop(poll->timer);
    poll->is_due = false;
    poll->polls->count--;
    poll->polls->resume(poll);
}

static void resume_due(void *arg)
{
    struct long_polls *polls = arg;
    for (size_t i = 0; !STAILQ_EMPTY(&polls->due); i++) {
        if (i == RESUMED_A_STEP && !polls->stopped) {
            timer_once(polls->next_step, 0);
            return;
        }
        struct long_poll *poll = STAILQ_FIRST(&polls->due);
        STAILQ_REMOVE_HEAD(&polls->due, due_link);
        resume(poll);
    }
}

static void make_due(struct long_poll *poll)
{
    struct long_polls *polls = poll->polls;
    leave_parked(poll);
    if (STAILQ_EMPTY(&polls->due))
        timer_once(polls->next_step, 0);
    STAILQ_INSERT_TAIL(&polls->due, poll, due_link);
    poll->is_due = true;
}

static void end_step(void *arg)
{
    struct long_polls *polls = arg;
    polls->resumed_in_step = 0;
}

static void wake(void *arg)
{
    struct long_poll *poll = arg;
    struct long_polls *polls = poll->polls;
    if (poll->is_due)
        return;
    if (polls->resumed_in_step == RESUMED_A_STEP) {
        make_due(poll);
        return;
    }
    polls->resumed_in_step++;
    loop_defer(polls->journal->loop, &polls->end_step);
    leave_parked(poll);
    resume(poll);
}

void long_poll_wake(struct long_poll *poll)
{
    if (poll->is_parked)
        wake(poll);
}

static void queue_changed(struct queue_watcher *watcher)
{
    wake(CONTAINER_OF(watcher, struct long_poll_watch, watcher)->poll);
}

void long_polls_init(struct long_polls *polls)
{
    STAILQ_INIT(&polls->due);
    polls->next_step = timer_new(polls->journal->loop, resume_due, polls);
    polls->end_step = (struct task){.run = end_step, .arg = polls};
}

void long_polls_release(struct long_polls *polls)
{
    INVARIANT(polls->count == 0);
    timer_free(polls->next_step);
    loop_cancel(polls->journal->loop, &polls->end_step);
    table_clear(&polls->readers, NULL);
}

void long_poll_park(struct long_polls *polls, struct long_poll *poll, struct position position,
                    int32_t queues, int64_t wait_ms)
{
    INVARIANT(!polls->stopped);
    poll->polls = polls;
    poll->position = position;
    poll->watch_count = queues > WATCHED_MAX ? 0 : (size_t)queues;
    poll->watches = poll->watch_count > 1
                        ? allocate_zeroed(poll->watch_count, sizeof *poll->watches)
                        : &poll->only_watch;
    for (size_t i = 0; i < poll->watch_count; i++) {
        struct long_poll_watch *watch = &poll->watches[i];
        struct queue *queue =
            store_queue(polls->journal->store, position.topic, position.queue_id + (int32_t)i);
        *watch = (struct long_poll_watch){{.changed = queue_changed}, queue, poll};
        queue_watch(queue, &watch->watcher);
    }
    if (!poll->timer)
        poll->timer = timer_new(polls->journal->loop, wake, poll);
    timer_once(poll->timer, queues > WATCHED_MAX ? MIN_OF(wait_ms, UNWATCHED_POLL_MS) : wait_ms);
    LIST_INSERT_HEAD(&polls->parked, poll, link);
    poll->is_parked = true;
    if (polls->by_readers)
        join_readers(poll);
    polls->count++;
}

void long_poll_release(struct long_poll *poll)
{
    if (poll->timer)
        timer_free(poll->timer);
}

void long_polls_resume_all(void *arg)
{
    struct long_polls *polls = arg;
    while (!LIST_EMPTY(&polls->parked))
        make_due(LIST_FIRST(&polls->parked));
}

struct long_poll *long_polls_first_reader(const struct long_polls *polls, struct position position)
{
    INVARIANT(polls->by_readers);
    struct position_key room;
    const struct long_poll_list *readers = table_get(&polls->readers, readers_key(position, &room));
    return readers ? LIST_FIRST(readers) : NULL;
}

void long_polls_look_again(struct long_polls *polls, struct position position)
{
    struct long_poll *next = NULL;
    for (struct long_poll *poll = long_polls_first_reader(polls, position); poll; poll = next) {
        next = LIST_NEXT(poll, readers_link);
        make_due(poll);
    }
}

void long_polls_stop(struct long_polls *polls)
{
    polls->stopped = true;
    long_polls_resume_all(polls);
    resume_due(polls);
}
