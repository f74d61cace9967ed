#include "cli/shared/meter.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "common/clock.h"

#define QUIET_MS 1000
#define TERMINAL_PERIOD_MS 100
#define FILE_PERIOD_MS 10000

void meter_show(struct meter *meter, int64_t done, int64_t total)
{
    int64_t now_ms = steady_ms();
    if (!meter->due_ms)
        meter->due_ms = now_ms + QUIET_MS;
    if (now_ms < meter->due_ms)
        return;
    meter->on_screen = isatty(STDERR_FILENO);
    meter->due_ms = now_ms + (meter->on_screen ? TERMINAL_PERIOD_MS : FILE_PERIOD_MS);
    fprintf(stderr, "%s%" PRId64 " of %" PRId64 " %s%s", meter->on_screen ? "\r" : "", done, total,
            meter->what, meter->on_screen ? "\033[K" : "\n");
}

void meter_clear(struct meter *meter)
{
    if (meter->on_screen)
        fputs("\r\033[K", stderr);
    meter->on_screen = false;
}
