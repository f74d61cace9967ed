/* common/net/workers.h: threads for work that waits, such as disk reads and name look-ups. */
#pragma once

#include "common/net/loop.h"

struct workers;

/* With one thread, jobs run in order. */
struct workers *workers_new(struct loop *loop, const char *name, int threads);
/* From any thread: runs work on a worker, then done (which may be NULL) on the loop. */
void workers_run(struct workers *workers, callback work, callback done, void *arg);
/* Runs it in a later step of the loop. A stop waits for it, as it would not for a timer. */
void workers_next_step(struct workers *workers, callback run, void *arg);
/* On the loop: whether every job is over, done included. True for NULL. */
bool workers_are_idle(const struct workers *workers);
/* On the loop: finishes every job, done included, before it returns. */
void workers_free(struct workers *workers);
