/* cli/live/clocks.h: comparing the clocks by which replica groups deliver timers. */
#pragma once

#include "admin/client/asker.h"

/* A smaller difference is not worth a word. */
#define CLOCK_DIFFERENCE_MS 5000

/* The master's time less our steady clock lies between the two, however slow the answer was. */
struct group_clock {
    bool is_known; /* Apache's brokers and our earlier releases do not tell it. */
    int64_t least_ms;
    int64_t most_ms;
    bool has_timers;
};

bool read_group_clock(struct asker asker, const struct listed_group *group, struct group_clock *out,
                      struct error *err);
/* How far the first is certainly ahead, or behind if negative. 0 up to CLOCK_DIFFERENCE_MS. */
int64_t group_clock_lead_ms(struct group_clock first, struct group_clock second);
/* "7 s ahead of that of broker-a", which the caller frees. */
char *describe_clock_lead(int64_t lead_ms, const char *other_group);
