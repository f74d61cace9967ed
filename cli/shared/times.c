#include "cli/shared/times.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "common/bytes.h"
#include "common/clock.h"

/* A smaller number is more likely Unix seconds, or a span without its unit. */
#define LEAST_UNIX_MS 100000000000

static const struct {
    uint8_t letter;
    int64_t ms;
} units[] = {{'d', 86400000}, {'h', 3600000}, {'m', 60000}, {'s', 1000}};

bool parse_span(const char *written, int64_t *span_ms)
{
    struct bytes text = bytes_of(written);
    int64_t count;
    if (text.size < 2 || !bytes_to_int((struct bytes){text.data, text.size - 1}, &count) ||
        count < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (text.data[text.size - 1] != units[i].letter)
            continue;
        *span_ms = MIN_OF(count, INT64_MAX / units[i].ms) * units[i].ms;
        return true;
    }
    return false;
}

static const char *parse_clock(const char *at, struct tm *parts, int *ms)
{
    at = strptime(at, "%H:%M", parts);
    if (at && *at == ':')
        at = strptime(at + 1, "%S", parts);
    if (at && *at == '.')
        for (int worth = 100; isdigit((unsigned char)*++at); worth /= 10)
            *ms += (*at - '0') * worth;
    return at;
}

static bool parse_date(const char *text, int64_t *time_ms)
{
    struct tm parts = {.tm_isdst = -1}, zone = {0};
    int ms = 0;
    const char *at = strptime(text, "%Y-%m-%d", &parts);
    if (at && (*at == ' ' || *at == 'T'))
        at = parse_clock(at + 1, &parts, &ms);
    bool has_zone = at && *at;
    if (has_zone)
        at = strptime(at, "%z", &zone);
    if (!at || *at)
        return false;
    int day = parts.tm_mday;
    time_t seconds = has_zone ? timegm(&parts) - zone.tm_gmtoff : mktime(&parts);
    *time_ms = (int64_t)seconds * 1000 + ms;
    /* Both calls turn 30 February into a day of March. */
    return seconds >= 0 && parts.tm_mday == day;
}

bool parse_time(const char *text, int64_t now_ms, int64_t *time_ms, struct error *err)
{
    int64_t span_ms = 0;
    if (strcmp(text, "now") == 0 || parse_span(text, &span_ms)) {
        *time_ms = MAX_OF(now_ms - span_ms, 0);
        return true;
    }
    return (bytes_to_int(bytes_of(text), time_ms) && *time_ms >= LEAST_UNIX_MS) ||
           parse_date(text, time_ms) || error_set(err, "'%s' is no time; write " TIME_FORMS, text);
}

bool parse_time_range(const char *since, const char *until, int64_t *since_ms, int64_t *until_ms,
                      struct error *err)
{
    int64_t now_ms = wall_ms();
    if ((since && !parse_time(since, now_ms, since_ms, err)) ||
        (until && !parse_time(until, now_ms, until_ms, err)))
        return false;
    return *since_ms <= *until_ms || error_set(err, "--since is after --until");
}

struct time_text format_time(int64_t time_ms)
{
    struct time_text out = {"-"};
    struct tm parts;
    time_t seconds = time_ms / 1000;
    if (time_ms <= 0 || !localtime_r(&seconds, &parts))
        return out;
    size_t size = strftime(out.text, sizeof out.text, "%Y-%m-%d %H:%M:%S", &parts);
    snprintf(out.text + size, sizeof out.text - size, ".%03d", (int)(time_ms % 1000));
    return out;
}

struct time_text format_age(int64_t time_ms)
{
    struct time_text out = {"-"};
    if (time_ms <= 0)
        return out;
    int64_t age_ms = MAX_OF(wall_ms() - time_ms, 0);
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && age_ms < 2 * units[unit].ms)
        unit++;
    snprintf(out.text, sizeof out.text, "%" PRId64 "%c", age_ms / units[unit].ms,
             units[unit].letter);
    return out;
}
