/* node/broker/delay/levels.h: delivers what waits in SCHEDULE_TOPIC_XXXX. Each level is a queue
 * whose messages fall due in order, so its progress is one offset. */
#pragma once

#include "node/broker/state/deletions.h"
#include "node/broker/state/takeover.h"
#include "store/delay_levels.h"

#define LEVELS_FILE "delayOffset.json"

struct levels;

/* delays must outlive the result. */
struct levels *levels_new(const struct journal *journal, const struct deletions *deletions,
                          const struct delay_levels *delays);
bool levels_start(struct levels *levels, struct error *err);
/* Goes on from this writing of Apache's file, once this node is master. */
void levels_take_over(struct levels *levels, const struct takeover *file);
void levels_stop(struct levels *levels);
void levels_free(struct levels *levels);
uint64_t levels_pending(const struct levels *levels);
/* The progress, as Apache's slaves poll it. */
void levels_describe_for_apache(const struct levels *levels, struct buffer *out);
