/* node/broker/delay/timer/timers.h: delivers what waits in the timer queue, to the millisecond.
 *
 * Only the progress is in the log and in checkpoints. Every node builds the schedule from the
 * queue, so a new master has it at once. When retention reaches a pending timer, the master parks
 * it again at the log's end. */
#pragma once

#include "node/broker/delay/timer/parked.h"
#include "node/broker/delay/timer/progress.h"
#include "node/broker/state/deletions.h"

#define TIMER_PROGRESS_TOPIC "rmq_sys_gantry_timer"

struct timers;

struct timers *timers_new(const struct journal *journal, const struct deletions *deletions,
                          int64_t apache_precision_ms);
void timers_start(struct timers *timers);
/* Progress from outside the log, which is appended before anything is delivered. Its id is its
 * member imported. A zeroed one drops it. */
void timers_seed(struct timers *timers, const struct timer_progress *seed);
/* That of the last seed in the applied log, or 0. */
int64_t timers_seed_id(const struct timers *timers);

/* Refuses until the queue is loaded, after a start or a step down. */
bool timers_check_loaded(const struct timers *timers, struct refusal *refusal);
/* Whether a recall would cancel this record if it were appended. It knows the recalls in the log
 * only once the queue is loaded. */
bool timers_is_recalled(struct timers *timers, const struct record *parked);

/* Progress in the terms of Apache's broker: how far it has read the queue, and the time. */
struct timer_place {
    uint64_t queue_offset;
    int64_t read_ms;
};
/* From which no pending timer is missed. False while there has never been one. */
bool timers_place_to_resume(const struct timers *timers, struct timer_place *place);
/* For a slave that reads the queue itself. False unless this node leads and knows every timer. */
bool timers_place_reached(const struct timers *timers, struct timer_place *place);
/* While the node can still append: leaves the queue fit for Apache's broker, if that is quick. */
void timers_stop(struct timers *timers);
void timers_free(struct timers *timers);

/* Appends a recall record, which takes effect at once. */
bool timers_recall(struct timers *timers, struct record *recall, struct refusal *refusal);
/* Recalls and recalled messages count until their time. */
uint64_t timers_pending(const struct timers *timers);
/* Whether the time has passed from which an unfinished move holds back every timer. */
bool timers_are_held(const struct timers *timers);
const char *timers_hand_back_warning(const struct timers *timers);
