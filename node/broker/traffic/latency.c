#include "node/broker/traffic/latency.h"

#include "common/clock.h"
#include "common/memory.h"

struct pass_clock {
    int64_t now_ns;
    struct task until_end_of_pass;
};

struct timing {
    struct latency_labels labels;
    struct durations durations;
};

struct latencies {
    struct loop *loop;
    struct pass_clock begin_clock;
    struct pass_clock end_clock;
    struct timing *timings;
    size_t count;
};

static void do_nothing(void *arg)
{
    (void)arg;
}

struct latencies *latencies_new(struct loop *loop)
{
    struct latencies *latencies = NEW(struct latencies);
    *latencies = (struct latencies){.loop = loop,
                                    .begin_clock.until_end_of_pass.run = do_nothing,
                                    .end_clock.until_end_of_pass.run = do_nothing};
    return latencies;
}

void latencies_free(struct latencies *latencies)
{
    loop_cancel(latencies->loop, &latencies->begin_clock.until_end_of_pass);
    loop_cancel(latencies->loop, &latencies->end_clock.until_end_of_pass);
    free(latencies->timings);
    free(latencies);
}

static int64_t read_clock(struct latencies *latencies, struct pass_clock *clock)
{
    if (!clock->until_end_of_pass.waiting) {
        clock->now_ns = steady_ns();
        loop_defer(latencies->loop, &clock->until_end_of_pass);
    }
    return clock->now_ns;
}

static struct durations *durations_of(struct latencies *latencies, struct latency_labels labels)
{
    for (size_t i = 0; i < latencies->count; i++) {
        struct timing *timing = &latencies->timings[i];
        if (timing->labels.request == labels.request && timing->labels.answer == labels.answer &&
            timing->labels.has_waited == labels.has_waited)
            return &timing->durations;
    }
    latencies->timings =
        reallocate(latencies->timings, latencies->count + 1, sizeof(struct timing));
    latencies->timings[latencies->count] = (struct timing){labels};
    return &latencies->timings[latencies->count++].durations;
}

int64_t latencies_send_begins(struct latencies *latencies)
{
    return read_clock(latencies, &latencies->begin_clock);
}

void latencies_send_ends(struct latencies *latencies, struct latency_labels labels,
                         int64_t began_ns)
{
    durations_add(durations_of(latencies, labels),
                  read_clock(latencies, &latencies->end_clock) - began_ns);
}

void latencies_pull_ends(struct latencies *latencies, struct latency_labels labels,
                         int64_t began_ns)
{
    durations_add(durations_of(latencies, labels), steady_ns() - began_ns);
}

void latencies_add_metrics(const struct latencies *latencies, struct metrics_page *page)
{
    metric_begin_histogram(page, "rocketmq_rpc_latency_milliseconds",
                           "Time from reading a send or a pull to answering it.");
    for (size_t i = 0; i < latencies->count; i++) {
        const struct timing *timing = &latencies->timings[i];
        metric_label(page, "request_code", bytes_of(timing->labels.request));
        metric_label(page, "response_code", bytes_of(timing->labels.answer));
        metric_label(page, "is_long_polling",
                     bytes_of(timing->labels.has_waited ? "true" : "false"));
        metric_durations(page, &timing->durations, IN_MILLISECONDS);
    }
}
