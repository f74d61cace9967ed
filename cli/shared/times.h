/* cli/shared/times.h: times as people type and read them, in the local zone. */
#pragma once

#include <stdint.h>

#include "common/error.h"

#define TIME_FORMS "'2030-01-31 14:00', '2030-01-31T13:00:00.5Z', '15m' (ago), or Unix milliseconds"

/* Takes TIME_FORMS, where a span is in s, m, h or d, and "now". */
bool parse_time(const char *text, int64_t now_ms, int64_t *time_ms, struct error *err);

/* Reads --since and --until. Where a text is NULL, its time stays as it is. */
bool parse_time_range(const char *since, const char *until, int64_t *since_ms, int64_t *until_ms,
                      struct error *err);
/* A whole number of s, m, h or d. */
bool parse_span(const char *text, int64_t *span_ms);

struct time_text {
    char text[40];
};

/* "2030-01-31 14:00:00.000", or "-" for 0. */
struct time_text format_time(int64_t time_ms);
/* How long ago, as "45s", "12m", "3h" or "2d", or "-" for 0. */
struct time_text format_age(int64_t time_ms);
