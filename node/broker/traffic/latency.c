#include "node/broker/traffic/latency.h"

#include "common/clock.h"
#include "common/memory.h"

static const struct {
    const char *name;
    int64_t below_ms;
} send_ranges[SEND_RANGES] = {
    {"<=0ms", 1},        {"0~10ms", 10},     {"10~50ms", 50},    {"50~100ms", 100},
    {"100~200ms", 200},  {"200~500ms", 500}, {"500ms~1s", 1000}, {"1~2s", 2000},
    {"2~3s", 3000},      {"3~4s", 4000},     {"4~5s", 5000},     {"5~10s", 10000},
    {"10s~", INT64_MAX},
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
    struct latency_summary summary;
};

struct latencies *latencies_new(struct loop *loop)
{
    struct latencies *latencies = NEW(struct latencies);
    latencies->loop = loop;
    return latencies;
}

void latencies_free(struct latencies *latencies)
{
    loop_cancel(latencies->loop, &latencies->begin_clock.task);
    loop_cancel(latencies->loop, &latencies->end_clock.task);
    free(latencies->timings);
    free(latencies);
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
    return pass_clock_read(latencies->loop, &latencies->begin_clock, steady_ns);
}

void latencies_send_ends(struct latencies *latencies, struct latency_labels labels,
                         int64_t began_ns)
{
    struct latency_summary *summary = &latencies->summary;
    int64_t elapsed_ns =
        pass_clock_read(latencies->loop, &latencies->end_clock, steady_ns) - began_ns;
    int64_t elapsed_ms = elapsed_ns / 1000000;
    durations_add(durations_of(latencies, labels), elapsed_ns);
    size_t range = 0;
    while (elapsed_ms >= send_ranges[range].below_ms)
        range++;
    summary->sends_in_range[range]++;
    summary->longest_send_ms = MAX_OF(summary->longest_send_ms, elapsed_ms);
}

void latencies_pull_ends(struct latencies *latencies, struct latency_labels labels,
                         int64_t began_ns)
{
    struct latency_summary *summary = &latencies->summary;
    int64_t elapsed_ns = steady_ns() - began_ns;
    durations_add(durations_of(latencies, labels), elapsed_ns);
    if (!labels.has_waited)
        summary->longest_pull_ms = MAX_OF(summary->longest_pull_ms, elapsed_ns / 1000000);
}

const struct latency_summary *latencies_summary(const struct latencies *latencies)
{
    return &latencies->summary;
}

const char *send_range_name(size_t range)
{
    return send_ranges[range].name;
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
