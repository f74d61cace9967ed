/* node/broker/delay/timer/state.h: the timers' state, for the files of this folder. */
#pragma once

#include "node/broker/delay/delivery_batch.h"
#include "node/broker/delay/timer/stretches.h"
#include "node/broker/delay/timer/timers.h"

/* The wall clock may be set meanwhile, and a refusal may end without a word. */
#define TIMER_MAX_SLEEP_MS 1000
#define TIMER_NEVER INT64_MAX
#define TIMER_STEP_RECORDS 4096
#define LOOKUP_MAX_TIMERS 256

/* A timer that is due soon, and whose record has been found. */
struct ready_timer {
    struct timer_key key;
    struct queue_entry entry;
};

/* Timers on their way from the schedule to the ready ones, in order. */
struct timer_lookup {
    size_t count;
    bool is_running;
    struct timer_key keys[LOOKUP_MAX_TIMERS];
    struct queue_lookup entries[LOOKUP_MAX_TIMERS];
};

struct timers {
    const struct journal *journal;
    int64_t apache_precision_ms;
    struct queue *queue; /* NULL before the start. */

    struct timer_progress applied;
    struct timer_progress appended; /* On the master, ahead while deliveries are unconfirmed. */
    struct timer_progress seed;
    uint64_t needed_offset;

    /* The pending timers before this queue offset are in the schedule, the lookup or ready. */
    uint64_t loaded;
    bool is_loaded;    /* Loading has reached the queue's end, so every recall is known. */
    uint64_t seen_min; /* The queue's min offset when loading last looked. */
    struct stretches *stretches;
    size_t stretch_place; /* In the saved stretch at loaded, how many timers have been looked at. */
    struct schedule schedule;
    struct timer_lookup lookup;
    struct key_heap ready;
    struct cancellations cancellations;

    bool is_running;
    bool leads;
    int64_t held_after_ms; /* Later timers may be on their way to another group. Or TIMER_NEVER. */
    uint64_t roll_before;  /* Retention waits for the log before this offset. */
    int64_t tidied_ms;
    int64_t swept_ms;
    int64_t wake_ms;
    struct task step;
    struct timer *timer;
    struct parked_reader reader;
    struct delivery_batch deliveries;
};

void timers_wake(void *timers);

/* In load.c. Takes in the record at the loaded offset, and returns when it is due. */
int64_t timers_take_in(struct timers *timers, const struct record *record);
/* Loads a share of the queue, and says when there will be more to do. */
int64_t timers_load(struct timers *timers, int64_t now_ms);

/* In deliver.c, for the master, once the whole queue is loaded. Those that return a time do a
 * bounded amount of work, and say when there will be more. */
int64_t timers_deliver(struct timers *timers, int64_t now_ms);
/* Parks again the pending timers before both offsets. */
int64_t timers_roll(struct timers *timers, uint64_t log_end, uint64_t queue_end, int64_t now_ms);
/* The same for one batch, where the messages that are due after that time are dropped. */
void timers_leave(struct timers *timers, uint64_t queue_end, int64_t after_ms, bool drops_recalls);
/* Records that the floor has risen, so that a restart and retention need less of the queue. */
void timers_raise_floor(struct timers *timers);
/* Every timer that is due before the result has been appended to its topic. */
int64_t timers_done_before(const struct timers *timers, int64_t now_ms);
/* Appends the delivery batch's messages with this progress. */
bool timers_append(struct timers *timers, const struct timer_progress *progress);
