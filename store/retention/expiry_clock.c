#include "store/retention/expiry_clock.h"

#include "common/clock.h"
#include "common/memory.h"
#include "store/retention/jumps.h"
#include "store/retention/retention.h"
#include "store/trim.h"

struct expiry_clock {
    struct clock_jumps since_start;
    struct clock_jumps over_starts; /* Each time spent stopped is a jump here. */
    bool has_started;
};

static void save(void *module, struct buffer *out)
{
    const struct expiry_clock *clock = module;
    clock_jumps_save(&clock->over_starts, steady_ms(), out);
}

/* A cut or a reseed changes the log, and not what this machine's clock has done. */
static bool load(void *module, struct bytes saved, struct error *err)
{
    (void)err;
    struct expiry_clock *clock = module;
    if (!clock->has_started)
        clock_jumps_load(&clock->over_starts, saved, steady_ms());
    return true;
}

static const struct store_part part = {.name = "clock", .save = save, .load = load};

void expiry_clock_attach(struct store *store)
{
    store->expiry_clock = NEW(struct expiry_clock);
    store_add_part(store, &part, store->expiry_clock);
}

void expiry_clock_free(struct store *store)
{
    free(store->expiry_clock);
}

void expiry_clock_start(struct store *store)
{
    struct expiry_clock *clock = store->expiry_clock;
    clock->has_started = true;
    if (clock->over_starts.count == 0 && store->last_appended_ms > 0)
        clock_jumps_note(&clock->over_starts, store->last_appended_ms, steady_ms());
    expiry_clock_watch(store);
}

void expiry_clock_watch(struct store *store)
{
    int64_t wall_now_ms = wall_ms(), steady_now_ms = steady_ms();
    clock_jumps_note(&store->expiry_clock->since_start, wall_now_ms, steady_now_ms);
    clock_jumps_note(&store->expiry_clock->over_starts, wall_now_ms, steady_now_ms);
}

int64_t store_time_reached_ms(const struct store *store, int64_t proven_ms)
{
    return MIN_OF(store->last_appended_ms,
                  clock_jumps_safe_now(&store->expiry_clock->over_starts, steady_ms(), proven_ms));
}

/* A node with no replica cannot tell time spent stopped from a clock that was set ahead. */
int64_t expiry_clock_before_ms(struct store *store, enum clock_trust trust, int64_t keep_ms)
{
    const struct expiry_clock *clock = store->expiry_clock;
    bool is_alone = trust == CLOCK_ALONE;
    expiry_clock_watch(store);
    int64_t now_ms = clock_jumps_safe_now(is_alone ? &clock->over_starts : &clock->since_start,
                                          steady_ms(), keep_ms);
    return MAX_OF(now_ms, 0) - keep_ms;
}

bool store_expiry_time(struct store *store, int64_t keep_ms, int64_t *before_ms)
{
    struct group_view group = retention_view_group(store);
    *before_ms = expiry_clock_before_ms(store, group.clock, keep_ms);
    return group.role == RETENTION_DECIDES && may_go_by_clock(&group, keep_ms);
}
