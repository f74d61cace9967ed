/* The course of a run: warm up, measure, wait for the last answers, read back. */
#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "cli/bench/grpc/load.h"
#include "common/clock.h"

#define TICK_MS 1000
#define STALL_MAX_TICKS 30

struct run {
    struct bench *bench;
    struct senders *senders;
    struct readers *readers;
    struct receivers *receivers;
    struct poppers *poppers;
    struct timer *phase_timer;
    bool reading_back;
    bool shows_progress;
    uint64_t last_progress;
    uint64_t last_messages;
    int stalled_ticks;
};

void bench_fail(struct bench *bench, const struct error *err)
{
    if (!bench->failed)
        bench->error = *err;
    bench->failed = true;
    bench->stopping = true;
}

static int64_t clock_ns(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static struct reading take_reading(struct bench *bench)
{
    struct reading reading = {.ns = steady_ns(),
                              .messages = bench->messages,
                              .bytes = bench->bytes,
                              .own_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID)};
    if (bench_counts_deliveries(&bench->options)) {
        reading.messages = bench->consumed / bench_group_count(&bench->options);
        reading.bytes = reading.messages * bench->bodies.size;
    }
    for (size_t i = 0; i < bench->watched_count; i++) {
        clockid_t clock;
        int code = clock_getcpuclockid(bench->watched[i], &clock);
        if (code == 0) {
            reading.watched_cpu_ns += clock_ns(clock);
        } else {
            struct error err;
            error_from_errno(&err, code, "cannot watch process %d", bench->watched[i]);
            bench_fail(bench, &err);
        }
    }
    return reading;
}

static void end_measuring(void *arg)
{
    struct run *run = arg;
    timer_stop(run->phase_timer);
    if (!run->bench->stopping)
        run->bench->end = take_reading(run->bench);
    run->bench->stopping = true;
}

static void next_phase(void *arg)
{
    struct run *run = arg;
    struct bench *bench = run->bench;
    if (bench->start.ns != INT64_MAX) {
        end_measuring(run);
        return;
    }
    bench->start = take_reading(bench);
    if (bench->options.seconds > 0)
        timer_once(run->phase_timer, bench->options.seconds * 1000);
}

/* The first Ctrl-C ends the load and keeps the figures. A second one gives up. */
static void interrupted(void *arg)
{
    struct run *run = arg;
    struct error err;
    error_set(&err, "interrupted");
    if (run->bench->stopping)
        bench_fail(run->bench, &err);
    end_measuring(run);
}

static void show_progress(const struct run *run)
{
    const struct bench *bench = run->bench;
    fputs("\r\033[K", stderr);
    if (run->reading_back)
        fprintf(stderr, "reading back: %" PRIu64 " of %" PRIu64, bench->read_back, bench->messages);
    else if (bench->start.ns == INT64_MAX)
        fprintf(stderr, "warming up: %" PRIu64 " messages/s", bench->messages - run->last_messages);
    else
        fprintf(stderr, "%" PRId64 " s: %" PRIu64 " messages/s, p99 %.2f ms, %" PRIu64 " refused",
                (steady_ns() - bench->start.ns + 500000000) / 1000000000,
                bench->messages - run->last_messages,
                (double)histogram_percentile_ns(&bench->latency, 0.99) / 1e6, bench->refused);
}

static void tick(void *arg)
{
    struct run *run = arg;
    struct bench *bench = run->bench;
    if (run->shows_progress)
        show_progress(run);
    uint64_t progress = bench->messages + bench->refused + bench->consumed + bench->read_back;
    run->stalled_ticks = progress == run->last_progress ? run->stalled_ticks + 1 : 0;
    run->last_progress = progress;
    run->last_messages = bench->messages;
    int64_t seconds_between_sends =
        bench->options.rate ? bench->options.batch / bench->options.rate : 0;
    if (run->stalled_ticks > STALL_MAX_TICKS + seconds_between_sends) {
        struct error err;
        error_set(&err, "no message has been answered or delivered for %d s", STALL_MAX_TICKS);
        if (run->reading_back)
            error_hint(&err, "%" PRIu64 " acknowledged messages were not read back",
                       bench->messages - bench->read_back);
        bench_fail(bench, &err);
    }
}

static bool load_is_done(const struct run *run)
{
    if (run->senders)
        return senders_done(run->senders);
    if (run->poppers)
        return poppers_done(run->poppers);
    return run->receivers ? receivers_done(run->receivers) : readers_done(run->readers);
}

/* Each pass ends at an event, and the tick is one. */
static void wait_for_load(struct run *run)
{
    while (!run->bench->failed && !load_is_done(run))
        loop_wait(run->bench->loop);
}

static void finish_reading(struct run *run)
{
    while (run->readers && !run->bench->failed && !readers_done(run->readers))
        loop_wait(run->bench->loop);
    readers_free(run->readers);
    run->readers = NULL;
}

static void apply_load(struct run *run)
{
    struct bench *bench = run->bench;
    bench->start.ns = INT64_MAX;
    if (bench->options.warm_up_seconds > 0)
        timer_once(run->phase_timer, bench->options.warm_up_seconds * 1000);
    else
        next_phase(run);
    if (bench->options.pop)
        run->poppers = poppers_start(bench);
    else if (bench->options.pull && bench->options.grpc)
        run->receivers = receivers_start(bench);
    else if (bench->options.pull || bench->options.consume)
        run->readers = readers_start(bench, bench->options.pull ? READ_IN_CIRCLES : READ_AS_SENT);
    if (!bench->options.pull)
        run->senders = senders_start(bench);
    wait_for_load(run);
    end_measuring(run);
    senders_free(run->senders);
    receivers_free(run->receivers);
    poppers_free(run->poppers);
    finish_reading(run);
    if (bench_counts_deliveries(&bench->options))
        bench->end = take_reading(bench);
}

static bool check_outcome(const struct run *run, struct error *err)
{
    const struct bench *bench = run->bench;
    if (bench->failed) {
        *err = bench->error;
        return false;
    }
    if (bench->messages == 0 && bench->refused > 0)
        return error_set(err, "no send was acknowledged: %s", bench->first_refusal.text);
    if (run->reading_back && bench->read_back != bench->messages)
        return error_set(err, "%" PRIu64 " of %" PRIu64 " acknowledged messages are missing",
                         bench->messages - bench->read_back, bench->messages);
    if (bench->start.ns == INT64_MAX)
        return error_set(err, "the run ended during its warm-up, so nothing was measured");
    return true;
}

bool bench_run(struct bench *bench, struct error *err)
{
    struct run run = {.bench = bench, .shows_progress = isatty(STDERR_FILENO)};
    run.phase_timer = timer_new(bench->loop, next_phase, &run);
    struct timer *ticker = timer_new(bench->loop, tick, &run);
    timer_every(ticker, TICK_MS);
    loop_on_stop_signal(bench->loop, interrupted, &run);

    apply_load(&run);
    if (!bench->failed && !bench->options.no_read_back) {
        run.reading_back = true;
        run.readers = readers_start(bench, READ_BACK);
        finish_reading(&run);
    }
    if (run.shows_progress)
        fputs("\r\033[K", stderr);
    timer_free(ticker);
    timer_free(run.phase_timer);
    return check_outcome(&run, err);
}
