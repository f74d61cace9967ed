/* common/net/loop.h: an event loop on libevent.
 *
 * Threads: everything here belongs to the loop's thread, except loop_post and wakeup_signal.
 * A pass handles the events that are ready, then runs the deferred tasks until none is left. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct event_base;
struct loop;

typedef void (*callback)(void *arg);
void do_nothing(void *arg);

struct loop *loop_new(void);
void loop_free(struct loop *loop);
struct event_base *loop_base(struct loop *loop);
/* Until loop_stop. May be called again afterwards. */
void loop_run(struct loop *loop);
/* One pass, waiting up to timeout_ms for an event. For commands, tests and shutdown. */
void loop_run_once(struct loop *loop, int64_t timeout_ms);
/* One pass, however long its first event takes. */
void loop_wait(struct loop *loop);
void loop_stop(struct loop *loop);
/* The CPU time of the longest pass in the last one to two minutes. */
int64_t loop_longest_step_ns(const struct loop *loop);
/* Calls back on the loop for SIGTERM and SIGINT. */
void loop_on_stop_signal(struct loop *loop, callback run, void *arg);
/* From any thread: runs it on the loop, in order of posting. */
void loop_post(struct loop *loop, callback run, void *arg);

/* Work for the end of this pass, which is how requests become batches. Embed it, and set run and
 * arg. Deferring a task that already waits does nothing. */
struct task {
    callback run;
    void *arg;
    bool waiting;
    bool is_postponed;
    TAILQ_ENTRY(task) link;
};
void loop_defer(struct loop *loop, struct task *task);
void loop_cancel(struct loop *loop, struct task *task);

/* Reads a clock once a pass, for work that comes in batches. Zero it, and cancel its task at the
 * end. */
struct pass_clock {
    int64_t now;
    struct task task;
};
static inline int64_t pass_clock_read(struct loop *loop, struct pass_clock *clock,
                                      int64_t (*read_now)(void))
{
    if (!clock->task.waiting) {
        clock->now = read_now();
        clock->task.run = do_nothing;
        loop_defer(loop, &clock->task);
    }
    return clock->now;
}

/* Lets other threads ask for one callback; signals sent before it runs merge into one. */
struct wakeup;
struct wakeup *wakeup_new(struct loop *loop, callback run, void *arg);
void wakeup_signal(struct wakeup *wakeup);
void wakeup_free(struct wakeup *wakeup);

/* Starting a running timer moves it. A timer may be freed from its own callback. */
struct timer;
struct timer *timer_new(struct loop *loop, callback run, void *arg);
void timer_once(struct timer *timer, int64_t delay_ms);
void timer_every(struct timer *timer, int64_t period_ms);
void timer_stop(struct timer *timer);
void timer_free(struct timer *timer);
