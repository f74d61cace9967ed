/* Overlapping syncs: the rule on imagined disks, and the writer on one whose syncs the test ends.
 */
#include <errno.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/log/syncs.h"
#include "tests/unit/store/rig.h"

#define MS INT64_C(1000000)
#define STEP_NS 50000

struct imagined {
    int64_t sync_ns;
    bool takes_turns;
    bool is_only_busy; /* Every eighth sync is quick. */
    struct syncs syncs;
    int64_t now_ns;
    int64_t ends_ns[SYNC_SLOTS]; /* 0 for an idle slot. */
    int64_t free_ns;
    uint64_t synced;
};

/* Returns the share of the time in which syncs overlapped, with a write at every step. */
static double run_for(struct imagined *disk, int64_t span_ns)
{
    int64_t overlapped_ns = 0;
    disk->syncs.may_overlap = true;
    for (int64_t end_ns = disk->now_ns + span_ns; disk->now_ns < end_ns; disk->now_ns += STEP_NS) {
        int in_flight = 0;
        for (int slot = 0; slot < SYNC_SLOTS; slot++) {
            if (disk->ends_ns[slot] && disk->ends_ns[slot] <= disk->now_ns) {
                syncs_end(&disk->syncs, slot, disk->now_ns, &disk->synced);
                disk->ends_ns[slot] = 0;
            }
            in_flight += disk->ends_ns[slot] != 0;
        }
        overlapped_ns += in_flight > 1 ? STEP_NS : 0;
        if (syncs_next_ns(&disk->syncs) > disk->now_ns)
            continue;
        int64_t start_ns = disk->takes_turns ? MAX_OF(disk->now_ns, disk->free_ns) : disk->now_ns;
        disk->free_ns =
            start_ns + (disk->is_only_busy && disk->syncs.begun % 8 == 0 ? MS / 2 : disk->sync_ns);
        disk->ends_ns[syncs_begin(&disk->syncs, (uint64_t)disk->now_ns, disk->now_ns)] =
            disk->free_ns;
    }
    return (double)overlapped_ns / (double)span_ns;
}

static void syncs_overlap_only_where_and_while_it_pays(void **state)
{
    (void)state;
    struct imagined disk = {.sync_ns = MS / 5};
    assert_true(run_for(&disk, 1000 * MS) == 0);
    disk.sync_ns = 2 * MS;
    disk.is_only_busy = true;
    assert_true(run_for(&disk, 1000 * MS) == 0);
    disk.is_only_busy = false;
    assert_true(run_for(&disk, 10000 * MS) > 0.9);
    disk.takes_turns = true;
    assert_true(run_for(&disk, 60000 * MS) < 0.02);
    disk.takes_turns = false;
    assert_true(run_for(&disk, 60000 * MS) > 0.8);
    disk.sync_ns = MS / 5;
    run_for(&disk, 100 * MS);
    assert_true(run_for(&disk, 1000 * MS) == 0);
}

/* The writer's syncs come here. Each waits at a gate until the test opens it, then takes the error
 * that its open file description has not reported yet, as in Linux, and waits at a second gate. The
 * description's file position, which the store never uses, stands for that error. */
#define MAX_HELD 8
static struct {
    atomic_bool holds;
    atomic_int arrived;
    atomic_int passed[MAX_HELD];
    atomic_int opened[MAX_HELD];
    atomic_int file;
} gates;

static bool is_segment(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 1 << 20;
}

static void pass(int sync, int gate)
{
    while (gates.holds && gates.opened[sync] < gate)
        usleep(100);
    gates.passed[sync] = gate;
}

int fdatasync(int fd)
{
    if (!is_segment(fd))
        return 0;
    if (!gates.holds)
        return usleep(20000);
    gates.file = fd;
    int sync = gates.arrived++;
    INVARIANT(sync < MAX_HELD);
    pass(sync, 1);
    bool fails = lseek(fd, 0, SEEK_CUR) == 1;
    lseek(fd, 0, SEEK_SET);
    pass(sync, 2);
    pass(sync, 3);
    errno = EIO;
    return fails ? -1 : 0;
}

static void fail_write_back(void)
{
    struct stat segment, other;
    assert_int_equal(fstat(gates.file, &segment), 0);
    for (int fd = 0; fd < 1024; fd++)
        if (fstat(fd, &other) == 0 && other.st_ino == segment.st_ino &&
            other.st_dev == segment.st_dev)
            lseek(fd, 1, SEEK_SET);
}

static void open_gate(struct rig *rig, int sync, int gate)
{
    gates.opened[sync] = gate;
    RUN_UNTIL(rig, gates.passed[sync] == gate);
}

static uint64_t ended_syncs(const struct rig *rig)
{
    struct durations times = store_sync_times(rig->store);
    uint64_t count = 0;
    for (size_t i = 0; i < COUNT_OF(times.counts); i++)
        count += times.counts[i];
    return count;
}

static void await_syncs(struct rig *rig, uint64_t count)
{
    RUN_UNTIL(rig, ended_syncs(rig) >= count);
    loop_run_once(rig->loop, 2);
}

/* Leaves two syncs held, each of one message. Returns the synced end before them. */
static uint64_t hold_two_syncs(struct rig *rig)
{
    memset(&gates, 0, sizeof gates);
    rig_set(rig, "mappedFileSizeCommitLog", "1048576");
    rig_open(rig);
    RUN_UNTIL(rig, rig_count_files(rig, "commitlog") == 3);
    for (int number = 0; number < SYNCS_A_ROUND; number++)
        rig_send(rig, "orders", number, 1);
    uint64_t synced = store_ends(rig->store).synced;
    gates.holds = true;
    for (int sync = 0; sync < 2; sync++) {
        rig_append(rig, "orders", SYNCS_A_ROUND + sync, 1);
        RUN_UNTIL(rig, gates.arrived == sync + 1);
    }
    return synced;
}

static void a_sync_counts_only_after_those_before_it(void **state)
{
    struct rig *rig = *state;
    uint64_t synced = hold_two_syncs(rig);
    open_gate(rig, 1, 3);
    await_syncs(rig, SYNCS_A_ROUND + 1);
    assert_int_equal(store_ends(rig->store).synced, synced);
    gates.holds = false;
    rig_settle(rig);
    rig_expect_queue(rig, "orders", 0, SYNCS_A_ROUND + 2);
}

static void expect_failure(struct rig *rig, uint64_t synced)
{
    struct error err;
    RUN_UNTIL(rig, rig->events[STORE_FAILED] > 0 || store_ends(rig->store).synced > synced);
    gates.holds = false;
    await_syncs(rig, SYNCS_A_ROUND + 2);
    assert_int_equal(store_ends(rig->store).synced, synced);
    assert_false(store_close(rig->store, &err));
    rig->store = NULL;
    assert_mentions(err.text, "cannot sync");
}

static void a_later_sync_cannot_take_the_error_of_an_earlier_one(void **state)
{
    struct rig *rig = *state;
    uint64_t synced = hold_two_syncs(rig);
    fail_write_back();
    open_gate(rig, 1, 2);
    open_gate(rig, 0, 3);
    expect_failure(rig, synced);
}

static void a_sync_that_succeeded_is_void_once_an_earlier_one_fails(void **state)
{
    struct rig *rig = *state;
    uint64_t synced = hold_two_syncs(rig);
    open_gate(rig, 1, 3);
    await_syncs(rig, SYNCS_A_ROUND + 1);
    fail_write_back();
    open_gate(rig, 0, 3);
    expect_failure(rig, synced);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(syncs_overlap_only_where_and_while_it_pays),
        RIG_TEST(a_sync_counts_only_after_those_before_it),
        RIG_TEST(a_later_sync_cannot_take_the_error_of_an_earlier_one),
        RIG_TEST(a_sync_that_succeeded_is_void_once_an_earlier_one_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
