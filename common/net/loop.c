#include "common/net/loop.h"

#include <event2/event.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#include "common/bytes.h"
#include "common/clock.h"
#include "common/error.h"
#include "common/memory.h"
#include "common/net/loop_reads.h"
#include "common/net/spares.h"

/* A usual pass reads fewer connections, and so never looks at the clock. */
#define UNTIMED_READS 32
#define READING_NS_A_PASS (INT64_C(10) * NS_PER_MS)
/* A year: far enough to mean never, and near enough that nanoseconds cannot overflow. */
#define TIMER_MAX_MS (INT64_C(365) * 24 * 3600 * 1000)
#define STEP_WINDOW_NS (INT64_C(60000) * NS_PER_MS)

struct step_times {
    int64_t read_at_ns; /* When cpu_ns was read. 0 before the first pass. */
    int64_t cpu_ns;
    int64_t window;
    int64_t longest_ns[2]; /* In this window, and in the one before. */
};

struct post {
    callback run;
    void *arg;
    struct post *next;
};

struct wakeup {
    struct loop *loop;
    callback run;
    void *arg;
    atomic_bool signalled;
    struct task task;
    LIST_ENTRY(wakeup) link;
};

struct timer {
    struct event *event;
    callback run;
    void *arg;
    int64_t due_ns;
    int64_t period_ns;
};

TAILQ_HEAD(task_list, task);

struct loop {
    struct event_base *base;
    struct task_list tasks;
    struct task_list postponed; /* For the next pass. */
    bool stopping;
    struct timer *wait_limit;
    struct spares spares;
    struct step_times steps;
    size_t reads; /* In this pass. */
    int64_t timed_since_ns;

    LIST_HEAD(, wakeup) wakeups;
    int bell_fd;
    struct event *bell;
    /* Each side sets its flag and then reads the other's, so a signal is never slept through, and
     * a loop that is awake costs the signaller no system call. */
    atomic_bool signalled;
    atomic_bool may_sleep;

    pthread_mutex_t posts_lock;
    struct post *posts;
    struct post **posts_end;
    struct wakeup *posts_wakeup;

    struct event *stop_signals[2];
    callback on_stop_signal;
    void *stop_signal_arg;
};

void do_nothing(void *arg)
{
    (void)arg;
}

/* The bell is edge-triggered, so it needs no read. */
static void bell_rang(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what, (void)arg;
}

static struct post *take_posts(struct loop *loop)
{
    pthread_mutex_lock(&loop->posts_lock);
    struct post *posts = loop->posts;
    loop->posts = NULL;
    loop->posts_end = &loop->posts;
    pthread_mutex_unlock(&loop->posts_lock);
    return posts;
}

static void run_posts(void *arg)
{
    for (struct post *post = take_posts(arg), *next; post; post = next) {
        next = post->next;
        post->run(post->arg);
        free(post);
    }
}

static struct event_base *new_base(void)
{
    struct event_config *config = event_config_new();
    INVARIANT(config);
    event_config_require_features(config, EV_FEATURE_ET);
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    INVARIANT(base);
    return base;
}

struct loop *loop_new(void)
{
    /* writev and sendfile have no flag to keep a closed peer from raising it. */
    (void)signal(SIGPIPE, SIG_IGN);

    struct loop *loop = NEW(struct loop);
    loop->base = new_base();
    TAILQ_INIT(&loop->tasks);
    TAILQ_INIT(&loop->postponed);
    loop->wait_limit = timer_new(loop, do_nothing, NULL);
    loop->bell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    INVARIANT(loop->bell_fd >= 0);
    loop->bell =
        event_new(loop->base, loop->bell_fd, EV_READ | EV_PERSIST | EV_ET, bell_rang, NULL);
    INVARIANT(loop->bell);
    event_add(loop->bell, NULL);
    pthread_mutex_init(&loop->posts_lock, NULL);
    loop->posts_end = &loop->posts;
    loop->posts_wakeup = wakeup_new(loop, run_posts, loop);
    return loop;
}

void loop_free(struct loop *loop)
{
    if (!loop)
        return;
    for (struct post *post = take_posts(loop), *next; post; post = next) {
        next = post->next;
        free(post);
    }
    for (size_t i = 0; i < COUNT_OF(loop->stop_signals); i++)
        if (loop->stop_signals[i])
            event_free(loop->stop_signals[i]);
    wakeup_free(loop->posts_wakeup);
    timer_free(loop->wait_limit);
    event_free(loop->bell);
    close(loop->bell_fd);
    event_base_free(loop->base);
    pthread_mutex_destroy(&loop->posts_lock);
    spares_free(&loop->spares);
    free(loop);
}

struct spares *loop_spares(struct loop *loop)
{
    return &loop->spares;
}

struct event_base *loop_base(struct loop *loop)
{
    return loop->base;
}

static void defer_signalled_wakeups(struct loop *loop)
{
    if (!atomic_load(&loop->signalled))
        return;
    atomic_store(&loop->signalled, false);
    struct wakeup *wakeup;
    LIST_FOREACH (wakeup, &loop->wakeups, link)
        if (atomic_load(&wakeup->signalled))
            loop_defer(loop, &wakeup->task);
}

/* Reading the thread's CPU time is a system call, so it is made once a millisecond at most. A pass
 * is thus charged with up to that much of the passes before it. */
static void time_step(struct step_times *steps)
{
    int64_t now_ns = steady_ns();
    if (now_ns - steps->read_at_ns < NS_PER_MS)
        return;
    memory_sort_freed(); /* Each step pays for what it has freed. */
    struct timespec cpu = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &cpu);
    int64_t cpu_ns = (int64_t)cpu.tv_sec * 1000 * NS_PER_MS + cpu.tv_nsec;
    if (now_ns / STEP_WINDOW_NS != steps->window) {
        steps->window = now_ns / STEP_WINDOW_NS;
        steps->longest_ns[1] = steps->longest_ns[0];
        steps->longest_ns[0] = 0;
    }
    if (steps->read_at_ns)
        steps->longest_ns[0] = MAX_OF(steps->longest_ns[0], cpu_ns - steps->cpu_ns);
    steps->read_at_ns = now_ns;
    steps->cpu_ns = cpu_ns;
}

int64_t loop_longest_step_ns(const struct loop *loop)
{
    return MAX_OF(loop->steps.longest_ns[0], loop->steps.longest_ns[1]);
}

bool loop_has_had_its_share(const struct loop *loop)
{
    return loop->reads >= UNTIMED_READS && steady_ns() - loop->timed_since_ns > READING_NS_A_PASS;
}

void loop_note_read(struct loop *loop)
{
    if (loop_has_had_its_share(loop))
        event_base_loopbreak(loop->base);
    if (++loop->reads == UNTIMED_READS)
        loop->timed_since_ns = steady_ns();
}

void loop_note_close(struct loop *loop)
{
    if (loop->reads >= UNTIMED_READS)
        return;
    loop->reads = UNTIMED_READS;
    loop->timed_since_ns = steady_ns();
}

void loop_postpone(struct loop *loop, struct task *task)
{
    if (task->waiting)
        return;
    task->waiting = task->is_postponed = true;
    TAILQ_INSERT_TAIL(&loop->postponed, task, link);
}

static void run_pass(struct loop *loop, bool may_wait)
{
    time_step(&loop->steps);
    loop->reads = 0;
    for (struct task *task; (task = TAILQ_FIRST(&loop->postponed));) {
        loop_cancel(loop, task);
        loop_defer(loop, task);
    }
    may_wait = may_wait && TAILQ_EMPTY(&loop->tasks);
    if (may_wait) {
        atomic_store(&loop->may_sleep, true);
        may_wait = !atomic_load(&loop->signalled);
    }
    INVARIANT(event_base_loop(loop->base, EVLOOP_ONCE | (may_wait ? 0 : EVLOOP_NONBLOCK)) >= 0);
    atomic_store(&loop->may_sleep, false);

    defer_signalled_wakeups(loop);
    for (struct task *task; (task = TAILQ_FIRST(&loop->tasks));) {
        loop_cancel(loop, task);
        task->run(task->arg);
    }
}

void loop_run(struct loop *loop)
{
    while (!loop->stopping)
        run_pass(loop, true);
    loop->stopping = false;
}

void loop_run_once(struct loop *loop, int64_t timeout_ms)
{
    if (timeout_ms > 0)
        timer_once(loop->wait_limit, timeout_ms);
    run_pass(loop, timeout_ms > 0);
    timer_stop(loop->wait_limit);
}

void loop_wait(struct loop *loop)
{
    run_pass(loop, true);
}

void loop_stop(struct loop *loop)
{
    loop->stopping = true;
}

static void stop_signal_came(evutil_socket_t number, short what, void *arg)
{
    (void)number, (void)what;
    struct loop *loop = arg;
    loop->on_stop_signal(loop->stop_signal_arg);
}

void loop_on_stop_signal(struct loop *loop, callback run, void *arg)
{
    static const int numbers[] = {SIGTERM, SIGINT};
    loop->on_stop_signal = run;
    loop->stop_signal_arg = arg;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (loop->stop_signals[i])
            continue;
        loop->stop_signals[i] = evsignal_new(loop->base, numbers[i], stop_signal_came, loop);
        INVARIANT(loop->stop_signals[i]);
        event_add(loop->stop_signals[i], NULL);
    }
}

void loop_post(struct loop *loop, callback run, void *arg)
{
    struct post *post = allocate(sizeof *post);
    *post = (struct post){.run = run, .arg = arg};
    /* Signalled under the lock, as the loop may be freed as soon as the post has run. */
    pthread_mutex_lock(&loop->posts_lock);
    *loop->posts_end = post;
    loop->posts_end = &post->next;
    wakeup_signal(loop->posts_wakeup);
    pthread_mutex_unlock(&loop->posts_lock);
}

void loop_defer(struct loop *loop, struct task *task)
{
    if (task->waiting)
        return;
    task->waiting = true;
    TAILQ_INSERT_TAIL(&loop->tasks, task, link);
}

void loop_cancel(struct loop *loop, struct task *task)
{
    if (!task->waiting)
        return;
    TAILQ_REMOVE(task->is_postponed ? &loop->postponed : &loop->tasks, task, link);
    task->waiting = task->is_postponed = false;
}

static void run_wakeup(void *arg)
{
    struct wakeup *wakeup = arg;
    /* An exchange, so that what every merged signaller wrote is visible to the callback. */
    (void)atomic_exchange(&wakeup->signalled, false);
    wakeup->run(wakeup->arg);
}

struct wakeup *wakeup_new(struct loop *loop, callback run, void *arg)
{
    struct wakeup *wakeup = NEW(struct wakeup);
    wakeup->loop = loop;
    wakeup->run = run;
    wakeup->arg = arg;
    wakeup->task = (struct task){.run = run_wakeup, .arg = wakeup};
    LIST_INSERT_HEAD(&loop->wakeups, wakeup, link);
    return wakeup;
}

void wakeup_signal(struct wakeup *wakeup)
{
    struct loop *loop = wakeup->loop;
    if (atomic_exchange(&wakeup->signalled, true) || atomic_exchange(&loop->signalled, true))
        return;
    if (atomic_load(&loop->may_sleep))
        (void)eventfd_write(loop->bell_fd, 1);
}

void wakeup_free(struct wakeup *wakeup)
{
    if (!wakeup)
        return;
    loop_cancel(wakeup->loop, &wakeup->task);
    LIST_REMOVE(wakeup, link);
    free(wakeup);
}

static void arm_timer(struct timer *timer, int64_t now_ns)
{
    int64_t wait_us = (MAX_OF(timer->due_ns - now_ns, 0) + 999) / 1000;
    struct timeval wait = {.tv_sec = wait_us / 1000000, .tv_usec = wait_us % 1000000};
    event_add(timer->event, &wait);
}

static void timer_fired(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct timer *timer = arg;
    int64_t now_ns = steady_ns();
    /* libevent's clock is coarse and may be early, and a caller may compare with steady_ms. */
    if (now_ns < timer->due_ns) {
        arm_timer(timer, now_ns);
        return;
    }
    if (timer->period_ns > 0) {
        timer->due_ns += timer->period_ns;
        if (timer->due_ns <= now_ns)
            timer->due_ns = now_ns + timer->period_ns;
        arm_timer(timer, now_ns);
    }
    timer->run(timer->arg);
}

struct timer *timer_new(struct loop *loop, callback run, void *arg)
{
    struct timer *timer = NEW(struct timer);
    timer->run = run;
    timer->arg = arg;
    timer->event = evtimer_new(loop->base, timer_fired, timer);
    INVARIANT(timer->event);
    return timer;
}

static void start_timer(struct timer *timer, int64_t delay_ms, bool repeats)
{
    int64_t now_ns = steady_ns();
    int64_t delay_ns = MIN_OF(MAX_OF(delay_ms, 0), TIMER_MAX_MS) * NS_PER_MS;
    timer->due_ns = now_ns + delay_ns;
    timer->period_ns = repeats ? delay_ns : 0;
    arm_timer(timer, now_ns);
}

void timer_once(struct timer *timer, int64_t delay_ms)
{
    start_timer(timer, delay_ms, false);
}

void timer_every(struct timer *timer, int64_t period_ms)
{
    start_timer(timer, MAX_OF(period_ms, 1), true);
}

void timer_stop(struct timer *timer)
{
    event_del(timer->event);
}

void timer_free(struct timer *timer)
{
    if (!timer)
        return;
    event_free(timer->event);
    free(timer);
}
