#include "node/broker/consume/long_poll.h"

#include "common/memory.h"

/* A poll over more queues than this looks again now and then in place of watching each. */
#define WATCHED_MAX 128
#define UNWATCHED_POLL_MS 50

static void wake(void *arg)
{
    struct long_poll *poll = arg;
    for (size_t i = 0; i < poll->watch_count; i++)
        if (poll->watches[i].watcher.watching)
            queue_unwatch(poll->watches[i].queue, &poll->watches[i].watcher);
    if (poll->watch_count > 1)
        free(poll->watches);
    timer_stop(poll->timer);
    LIST_REMOVE(poll, link);
    poll->polls->count--;
    poll->polls->resume(poll);
}

static void queue_changed(struct queue_watcher *watcher)
{
    wake(CONTAINER_OF(watcher, struct long_poll_watch, watcher)->poll);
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
    polls->count++;
}

void long_poll_release(struct long_poll *poll)
{
    if (poll->timer)
        timer_free(poll->timer);
}

/* A poll that parks again goes in at the head, behind this walk. */
void long_polls_resume_all(void *arg)
{
    struct long_polls *polls = arg;
    struct long_poll *next = NULL;
    for (struct long_poll *poll = LIST_FIRST(&polls->parked); poll; poll = next) {
        next = LIST_NEXT(poll, link);
        wake(poll);
    }
}

void long_polls_look_again(struct long_polls *polls, struct position position)
{
    struct long_poll *poll = NULL;
    LIST_FOREACH (poll, &polls->parked, link)
        if (bytes_equal(poll->position.topic, position.topic) &&
            bytes_equal(poll->position.group, position.group))
            timer_once(poll->timer, 0);
}

void long_polls_stop(struct long_polls *polls)
{
    polls->stopped = true;
    long_polls_resume_all(polls);
}
