/* node/broker/consume/long_poll.h: where a pull or a pop that has found nothing waits, until one of
 * its queues grows or its time is up. */
#pragma once

#include "node/broker/journal.h"
#include "node/broker/state/position.h"
#include "store/read.h"

#define LONG_POLL_MAX_MS 60000

struct long_poll;

/* Set the first two members, and zero the rest. */
struct long_polls {
    const struct journal *journal;
    /* The poll is no longer parked. It looks at its queues again, and may park again. */
    void (*resume)(struct long_poll *poll);
    LIST_HEAD(, long_poll) parked;
    size_t count;
    bool stopped; /* Nothing may park any more. */
};

struct long_poll_watch {
    struct queue_watcher watcher;
    struct queue *queue;
    struct long_poll *poll;
};

/* Embed it zeroed. From its first parking on it must stay in place. */
struct long_poll {
    struct long_polls *polls; /* NULL until then. */
    struct position position;
    struct timer *timer;
    struct long_poll_watch *watches;
    size_t watch_count;
    struct long_poll_watch only_watch; /* Spares the usual poll an allocation. */
    LIST_ENTRY(long_poll) link;
};

/* Watches so many queues from the position's on. Its names must last as long as the poll. */
void long_poll_park(struct long_polls *polls, struct long_poll *poll, struct position position,
                    int32_t queues, int64_t wait_ms);
/* For one that is not parked. */
void long_poll_release(struct long_poll *poll);

/* Takes a struct long_polls. */
void long_polls_resume_all(void *polls);
/* Resumes those of this topic and group shortly. */
void long_polls_look_again(struct long_polls *polls, struct position position);
void long_polls_stop(struct long_polls *polls);
