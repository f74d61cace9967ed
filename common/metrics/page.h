/* common/metrics/page.h: writes metrics in Prometheus's text format. Begin a metric, then give each
 * of its series: the labels, then the value. */
#pragma once

#include "common/metrics/durations.h"
#include "common/net/http.h"

/* A zeroed page is empty and ready. */
struct metrics_page {
    struct buffer text;
    struct buffer labels; /* Those of every series, then those of the next one. */
    size_t shared_size;
    struct bytes name;
};

enum time_unit {
    IN_MILLISECONDS = 1000,
    IN_SECONDS = 1000000,
};

/* Takes any bytes as the value. */
void metric_label(struct metrics_page *page, const char *name, struct bytes value);
/* The labels given so far go on every later series. */
void metrics_share_labels(struct metrics_page *page);

void metric_begin_gauge(struct metrics_page *page, const char *name, const char *help);
void metric_begin_counter(struct metrics_page *page, const char *name, const char *help);
void metric_begin_histogram(struct metrics_page *page, const char *name, const char *help);
void metric_value(struct metrics_page *page, uint64_t value);
void metric_durations(struct metrics_page *page, const struct durations *durations,
                      enum time_unit unit);
/* Whole metrics of one series. */
void metric_gauge(struct metrics_page *page, const char *name, const char *help, uint64_t value);
void metric_counter(struct metrics_page *page, const char *name, const char *help, uint64_t value);

/* The release, this process's time, memory and start, and its loop's longest step. */
void metrics_add_process(struct metrics_page *page, const struct loop *loop, int64_t started_ms);
/* Answers with the page, and frees it. */
void metrics_reply(struct metrics_page *page, struct http_request *request);
