#include "cli/live/clocks.h"

#include "cli/live/readings.h"
#include "common/clock.h"
#include "common/memory.h"

static int64_t whole_figure(const struct table *figures, const char *key)
{
    const char *text = table_get(figures, bytes_of(key));
    int64_t value = 0;
    return text && bytes_to_int(bytes_of(text), &value) ? value : 0;
}

bool read_group_clock(struct asker asker, const struct listed_group *group, struct group_clock *out,
                      struct error *err)
{
    const char *master = listed_master(group);
    if (!master)
        return error_set(err, "%s has no master", group->broker_name);
    struct table figures = {0};
    int64_t asked_ms = steady_ms();
    bool ok = read_figures(asker, master, REQ_GET_BROKER_RUNTIME_INFO, &figures, err);
    int64_t time_ms = whole_figure(&figures, "clockTimestamp");
    *out = (struct group_clock){time_ms > 0, time_ms - steady_ms(), time_ms - asked_ms,
                                whole_figure(&figures, "timerCongestNum") > 0};
    table_clear(&figures, free);
    return ok;
}

int64_t group_clock_lead_ms(struct group_clock first, struct group_clock second)
{
    if (!first.is_known || !second.is_known)
        return 0;
    if (first.least_ms - second.most_ms > CLOCK_DIFFERENCE_MS)
        return first.least_ms - second.most_ms;
    if (second.least_ms - first.most_ms > CLOCK_DIFFERENCE_MS)
        return first.most_ms - second.least_ms;
    return 0;
}

char *describe_clock_lead(int64_t lead_ms, const char *other_group)
{
    return text_format("%lld s %s that of %s", (llabs(lead_ms) + 500) / 1000,
                       lead_ms > 0 ? "ahead of" : "behind", other_group);
}
