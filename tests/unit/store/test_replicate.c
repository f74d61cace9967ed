#include "tests/unit/store/rig.h"

static struct rig *open_slave(struct rig *master)
{
    struct rig *slave = rig_new(master->loop);
    rig_open(slave);
    return slave;
}

static void expect_same_log(struct rig *master, struct rig *slave)
{
    struct store_ends ends = store_ends(slave->store);
    struct buffer ours = {0};
    struct buffer theirs = {0};
    assert_int_equal(ends.written, store_ends(master->store).written);
    rig_read_log(master, ends.first, ends.written - ends.first, &ours);
    rig_read_log(slave, ends.first, ends.written - ends.first, &theirs);
    assert_memory_equal(ours.data, theirs.data, ours.size);
    buffer_free(&ours);
    buffer_free(&theirs);
}

static void a_stream_cut_anywhere_gives_the_same_log(void **state)
{
    struct rig *master = *state;
    rig_open(master);
    for (int i = 0; i < 200; i += 5) {
        rig_append(master, "orders", i, 4);
        rig_append(master, "orders", i + 4, 1);
    }
    rig_settle(master);
    const size_t pieces[] = {1, 7, 1000, SIZE_MAX};
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        struct rig *slave = open_slave(master);
        rig_copy_log(master, slave, pieces[i]);
        expect_same_log(master, slave);
        rig_send(slave, "orders", 200, 1);
        rig_expect_queue(slave, "orders", 0, 201);
        rig_free(slave);
    }
}

static void a_batch_enters_only_once_it_is_whole_and_good(void **state)
{
    struct rig *master = *state;
    rig_open(master);
    rig_append(master, "orders", 0, 1);
    uint64_t start = rig_append(master, "orders", 1, 3);
    rig_settle(master);
    struct buffer log = {0};
    rig_read_log(master, 0, store_ends(master->store).written, &log);

    struct rig *slave = open_slave(master);
    struct error err;
    assert_true(store_append_raw(slave->store, (struct bytes){log.data, log.size - 1}, &err));
    assert_int_equal(store_ends(slave->store).appended, start);
    assert_int_equal(store_received_end(slave->store), log.size - 1);
    assert_false(store_append_raw(slave->store, BYTES("x"), &err));
    assert_int_equal(store_received_end(slave->store), start);
    assert_false(store_append_raw(slave->store, buffer_bytes(&log), &err));
    assert_mentions(err.text, "belongs at offset 0");
    rig_copy_log(master, slave, SIZE_MAX);
    rig_expect_queue(slave, "orders", 0, 4);
    buffer_free(&log);
    rig_free(slave);
}

static void a_cut_above_the_applied_end_forgets_what_was_observed(void **state)
{
    struct rig *rig = *state;
    rig->applies_tail = false;
    rig_open(rig);
    rig_send(rig, "orders", 0, 10);
    rig->confirms = false;
    rig_send(rig, "rmq_sys_test", 0, 1);
    uint64_t cut = rig_append(rig, "rmq_sys_test", 1, 1);
    rig_send(rig, "orders", 10, 200);
    rig_await_checkpoint(rig);

    assert_true(rig_truncate(rig, cut, false).ok);
    assert_int_equal(rig->tally.observed, 1);
    assert_int_equal(rig_count_files(rig, "quarantine"), 0);
    rig_kill(rig);
    rig->confirms = true;
    rig_open(rig);
    assert_int_equal(store_ends(rig->store).appended, cut);
    rig_send(rig, "orders", 10, 1);
    rig_expect_queue(rig, "orders", 0, 11);
}

static void a_cut_below_the_applied_end_takes_queues_and_parts_back(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    uint64_t starts[30];
    for (int i = 0; i < 30; i++) {
        starts[i] = store_ends(rig->store).appended;
        rig_send(rig, "orders", i * 10, 10);
        rig_await_checkpoint(rig);
    }
    assert_true(rig_count_files(rig, "checkpoints") < 12);
    struct error err;
    assert_int_equal(store_append_topic_drop(rig->store, BYTES("orders"), &err), APPEND_OK);
    rig_settle(rig);

    for (int kept = 28; kept >= 0; kept -= 7) {
        rig->tally.applied_here = 0;
        assert_true(rig_truncate(rig, starts[kept], true).ok);
        assert_int_equal(rig->tally.messages, kept * 10);
        assert_true(rig->tally.applied_here < 100);
        rig_expect_queue(rig, "orders", 0, (uint64_t)kept * 10);
        rig_send(rig, "orders", kept * 10, 1);
        rig_kill(rig);
        rig_open(rig);
        rig_expect_queue(rig, "orders", 0, (uint64_t)kept * 10 + 1);
    }
    assert_int_equal(rig_count_files(rig, "quarantine"), 5);
}

static void a_cut_inside_a_batch_changes_nothing(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    rig_append(rig, "orders", 0, 2);
    rig_settle(rig);
    struct buffer size = {0};
    rig_read_log(rig, 0, 4, &size);
    struct completion cut = rig_truncate(rig, load_be32(size.data), false);
    buffer_free(&size);
    assert_false(cut.ok);
    assert_mentions(cut.err.text, "inside");
    rig_send(rig, "orders", 2, 1);
    rig_expect_queue(rig, "orders", 0, 3);
}

static struct completion reseed(struct rig *master, struct rig *slave, uint64_t first)
{
    struct buffer snapshot = {0};
    struct completion completion = {0};
    struct content *content = store_snapshot(master->store);
    content_append(content, &snapshot);
    content_free(content);
    store_reseed(slave->store, first, &snapshot, true, completion_end, &completion);
    RUN_UNTIL(slave, completion.ended);
    return completion;
}

static void a_reseeded_slave_has_the_state_and_idle_queues_of_the_expired_log(void **state)
{
    struct rig *master = *state;
    rig_open(master);
    rig_send(master, "idle", 0, 30);
    rig_append(master, "orders", 0, 30);
    rig_send(master, "orders", 30, 100);
    struct rig *slave = open_slave(master);
    rig_send(slave, "own", 0, 100);
    assert_true(reseed(master, slave, RIG_SEGMENT_BYTES).ok);
    assert_int_equal(rig_count_files(slave, "quarantine"), 1);

    rig_close(slave);
    rig_open(slave);
    assert_int_equal(store_ends(slave->store).appended, RIG_SEGMENT_BYTES);
    rig_send(master, "orders", 130, 5);
    rig_copy_log(master, slave, 5000);
    for (int start = 0; start < 2; start++) {
        expect_same_log(master, slave);
        assert_int_equal(slave->tally.messages, 165);
        assert_int_equal(slave->tally.applied_here, 5);
        rig_expect_queue(slave, "idle", 30, 30);
        rig_expect_queue(slave, "orders", 0, 135);
        rig_expect_queue(slave, "own", 0, 0);
        rig_kill(slave);
        rig_open(slave);
    }
    struct completion cut = rig_truncate(slave, 2 * RIG_SEGMENT_BYTES, false);
    assert_int_equal(cut.err.system_code, CAUSE_CUT_TOO_DEEP);
    rig_expect_queue(slave, "orders", 0, 135);
    rig_free(slave);
}

static void a_snapshot_that_cannot_be_used_changes_nothing(void **state)
{
    struct rig *master = *state;
    rig_open(master);
    rig_send(master, "orders", 0, 100);
    struct rig *slave = open_slave(master);
    rig_send(slave, "own", 0, 10);
    assert_mentions(reseed(master, slave, 100).err.text, "cannot start at offset 100");
    master->tally.refuses_state = true;
    assert_mentions(reseed(master, slave, 0).err.text, "refused on purpose");
    rig_send(slave, "own", 10, 1);
    assert_int_equal(slave->tally.messages, 11);
    rig_expect_queue(slave, "own", 0, 11);
    rig_free(slave);
}

static void closing_ends_a_cut_that_is_under_way(void **state)
{
    struct rig *rig = *state;
    for (int passes = 0; passes < 5; passes++) {
        struct completion cut = {0};
        rig_open(rig);
        int count = (int)rig->tally.messages;
        rig_expect_queue(rig, "orders", 0, (uint64_t)count);
        rig_send(rig, "orders", count, 5);
        store_checkpoint_soon(rig->store);
        loop_run_once(rig->loop, 1);
        store_truncate(rig->store, 0, false, completion_end, &cut);
        for (int pass = 0; pass < passes && !cut.ended; pass++)
            loop_run_once(rig->loop, 100);
        rig_close(rig);
        assert_true(cut.ended);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_stream_cut_anywhere_gives_the_same_log),
        RIG_TEST(a_batch_enters_only_once_it_is_whole_and_good),
        RIG_TEST(a_cut_above_the_applied_end_forgets_what_was_observed),
        RIG_TEST(a_cut_below_the_applied_end_takes_queues_and_parts_back),
        RIG_TEST(a_cut_inside_a_batch_changes_nothing),
        RIG_TEST(a_reseeded_slave_has_the_state_and_idle_queues_of_the_expired_log),
        RIG_TEST(a_snapshot_that_cannot_be_used_changes_nothing),
        RIG_TEST(closing_ends_a_cut_that_is_under_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
