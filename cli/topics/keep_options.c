#include "cli/topics/keep_options.h"

#include <inttypes.h>

#include "cli/shared/amounts.h"
#include "cli/shared/times.h"
#include "node/broker/state/keep_rule.h"

#define HOUR_MS 3600000

bool add_keep_time(const char *text, struct buffer *changes, struct error *err)
{
    int64_t span_ms = 0;
    if (!text)
        return true;
    buffer_add(changes, BYTES("-" KEEP_HOURS_ATTRIBUTE ",-" KEEP_MS_ATTRIBUTE
                              ",-" KEEP_ENFORCED_ATTRIBUTE ","));
    if (strcmp(text, "default") == 0)
        return true;
    if (strcmp(text, "forever") == 0)
        buffer_printf(changes, "+" KEEP_HOURS_ATTRIBUTE "=%" PRId64 ",", INT64_MAX);
    else if (!parse_span(text, &span_ms) || span_ms == 0)
        return error_set(
            err, "--keep takes a time such as 90m, 12h or 30d, 'forever' or 'default', not '%s'",
            text);
    else if (span_ms % HOUR_MS == 0)
        buffer_printf(changes, "+" KEEP_HOURS_ATTRIBUTE "=%" PRId64 ",", span_ms / HOUR_MS);
    else
        buffer_printf(changes, "+" KEEP_MS_ATTRIBUTE "=%" PRId64 ",", span_ms);
    return true;
}

bool add_keep_bytes(const char *text, struct buffer *changes, struct error *err)
{
    int64_t bytes = 0;
    if (!text)
        return true;
    if (strcmp(text, "all") == 0)
        buffer_add(changes, BYTES("-" KEEP_BYTES_ATTRIBUTE ","));
    else if (parse_bytes(text, &bytes) && bytes > 0)
        buffer_printf(changes, "+" KEEP_BYTES_ATTRIBUTE "=%" PRId64 ",", bytes);
    else
        return error_set(err, "--keep-bytes takes a size such as 500M or 20G, or 'all', not '%s'",
                         text);
    return true;
}
