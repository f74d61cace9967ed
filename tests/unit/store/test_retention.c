#include "tests/unit/store/rig.h"

#include <inttypes.h>

#include "common/memory.h"
#include "store/retention/policy.h"

#define HOUR_MS INT64_C(3600000)
#define GIB (UINT64_C(1) << 30)

/* "idle" fills part of the first segment, and each later one holds 30 of "orders". */
static void fill_five_segments(struct rig *rig)
{
    rig_set(rig, "cleanResourceInterval", "2");
    rig_set(rig, "diskMaxUsedSpaceRatio", "0");
    rig_open(rig);
    rig_append(rig, "idle", 0, 30);
    for (int i = 0; i < 4; i++)
        rig_append(rig, "orders", i * 30, 30);
    rig_settle(rig);
}

static void run_a_while(struct rig *rig)
{
    for (int64_t until_ms = steady_ms() + 100; steady_ms() < until_ms;)
        loop_run_once(rig->loop, 5);
}

static void expire_all_but_the_last(struct rig *rig)
{
    rig_set(rig, "fileReservedTime", "0");
    RUN_UNTIL(rig, store_ends(rig->store).first == 4 * RIG_SEGMENT_BYTES &&
                       rig_count_files(rig, "commitlog") == 3);
    RUN_UNTIL(rig, queue_min_offset(store_find_queue(rig->store, BYTES("orders"), 0)) == 90);
}

static void expired_segments_go_while_state_and_idle_offsets_stay(void **state)
{
    struct rig *rig = *state;
    fill_five_segments(rig);
    run_a_while(rig);
    assert_int_equal(store_ends(rig->store).first, 0);
    expire_all_but_the_last(rig);
    assert_int_equal(store_stats(rig->store).segments_deleted_early, 0);
    assert_int_equal(rig_truncate(rig, 4 * RIG_SEGMENT_BYTES, false).err.system_code,
                     CAUSE_CUT_TOO_DEEP);

    rig_kill(rig);
    rig_remove(rig, "consumequeue");
    rig_open(rig);
    assert_int_equal(rig->tally.messages, 150);
    rig_expect_queue(rig, "orders", 90, 120);
    rig_expect_queue(rig, "idle", 30, 30);
    rig_send(rig, "idle", 30, 1);
}

static void the_only_usable_checkpoint_has_a_twin(void **state)
{
    struct rig *rig = *state;
    fill_five_segments(rig);
    expire_all_but_the_last(rig);
    char *name = text_format("checkpoints/%020" PRIu64, store_ends(rig->store).applied);
    rig_close(rig);
    rig_write_file(rig, name, 20, BYTES("damage"));
    free(name);
    rig_open(rig);
    assert_false(store_recovery(rig->store).lost_state);
    assert_int_equal(rig->tally.messages, 150);
    rig_close(rig);

    rig_remove(rig, "checkpoints");
    rig_open(rig);
    assert_true(store_recovery(rig->store).lost_state);
    rig_expect_queue(rig, "orders", 90, 120);
    rig_expect_queue(rig, "idle", 30, 30);
}

static void what_a_part_needs_or_is_unconfirmed_stays(void **state)
{
    struct rig *rig = *state;
    rig->confirms = false;
    fill_five_segments(rig);
    rig_set(rig, "fileReservedTime", "0");
    run_a_while(rig);
    assert_int_equal(store_ends(rig->store).first, 0);

    rig->tally.oldest_needed = 3 * RIG_SEGMENT_BYTES - 1;
    store_confirm(rig->store, store_ends(rig->store).durable, COMMIT_CONFIRMED);
    RUN_UNTIL(rig, store_ends(rig->store).first == 2 * RIG_SEGMENT_BYTES);
    run_a_while(rig);
    assert_int_equal(store_ends(rig->store).first, 2 * RIG_SEGMENT_BYTES);
}

static void a_reader_keeps_its_bytes_past_deletion(void **state)
{
    struct rig *rig = *state;
    fill_five_segments(rig);
    struct log_range range;
    struct read_miss miss;
    struct error err;
    struct record record;
    assert_int_equal(store_read_range(rig->store, 0, SIZE_MAX, &range, &miss), READ_OK);
    expire_all_but_the_last(rig);
    assert_true(record_verify(range.slice.bytes, 0, &record, &err));
    slice_release(&range.slice);
    assert_int_equal(store_read_range(rig->store, 0, SIZE_MAX, &range, &miss), READ_GONE);
}

/* A restart or a failover forgets that the clock has jumped. */
static void a_segment_does_not_expire_by_a_clock_that_was_behind_when_it_filled(void **state)
{
    struct rig *rig = *state;
    int64_t right = machine_ms() - uptime_ms();
    rig_set(rig, "cleanResourceInterval", "2");
    rig_set(rig, "diskMaxUsedSpaceRatio", "0");
    rig_open(rig);
    rig_append(rig, "orders", 0, 30);
    wall_clock_steer(right - 9000 * HOUR_MS);
    store_set_time_back(rig->store, wall_ms());
    rig_append(rig, "orders", 30, 30);
    rig_settle(rig);
    rig_close(rig);
    wall_clock_steer(right);
    rig_open(rig);
    run_a_while(rig);
    rig_expect_queue(rig, "orders", 0, 60);

    rig_append(rig, "orders", 60, 30);
    rig_settle(rig);
    run_a_while(rig);
    rig_expect_queue(rig, "orders", 0, 90);
    rig_set(rig, "fileReservedTime", "0");
    RUN_UNTIL(rig, store_ends(rig->store).first == 2 * RIG_SEGMENT_BYTES);
}

static void the_disk_decides_when_to_hurry_and_when_to_refuse(void **state)
{
    struct rig *rig = *state;
    const struct store_settings *settings = &rig->values;
    assert_false(deleting_falls_behind(settings, (struct disk_space){100 * GIB, 13 * GIB}));
    assert_true(deleting_falls_behind(settings, (struct disk_space){100 * GIB, 12 * GIB}));
    assert_false(disk_is_full(settings, (struct disk_space){100 * GIB, GIB}));
    assert_true(disk_is_full(settings, (struct disk_space){100 * GIB, GIB / 100}));
    assert_false(disk_is_full(settings, (struct disk_space){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(expired_segments_go_while_state_and_idle_offsets_stay),
        RIG_TEST(the_only_usable_checkpoint_has_a_twin),
        RIG_TEST(what_a_part_needs_or_is_unconfirmed_stays),
        RIG_TEST(a_reader_keeps_its_bytes_past_deletion),
        RIG_TEST(a_segment_does_not_expire_by_a_clock_that_was_behind_when_it_filled),
        RIG_TEST(the_disk_decides_when_to_hurry_and_when_to_refuse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
