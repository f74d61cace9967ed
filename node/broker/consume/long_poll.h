/* node/broker/consume/long_poll.h: where a pull or a pop that has found nothing waits, until one of
 * its queues grows or its time is up. When many are woken at once, they resume over several steps
 * of the loop. */
#pragma once

#include "common/table.h"
#include "node/broker/journal.h"
#include "node/broker/state/position.h"
#include "store/read.h"

#define LONG_POLL_MAX_MS 60000

LIST_HEAD(long_poll_list, long_poll);

/* Set the first three members, zero the rest, and call long_polls_init. */
struct long_polls {
    const struct journal *journal;
    /* The poll is no longer parked. It looks at its queues again, and may park again. */
    void (*resume)(struct long_poll *poll);
    bool by_readers; /* Keeps the index that long_polls_look_again needs. */
    struct long_poll_list parked;
    struct table readers;         /* The parked ones, by topic and group. */
    STAILQ_HEAD(, long_poll) due; /* Woken, and waiting for their step. */
    size_t count;                 /* Parked or due. */
    size_t resumed_in_step;
    struct task end_step;
    struct timer *next_step;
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
    bool is_parked;
    bool is_due;
    union {
        LIST_ENTRY(long_poll) link;
        STAILQ_ENTRY(long_poll) due_link;
    };
    struct long_poll_list *readers;
    LIST_ENTRY(long_poll) readers_link;
};

void long_polls_init(struct long_polls *polls);
/* Once none waits. */
void long_polls_release(struct long_polls *polls);

/* Watches so many queues from the position's on. Its names must last as long as the poll. */
void long_poll_park(struct long_polls *polls, struct long_poll *poll, struct position position,
                    int32_t queues, int64_t wait_ms);
/* For one that is not parked. */
void long_poll_release(struct long_poll *poll);

/* Resumes it if it is parked, at once unless many have been in this step. */
void long_poll_wake(struct long_poll *poll);
/* Resumes them shortly. Takes a struct long_polls. */
void long_polls_resume_all(void *polls);
/* The parked ones of this topic and group, by readers_link, or NULL. */
struct long_poll *long_polls_first_reader(const struct long_polls *polls, struct position position);
/* Resumes those of this topic and group shortly. */
void long_polls_look_again(struct long_polls *polls, struct position position);
/* Resumes all before it returns. */
void long_polls_stop(struct long_polls *polls);
