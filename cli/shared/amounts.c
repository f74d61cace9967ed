#include "cli/shared/amounts.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/bytes.h"

static const char prefixes[] = "KMGT";

bool parse_bytes(const char *text, int64_t *bytes)
{
    struct bytes digits = {(const uint8_t *)text, strspn(text, "0123456789")};
    struct bytes unit = bytes_trim(bytes_of(text + digits.size));
    if (!bytes_to_int(digits, bytes))
        return false;
    if (unit.size == 0 || bytes_equal_ignoring_case(unit, BYTES("B")))
        return true;
    const char *prefix = strchr(prefixes, toupper(unit.data[0]));
    struct bytes rest = bytes_after(unit, 1);
    bool is_decimal = bytes_equal_ignoring_case(rest, BYTES("B"));
    if (!prefix || !(rest.size == 0 || is_decimal || bytes_equal_ignoring_case(rest, BYTES("i")) ||
                     bytes_equal_ignoring_case(rest, BYTES("iB"))))
        return false;
    for (const char *at = prefixes; at <= prefix; at++)
        if (__builtin_mul_overflow(*bytes, is_decimal ? 1000 : 1024, bytes))
            return false;
    return true;
}

struct amount_text format_bytes(int64_t bytes)
{
    struct amount_text out;
    double scaled = (double)bytes / 1024;
    const char *prefix = prefixes;
    for (; scaled >= 1024 && prefix[1]; prefix++)
        scaled /= 1024;
    if (bytes < 1024)
        snprintf(out.text, sizeof out.text, "%" PRId64 " B", bytes);
    else
        snprintf(out.text, sizeof out.text, "%.1f %ciB", scaled, *prefix);
    return out;
}

struct amount_text format_span(int64_t span_ms)
{
    static const struct {
        const char *name;
        int64_t ms;
    } units[] = {{"d", 86400000}, {"h", 3600000}, {"m", 60000}, {"s", 1000}, {"ms", 1}};
    struct amount_text out = {"forever"};
    size_t unit = span_ms == 0;
    while (span_ms % units[unit].ms != 0)
        unit++;
    if (span_ms != INT64_MAX)
        snprintf(out.text, sizeof out.text, "%" PRId64 "%s", span_ms / units[unit].ms,
                 units[unit].name);
    return out;
}
