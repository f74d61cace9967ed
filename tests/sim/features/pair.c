#include "tests/sim/features/pair.h"

#include "tests/sim/features/disk.h"
#include "tests/sim/features/time.h"
#include "tests/unit/store/rig.h"

#define RECORD_BYTES 128
#define PATIENCE_NS 30000000000

#define AWAIT(pair, condition)                                                                     \
    for (int64_t until_ns = steady_ns() + PATIENCE_NS; !(condition); run_a_pass(pair))             \
        if (steady_ns() > until_ns)                                                                \
    fail_msg("seed %d: timed out waiting for %s", (int)(pair)->seed, #condition)

static void run_a_pass(struct pair *pair)
{
    loop_run_once(pair->loop, time_run_next(steady_ms()) ? 0 : 1);
}

static struct store_ends ends_of(const struct sim_host *host)
{
    return store_ends(host->journal.store);
}

static bool is_idle(const struct sim_host *host)
{
    return ends_of(host).written == ends_of(host).appended && !disk_is_reading();
}

int pair_draw(struct pair *pair, int limit)
{
    pair->random = pair->random * 6364136223846793005u + 1442695040888963407u;
    return (int)((pair->random >> 33) % (uint64_t)limit);
}

void pair_settle(struct pair *pair)
{
    uint64_t before = 0;
    do {
        before = ends_of(pair->master).appended;
        loop_run_once(pair->loop, 0);
        AWAIT(pair, is_idle(pair->master) && is_idle(pair->slave));
    } while (before != ends_of(pair->master).appended);
}

void pair_await(struct pair *pair, const bool *flag)
{
    AWAIT(pair, *flag);
}

void pair_pass_time(struct pair *pair, int64_t ms)
{
    for (int64_t until_ms = steady_ms() + ms; time_run_next(until_ms);) {
        loop_run_once(pair->loop, 0);
        AWAIT(pair, is_idle(pair->master));
    }
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

static void copy_up_to(struct pair *pair, uint64_t end)
{
    struct store *from = pair->master->journal.store;
    struct store *to = pair->slave->journal.store;
    for (uint64_t at = 0; (at = store_received_end(to)) < end;) {
        struct log_range range;
        struct error err;
        struct read_miss miss;
        enum read_status status = store_read_range(from, at, end - at, &range, &miss);
        if (status == READ_COLD) {
            bool warm = false;
            store_load(from, &miss, set_flag, &warm);
            AWAIT(pair, warm);
            continue;
        }
        if (status != READ_OK)
            fail_msg("%s", miss.why.text);
        if (!store_append_raw(to, range.slice.bytes, &err))
            fail_msg("%s", err.text);
        slice_release(&range.slice);
    }
    AWAIT(pair, is_idle(pair->slave));
}

static void confirm(struct pair *pair, struct sim_host *host)
{
    uint64_t end = ends_of(pair->slave).written;
    store_confirm(host->journal.store, end, COMMIT_CONFIRMED);
    AWAIT(pair, ends_of(host).applied >= end);
}

void pair_replicate(struct pair *pair, bool all)
{
    pair_settle(pair);
    uint64_t end = ends_of(pair->master).written;
    uint64_t lacking = end - store_received_end(pair->slave->journal.store);
    bool in_part = !all && pair_draw(pair, 2);
    copy_up_to(pair, in_part ? end - lacking * (uint64_t)pair_draw(pair, 100) / 100 : end);
    if (all || pair_draw(pair, 4))
        confirm(pair, pair->master);
    if (all || pair_draw(pair, 2))
        confirm(pair, pair->slave);
    pair_settle(pair);
}

bool pair_replicate_a_little(struct pair *pair)
{
    uint64_t from = store_received_end(pair->slave->journal.store);
    uint64_t end = ends_of(pair->master).written;
    copy_up_to(pair, MIN_OF(end, from + RECORD_BYTES));
    confirm(pair, pair->master);
    confirm(pair, pair->slave);
    return from < end;
}

void pair_tell_slave(struct pair *pair)
{
    pair->slave->replica.fresh_end = ends_of(pair->master).applied;
}

static void lead(struct pair *pair)
{
    store_drop_partial(pair->master->journal.store);
    store_drop_partial(pair->slave->journal.store);
    uint64_t end = ends_of(pair->master).written;
    if (ends_of(pair->slave).appended > end) {
        struct completion cut = {0};
        store_truncate(pair->slave->journal.store, end, false, completion_end, &cut);
        AWAIT(pair, cut.ended);
        if (!cut.ok)
            fail_msg("%s", cut.err.text);
        pair->cut_tails++;
    }
    copy_up_to(pair, end);
    confirm(pair, pair->master);
    pair->master->replica.fresh_end = 0;
    pair_tell_slave(pair);
    sim_host_set_role(pair->master, true, ++pair->term);
}

void pair_fail_over(struct pair *pair)
{
    struct sim_host *old = pair->master;
    if (pair_draw(pair, 2))
        sim_host_crash(old);
    else
        sim_host_set_role(old, false, pair->term);
    pair_settle(pair);
    if (pair_draw(pair, 4)) {
        pair->master = pair->slave;
        pair->slave = old;
    }
    pair_pass_time(pair, pair_draw(pair, 1500));
    lead(pair);
}

void pair_confirm_alone(struct pair *pair)
{
    pair_settle(pair);
    uint64_t end = ends_of(pair->master).written;
    store_confirm(pair->master->journal.store, end, COMMIT_CONFIRMED);
    AWAIT(pair, ends_of(pair->master).applied >= end);
}

static void lead_from_behind(struct pair *pair, bool follows_recovery)
{
    struct sim_host *old = pair->master;
    sim_host_set_role(old, false, pair->term);
    pair_settle(pair);
    pair->master = pair->slave;
    pair->slave = old;
    struct replica *replica = &pair->master->replica;
    replica->may_lack_records = !follows_recovery;
    replica->recovered_at = follows_recovery ? ends_of(pair->master).written : 0;
    lead(pair);
    replica->may_lack_records = false;
    replica->recovered_at = 0;
    pair_replicate(pair, true);
}

void pair_promote_behind(struct pair *pair)
{
    lead_from_behind(pair, false);
}

void pair_recover_and_fail_over(struct pair *pair)
{
    lead_from_behind(pair, true);
}

void pair_create(struct pair *pair, uint64_t seed)
{
    time_reset();
    *pair = (struct pair){.loop = loop_new(), .seed = seed, .random = seed * 0x9E3779B97F4A7C15u};
    pair->master = &pair->hosts[0];
    pair->slave = &pair->hosts[1];
    sim_host_create(pair->master, pair->loop);
    sim_host_create(pair->slave, pair->loop);
    lead(pair);
    struct error err;
    assert_int_equal(store_raise_format(pair->master->journal.store, &err), APPEND_OK);
    pair_replicate(pair, true);
}

void pair_destroy(struct pair *pair)
{
    sim_host_destroy(pair->master);
    sim_host_destroy(pair->slave);
    loop_free(pair->loop);
}
