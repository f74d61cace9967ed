/* store/repair/state.h: the inside of a repairer, for store/repair/ only. */
#pragma once

#include <stdatomic.h>

#include "store/repair/repairer.h"

#define SUSPECTS_MAX 32
#define ACQUITTALS_KEPT 64

struct known_damage {
    struct log_damage place;
    bool is_due;      /* For a try. */
    bool has_failed;  /* Its readers no longer wait. */
    bool is_final;    /* As of the last try. */
    bool is_unsynced; /* A repair failed, so the page cache may look better than the disk. */
    int64_t logged_ms;
    TAILQ_ENTRY(known_damage) link;
};

struct acquittal {
    uint64_t offset;
    int64_t until_ms;
};

struct repairer {
    struct loop *loop;
    struct repairer_owner owner;
    struct repair_stats stats;
    uint64_t generation;
    bool is_stopped;
    struct task step;

    TAILQ_HEAD(, known_damage) damages;
    TAILQ_HEAD(, repair_waiter) waiters;
    uint64_t suspects[SUSPECTS_MAX];
    size_t suspect_count;
    bool is_examining; /* The first suspect. */
    struct acquittal acquittals[ACQUITTALS_KEPT];
    size_t next_acquittal;
    struct wakeup *heard;
    _Atomic uint64_t heard_offset; /* From other threads. */

    callback wanted;
    callback stopped;
    void *fetcher;
    struct known_damage *taken; /* NULL once it has been forgotten. */
    struct disk_repair_request request;
    struct timer *retry;
    int64_t retry_ms;
    bool is_retry_set;
};

struct known_damage *damage_insert(struct repairer *repairer, struct log_damage place);
void damage_remove(struct repairer *repairer, struct known_damage *damage);
/* After any change: ends the waits that are over, and starts what is due. */
void repairer_step_soon(struct repairer *repairer);
/* In fetching.c, for the timer. */
void repairer_retry(void *repairer);
