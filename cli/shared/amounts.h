/* cli/shared/amounts.h: sizes and lengths of time, as people type and read them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A whole number of bytes, or of K, M, G or T. These count in 1024s, as does KiB; KB counts in
 * 1000s. */
bool parse_bytes(const char *text, int64_t *bytes);

struct amount_text {
    char text[32];
};

/* As "512 B" or "1.5 GiB". */
struct amount_text format_bytes(int64_t bytes);
/* In the largest unit that is exact, as "30d" or "90m". "forever" for INT64_MAX. */
struct amount_text format_span(int64_t span_ms);
