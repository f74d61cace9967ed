#include "tests/sim/features/time.h"

#include <stdatomic.h>

#include "common/bytes.h"
#include "common/memory.h"
#include "common/net/loop.h"
#include "tests/sim/features/wrap.h"

#define START_MS 1000000
#define WALL_AHEAD_MS 1700000000000
#define STOPPED INT64_MAX

struct timer {
    callback run;
    void *arg;
    int64_t due_ms;
    int64_t period_ms;
    TAILQ_ENTRY(timer) link;
};

static _Atomic int64_t now_ms = START_MS; /* The store's threads read it too. */
static TAILQ_HEAD(, timer) timers = TAILQ_HEAD_INITIALIZER(timers);

REPLACE(int64_t, steady_ms, (void))
{
    return now_ms;
}

REPLACE(int64_t, wall_ms, (void))
{
    return now_ms + WALL_AHEAD_MS;
}

REPLACE(struct timer *, timer_new, (struct loop * loop, callback run, void *arg))
{
    (void)loop;
    struct timer *timer = NEW(struct timer);
    *timer = (struct timer){run, arg, STOPPED};
    TAILQ_INSERT_TAIL(&timers, timer, link);
    return timer;
}

REPLACE(void, timer_once, (struct timer * timer, int64_t delay_ms))
{
    timer->due_ms = now_ms + MIN_OF(MAX_OF(delay_ms, 0), INT32_MAX);
    timer->period_ms = 0;
}

REPLACE(void, timer_every, (struct timer * timer, int64_t period_ms))
{
    timer->period_ms = MAX_OF(period_ms, 1);
    timer->due_ms = now_ms + timer->period_ms;
}

REPLACE(void, timer_stop, (struct timer * timer))
{
    timer->due_ms = STOPPED;
}

REPLACE(void, timer_free, (struct timer * timer))
{
    if (timer)
        TAILQ_REMOVE(&timers, timer, link);
    free(timer);
}

void time_reset(void)
{
    now_ms = START_MS;
}

void time_leap(int64_t ms)
{
    now_ms += ms;
    struct timer *timer = NULL;
    TAILQ_FOREACH (timer, &timers, link)
        timer->due_ms = MAX_OF(timer->due_ms, now_ms);
}

bool time_run_next(int64_t until_ms)
{
    struct timer *first = NULL;
    struct timer *timer = NULL;
    TAILQ_FOREACH (timer, &timers, link)
        if (timer->due_ms <= until_ms && (!first || timer->due_ms < first->due_ms))
            first = timer;
    now_ms = first ? first->due_ms : until_ms;
    if (!first)
        return false;
    first->due_ms = first->period_ms ? now_ms + first->period_ms : STOPPED;
    first->run(first->arg);
    return true;
}
