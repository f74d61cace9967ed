/* cli/shared/progress_bar.h: shows on stderr how far long work has come. Quick work shows nothing.
 * A terminal gets one line that changes, and a file a new line now and then. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress_bar {
    const char *what; /* Such as "topics". Set it, and leave the rest zero. */
    int64_t due_ms;
    bool on_screen;
};

void progress_bar_show(struct progress_bar *bar, int64_t done, int64_t total);
/* Call before printing anything else. */
void progress_bar_clear(struct progress_bar *bar);
