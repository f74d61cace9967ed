#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#include "common/net/workers.h"
#include "testing_net.h"

static struct loop *loop;

static int new_loop(void **state)
{
    (void)state;
    loop = loop_new();
    return 0;
}

static int free_loop(void **state)
{
    (void)state;
    loop_free(loop);
    return 0;
}

static void a_task_deferred_twice_runs_once_and_a_cancelled_one_never(void **state)
{
    (void)state;
    int kept = 0;
    int cancelled = 0;
    struct task first = {.run = count_up, .arg = &kept};
    struct task second = {.run = count_up, .arg = &cancelled};
    loop_defer(loop, &first);
    loop_defer(loop, &second);
    loop_defer(loop, &first);
    loop_cancel(loop, &second);
    loop_wait(loop);
    assert_int_equal(kept, 1);
    assert_int_equal(cancelled, 0);
}

static void timers_are_never_early(void **state)
{
    (void)state;
    int fired = 0;
    struct timer *timer = timer_new(loop, count_up, &fired);
    for (int round = 1; round <= 30; round++) {
        int64_t due_ms = steady_ms() + 3;
        timer_once(timer, 3);
        while (fired < round)
            loop_run_once(loop, 1);
        assert_true(steady_ms() >= due_ms);
    }
    timer_every(timer, 1);
    RUN_UNTIL(loop, fired >= 35);
    timer_once(timer, INT64_MAX);
    fired = 0;
    run_for(loop, 20);
    assert_int_equal(fired, 0);
    timer_free(timer);
}

#define SIGNALS 2000
static atomic_int signals_seen;

static void see_signal(void *arg)
{
    (void)arg;
    signals_seen++;
}

static void *signal_one_by_one(void *wakeup)
{
    for (int i = 0; i < SIGNALS; i++) {
        wakeup_signal(wakeup);
        while (signals_seen <= i)
            nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
    }
    return NULL;
}

static void no_signal_from_another_thread_is_slept_through(void **state)
{
    (void)state;
    int timed_out = 0;
    struct timer *limit = timer_new(loop, count_up, &timed_out);
    timer_once(limit, 60000);
    struct wakeup *wakeup = wakeup_new(loop, see_signal, NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, signal_one_by_one, wakeup);
    while (signals_seen < SIGNALS && !timed_out)
        loop_wait(loop);
    assert_false(timed_out);
    pthread_join(thread, NULL);
    wakeup_free(wakeup);
    timer_free(limit);
}

static int posts_run;

static void expect_turn(void *turn)
{
    assert_int_equal(*(int *)turn, posts_run++);
}

static void posts_run_in_order(void **state)
{
    (void)state;
    int turns[] = {0, 1, 2};
    for (size_t i = 0; i < COUNT_OF(turns); i++)
        loop_post(loop, expect_turn, &turns[i]);
    RUN_UNTIL(loop, posts_run == 3);
}

struct chain {
    struct workers *workers;
    int worked;
    int done;
};

static void work_link(void *arg)
{
    ((struct chain *)arg)->worked++;
}

static void add_link(void *arg)
{
    struct chain *chain = arg;
    if (++chain->done < 5)
        workers_run(chain->workers, work_link, add_link, chain);
}

static void freeing_workers_finishes_jobs_that_done_callbacks_add(void **state)
{
    (void)state;
    struct chain chain = {.workers = workers_new(loop, "a name that is too long", 2)};
    workers_run(chain.workers, work_link, add_link, &chain);
    RUN_UNTIL(loop, chain.done > 0);
    workers_free(chain.workers);
    assert_int_equal(chain.worked, 5);
    assert_int_equal(chain.done, 5);
}

static void sigterm_reaches_its_callback(void **state)
{
    (void)state;
    int stops = 0;
    loop_on_stop_signal(loop, count_up, &stops);
    assert_int_equal(raise(SIGTERM), 0);
    RUN_UNTIL(loop, stops == 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, new_loop, free_loop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_task_deferred_twice_runs_once_and_a_cancelled_one_never),
        TEST(timers_are_never_early),
        TEST(no_signal_from_another_thread_is_slept_through),
        TEST(posts_run_in_order),
        TEST(freeing_workers_finishes_jobs_that_done_callbacks_add),
        TEST(sigterm_reaches_its_callback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
