#include "cli/shared/progress_bar.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "common/clock.h"

#define QUIET_MS 1000
#define TERMINAL_PERIOD_MS 100
#define FILE_PERIOD_MS 10000

void progress_bar_show(struct progress_bar *bar, int64_t done, int64_t total)
{
    int64_t now_ms = steady_ms();
    if (!bar->due_ms)
        bar->due_ms = now_ms + QUIET_MS;
    if (now_ms < bar->due_ms)
        return;
    bar->on_screen = isatty(STDERR_FILENO);
    bar->due_ms = now_ms + (bar->on_screen ? TERMINAL_PERIOD_MS : FILE_PERIOD_MS);
    fprintf(stderr, "%s%" PRId64 " of %" PRId64 " %s%s", bar->on_screen ? "\r" : "", done, total,
            bar->what, bar->on_screen ? "\033[K" : "\n");
}

void progress_bar_clear(struct progress_bar *bar)
{
    if (bar->on_screen)
        fputs("\r\033[K", stderr);
    bar->on_screen = false;
}
