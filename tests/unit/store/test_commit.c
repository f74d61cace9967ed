#include "tests/unit/store/rig.h"

#include <errno.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/memory.h"

struct sender {
    struct commit_waiter waiter;
    struct rig *rig;
    int place; /* In the order of ending, from 1. */
    enum commit_outcome outcome;
    uint64_t applied;
};

static int ended_count;

static void sender_done(struct commit_waiter *waiter, enum commit_outcome outcome)
{
    struct sender *sender = CONTAINER_OF(waiter, struct sender, waiter);
    assert_int_equal(sender->place, 0);
    sender->place = ++ended_count;
    sender->outcome = outcome;
    sender->applied = store_ends(sender->rig->store).applied;
}

static void wait_as(struct sender *sender, struct rig *rig)
{
    *sender = (struct sender){.waiter.done = sender_done, .rig = rig};
    store_wait(rig->store, &sender->waiter);
    assert_int_equal(sender->place, 0);
}

static void messages_span_segments_and_survive_a_restart(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    assert_int_equal(store_stats(rig->store).earliest_store_ms, -1);
    rig_send(rig, "orders", 0, 300);
    assert_true(store_ends(rig->store).applied > 4 * RIG_SEGMENT_BYTES);
    assert_int_equal(store_stats(rig->store).messages_applied, 300);
    rig_close(rig);
    assert_false(file_exists(rig_path(rig, "abort")));

    rig_open(rig);
    assert_false(store_recovery(rig->store).unclean);
    assert_int_equal(rig->tally.messages, 300);
    assert_int_equal(rig->tally.applied_here, 0);
    assert_true(store_stats(rig->store).earliest_store_ms > 0);
    rig_send(rig, "orders", 300, 10);
    rig_expect_queue(rig, "orders", 0, 310);
}

static void waiters_end_in_order_with_the_outcome_that_covered_them(void **state)
{
    struct rig *rig = *state;
    rig->confirms = false;
    rig_open(rig);
    struct sender senders[3];
    for (int i = 0; i < 3; i++) {
        rig_append(rig, "orders", i, 1);
        wait_as(&senders[i], rig);
    }
    rig_settle(rig);
    assert_int_equal(senders[0].place, 0);
    rig_expect_queue(rig, "orders", 0, 0);

    store_confirm(rig->store, senders[0].waiter.end, COMMIT_CONFIRMED);
    store_confirm(rig->store, senders[1].waiter.end, COMMIT_SLAVE_TIMEOUT);
    store_abandon_waiters(rig->store);
    RUN_UNTIL(rig, senders[2].place);
    assert_int_equal(senders[0].outcome, COMMIT_CONFIRMED);
    assert_int_equal(senders[1].outcome, COMMIT_SLAVE_TIMEOUT);
    assert_int_equal(senders[2].outcome, COMMIT_ABANDONED);
    assert_true(senders[0].place < senders[1].place && senders[1].place < senders[2].place);
    assert_int_equal(senders[1].applied, senders[1].waiter.end);
    rig_expect_queue(rig, "orders", 0, 2);
}

static void waiting_with_nothing_new_ends_without_another_confirmation(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    rig_send(rig, "orders", 0, 1);
    rig->confirms = false;
    struct sender sender;
    wait_as(&sender, rig);
    RUN_UNTIL(rig, sender.place);
    assert_int_equal(sender.outcome, COMMIT_CONFIRMED);
}

static void closing_abandons_waiters_and_keeps_their_records(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    struct sender sender;
    rig_append(rig, "orders", 0, 1);
    wait_as(&sender, rig);
    rig_close(rig);
    assert_int_equal(sender.outcome, COMMIT_ABANDONED);
    rig_open(rig);
    rig_expect_queue(rig, "orders", 0, 1);
}

static void one_oversized_record_refuses_the_whole_batch(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    uint8_t room[RIG_BODY_MAX_BYTES];
    uint8_t *large = allocate_zeroed(1, PROPERTIES_MAX_BYTES);
    struct record good = rig_message("orders", 0, room);
    struct record bad[] = {good, good, good};
    bad[0].properties = (struct bytes){large, PROPERTIES_MAX_BYTES - RECORD_CRC_BYTES};
    bad[1].topic = (struct bytes){large, TOPIC_MAX_BYTES + 1};
    bad[2].body = (struct bytes){large, RIG_SEGMENT_BYTES};
    const char *causes[] = {"properties", "topic", "segment"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct error err;
        struct record batch[] = {good, bad[i]};
        assert_int_equal(store_append(rig->store, batch, 2, &err), APPEND_ILLEGAL);
        assert_mentions(err.text, causes[i]);
    }
    free(large);
    assert_int_equal(store_ends(rig->store).appended, 0);
    rig_send(rig, "orders", 0, 1);
}

static void a_batch_stays_in_one_segment(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    rig_append(rig, "orders", 0, 30);
    assert_int_equal(rig_append(rig, "orders", 30, 30), RIG_SEGMENT_BYTES);
    rig_settle(rig);
    rig_expect_queue(rig, "orders", 0, 60);
}

static void two_segments_are_allocated_ahead_and_go_at_close(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    rig_append(rig, "orders", 0, 30);
    rig_append(rig, "orders", 30, 30);
    RUN_UNTIL(rig, rig_count_files(rig, "commitlog") == 4);
    struct stat status;
    assert_int_equal(stat(rig_path(rig, "commitlog/00000000000000032768"), &status), 0);
    assert_true(status.st_blocks * 512 >= RIG_SEGMENT_BYTES);
    rig_close(rig);
    assert_int_equal(rig_count_files(rig, "commitlog"), 2);
}

static void an_existing_log_keeps_its_segment_size_and_may_be_elsewhere(void **state)
{
    struct rig *rig = *state;
    rig_set(rig, "storePathCommitLog", rig_path(rig, "other/disk"));
    rig_open(rig);
    rig_send(rig, "orders", 0, 100);
    rig_close(rig);
    rig_set(rig, "mappedFileSizeCommitLog", "1048576");
    rig_open(rig);
    assert_int_equal(store_segment_bytes(rig->store), RIG_SEGMENT_BYTES);
    assert_false(file_exists(rig_path(rig, "commitlog")));
    rig_expect_queue(rig, "orders", 0, 100);
}

static void async_flush_is_durable_once_written_and_syncs_when_asked(void **state)
{
    struct rig *rig = *state;
    rig_set(rig, "flushDiskType", "ASYNC_FLUSH");
    rig_set(rig, "flushIntervalCommitLog", "3600000");
    rig_open(rig);
    rig_send(rig, "orders", 0, 100);
    assert_int_equal(store_ends(rig->store).synced, 0);

    struct completion sync = {0};
    rig_append(rig, "orders", 100, 1);
    store_sync(rig->store, completion_end, &sync);
    RUN_UNTIL(rig, sync.ended);
    assert_int_equal(store_ends(rig->store).synced, store_ends(rig->store).appended);

    rig_send(rig, "orders", 101, 1);
    rig_await_checkpoint(rig);
    RUN_UNTIL(rig, store_ends(rig->store).synced == store_ends(rig->store).appended);
}

static void async_flush_waits_for_enough_pages_or_the_thorough_interval(void **state)
{
    struct rig *rig = *state;
    rig_set(rig, "flushDiskType", "ASYNC_FLUSH");
    rig_set(rig, "flushIntervalCommitLog", "1");
    rig_set(rig, "flushCommitLogThoroughInterval", "3600000");
    rig_open(rig);
    rig_send(rig, "orders", 0, 10);
    for (int pass = 0; pass < 20; pass++)
        loop_run_once(rig->loop, 2);
    assert_int_equal(store_ends(rig->store).synced, 0);
    rig_send(rig, "orders", 10, 60);
    RUN_UNTIL(rig, store_ends(rig->store).synced > 0);

    rig_send(rig, "orders", 70, 1);
    rig_set(rig, "flushCommitLogThoroughInterval", "1");
    RUN_UNTIL(rig, store_ends(rig->store).synced == store_ends(rig->store).appended);
}

static void untimed_async_flush_does_not_wait_for_the_interval(void **state)
{
    struct rig *rig = *state;
    rig_set(rig, "flushDiskType", "ASYNC_FLUSH");
    rig_set(rig, "flushIntervalCommitLog", "3600000");
    rig_set(rig, "flushCommitLogTimed", "false");
    rig_open(rig);
    rig_send(rig, "orders", 0, 100);
    RUN_UNTIL(rig, store_ends(rig->store).synced > 0);
}

static void store_times_never_go_back(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    uint8_t room[RIG_BODY_MAX_BYTES];
    uint8_t encoded[1024];
    struct error err;
    struct record record = rig_message("orders", 0, room);
    int64_t future_ms = record.store_ms = wall_ms() + 3600000;
    record_encode(&record, encoded);
    assert_true(
        store_append_raw(rig->store, (struct bytes){encoded, record_encoded_size(&record)}, &err));
    rig_settle(rig);
    rig_close(rig);

    rig_open(rig);
    assert_int_equal(store_append(rig->store, &record, 1, &err), APPEND_OK);
    assert_int_equal(record.store_ms, future_ms);
}

static void a_dropped_topic_counts_from_zero_also_after_a_crash(void **state)
{
    struct rig *rig = *state;
    struct error err;
    rig_open(rig);
    rig_send(rig, "orders", 0, 150);
    rig_await_checkpoint(rig);
    assert_int_equal(store_append_topic_drop(rig->store, BYTES("orders"), &err), APPEND_OK);
    assert_int_equal(rig->tally.observed, 1);
    rig_send(rig, "orders", 0, 3);
    rig_expect_queue(rig, "orders", 0, 3);
    rig_kill(rig);
    rig_open(rig);
    rig_expect_queue(rig, "orders", 0, 3);
}

static void unconfirmed_bytes_congest_then_overload_then_drain(void **state)
{
    struct rig *rig = *state;
    rig->confirms = false;
    rig_set(rig, "mappedFileSizeCommitLog", "67108864");
    rig_set(rig, "flushDiskType", "ASYNC_FLUSH");
    rig_open(rig);
    struct sender sender;
    rig_append(rig, "orders", 0, 1);
    wait_as(&sender, rig);

    size_t size = 4 << 20;
    uint8_t *body = allocate_zeroed(1, size);
    struct record record = {.topic = BYTES("large"), .body = {body, size}};
    struct error err;
    enum append_result result;
    while ((result = store_append(rig->store, &record, 1, &err)) == APPEND_OK)
        rig_settle(rig);
    free(body);
    assert_int_equal(result, APPEND_OVERLOADED);
    assert_true(store_is_congested(rig->store));

    store_confirm(rig->store, store_ends(rig->store).durable, COMMIT_CONFIRMED);
    RUN_UNTIL(rig, !store_is_congested(rig->store));
    assert_int_equal(rig->events[STORE_PRESSURE], 2);
    assert_int_equal(sender.outcome, COMMIT_CONFIRMED);
}

static void a_full_disk_refuses_messages_and_resumes_by_itself(void **state)
{
    struct rig *rig = *state;
    struct error err;
    rig_set(rig, "cleanResourceInterval", "5");
    rig_open(rig);
    rig_send(rig, "orders", 0, 1);
    rig_set(rig, "diskSpaceWarningLevelRatio", "0");
    RUN_UNTIL(rig, !store_is_writable(rig->store, &err));
    assert_int_equal(err.system_code, ENOSPC);
    assert_mentions(err.text, "bytes free");
    assert_true(store_takes_own_records(rig->store, &err));
    rig_expect_queue(rig, "orders", 0, 1);
    rig_send(rig, "rmq_sys_gantry_test", 0, 1);

    rig_set(rig, "diskSpaceWarningLevelRatio", "100");
    RUN_UNTIL(rig, store_is_writable(rig->store, &err));
    rig_send(rig, "orders", 1, 1);
}

static void config_is_rewritten_only_when_it_changes(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    rig_send(rig, "orders", 0, 2);
    rig_close(rig);
    rig_open(rig);
    rig_close(rig);
    assert_false(file_exists(rig_path(rig, "config/tally.json.bak")));

    rig_open(rig);
    rig_send(rig, "orders", 2, 1);
    rig_await_checkpoint(rig);
    struct buffer both = {0};
    struct error err;
    assert_true(file_read(rig_path(rig, "config/tally.json.bak"), 10, &both, &err));
    assert_true(file_read(rig_path(rig, "config/tally.json"), 10, &both, &err));
    assert_true(bytes_equal(buffer_bytes(&both), BYTES("23")));
    buffer_free(&both);
}

static void confirm_in_a_long_pass(void *store)
{
    store_apply_in_later_pass(store);
    store_confirm(store, store_ends(store).durable, COMMIT_CONFIRMED);
}

static void applying_can_be_left_to_a_later_pass(void **state)
{
    struct rig *rig = *state;
    rig->confirms = false;
    rig_open(rig);
    rig_append(rig, "orders", 0, 3);
    RUN_UNTIL(rig, store_ends(rig->store).durable == store_ends(rig->store).appended);
    struct task long_request = {.run = confirm_in_a_long_pass, .arg = rig->store};
    loop_defer(rig->loop, &long_request);
    loop_run_once(rig->loop, 0);
    assert_int_equal(rig->tally.messages, 0);
    RUN_UNTIL(rig, rig->tally.messages == 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(messages_span_segments_and_survive_a_restart),
        RIG_TEST(waiters_end_in_order_with_the_outcome_that_covered_them),
        RIG_TEST(waiting_with_nothing_new_ends_without_another_confirmation),
        RIG_TEST(closing_abandons_waiters_and_keeps_their_records),
        RIG_TEST(one_oversized_record_refuses_the_whole_batch),
        RIG_TEST(a_batch_stays_in_one_segment),
        RIG_TEST(two_segments_are_allocated_ahead_and_go_at_close),
        RIG_TEST(an_existing_log_keeps_its_segment_size_and_may_be_elsewhere),
        RIG_TEST(async_flush_is_durable_once_written_and_syncs_when_asked),
        RIG_TEST(async_flush_waits_for_enough_pages_or_the_thorough_interval),
        RIG_TEST(untimed_async_flush_does_not_wait_for_the_interval),
        RIG_TEST(store_times_never_go_back),
        RIG_TEST(a_dropped_topic_counts_from_zero_also_after_a_crash),
        RIG_TEST(unconfirmed_bytes_congest_then_overload_then_drain),
        RIG_TEST(a_full_disk_refuses_messages_and_resumes_by_itself),
        RIG_TEST(config_is_rewritten_only_when_it_changes),
        RIG_TEST(applying_can_be_left_to_a_later_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
