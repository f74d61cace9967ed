/* node/broker/delay/levels.h: delivers what waits in SCHEDULE_TOPIC_XXXX. Each level is a queue
 * whose messages fall due in order, so its progress is one offset. */
#pragma once

#include "node/broker/state/deletions.h"
#include "store/delay_levels.h"

#define LEVELS_PROGRESS_TOPIC "rmq_sys_gantry_delay"

struct levels;

/* delays must outlive the result. */
struct levels *levels_new(const struct journal *journal, const struct deletions *deletions,
                          const struct delay_levels *delays);
void levels_start(struct levels *levels);
/* Progress from outside the log, which is appended with its id before anything is delivered. All
 * zeros drop it. */
void levels_seed(struct levels *levels, const uint64_t next[DELAY_LEVELS_MAX], int64_t id);
/* That of the last seed in the applied log, or 0. */
int64_t levels_seed_id(const struct levels *levels);
void levels_stop(struct levels *levels);
void levels_free(struct levels *levels);
uint64_t levels_pending(const struct levels *levels);
/* Each level's next queue offset, counting the seed. */
void levels_progress(const struct levels *levels, uint64_t next[DELAY_LEVELS_MAX]);
