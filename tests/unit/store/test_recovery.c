#include "tests/unit/store/rig.h"

#include <errno.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"

static const uint8_t zeros[RIG_SEGMENT_BYTES];

static void expect_refusal(struct rig *rig, const char *cause)
{
    struct error err;
    assert_false(rig_try_open(rig, &err));
    assert_mentions(err.text, cause);
}

/* Ten messages in a checkpoint and ten after it. Returns the log's end. */
static uint64_t send_around_a_checkpoint(struct rig *rig)
{
    rig_open(rig);
    rig_send(rig, "orders", 0, 10);
    rig_await_checkpoint(rig);
    rig_send(rig, "orders", 10, 10);
    return store_ends(rig->store).appended;
}

static uint64_t kill_after_batch(struct rig *rig, int count)
{
    rig_append(rig, "orders", 20, count);
    rig_settle(rig);
    uint64_t end = store_ends(rig->store).appended;
    rig_kill(rig);
    return end;
}

static void a_crash_replays_only_what_follows_the_checkpoint(void **state)
{
    struct rig *rig = *state;
    send_around_a_checkpoint(rig);
    rig_kill(rig);
    rig_open(rig);
    assert_true(store_recovery(rig->store).unclean);
    assert_false(store_recovery(rig->store).tail_dropped);
    assert_int_equal(rig->tally.messages, 20);
    assert_int_equal(rig->tally.applied_here, 10);
    rig_expect_queue(rig, "orders", 0, 20);
}

static void an_unconfirmed_tail_is_observed_and_counted_but_not_applied(void **state)
{
    struct rig *rig = *state;
    send_around_a_checkpoint(rig);
    rig_send(rig, "rmq_sys_test", 0, 1);
    rig_kill(rig);
    rig->applies_tail = rig->confirms = false;
    rig_open(rig);
    assert_int_equal(rig->tally.observed, 1);
    rig_expect_queue(rig, "orders", 0, 10);
    rig->confirms = true;
    rig_send(rig, "orders", 20, 1);
    rig_expect_queue(rig, "orders", 0, 21);
}

static void a_torn_batch_goes_whole(void **state)
{
    struct rig *rig = *state;
    uint64_t start = send_around_a_checkpoint(rig);
    uint64_t end = kill_after_batch(rig, 3);
    struct buffer batch = {0};
    rig_read_log(rig, start, end - start, &batch);
    size_t first_size = load_be32(batch.data);
    /* In the header, at a record's end, and in the last record's properties. */
    size_t cuts[] = {6, 50, first_size, first_size + 100, batch.size - 25, batch.size - 1};
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        rig_write_log(rig, start, (struct bytes){batch.data, cuts[i]});
        rig_write_log(rig, start + cuts[i], (struct bytes){zeros, batch.size - cuts[i]});
        rig_open(rig);
        assert_true(store_recovery(rig->store).tail_dropped);
        assert_int_equal(store_ends(rig->store).appended, start);
        assert_int_equal(rig_count_files(rig, "quarantine"), i + 1);
        rig_expect_queue(rig, "orders", 0, 20);
        rig_kill(rig);
    }
    buffer_free(&batch);
}

static void a_record_with_a_whole_body_and_torn_properties_is_dropped(void **state)
{
    struct rig *rig = *state;
    uint64_t start = send_around_a_checkpoint(rig);
    uint64_t end = kill_after_batch(rig, 1);
    rig_write_log(rig, end - 30, (struct bytes){zeros, 30});
    rig_open(rig);
    assert_int_equal(store_ends(rig->store).appended, start);
    rig_expect_queue(rig, "orders", 0, 20);
}

static void a_dropped_tail_is_still_reported_after_a_second_crash(void **state)
{
    struct rig *rig = *state;
    send_around_a_checkpoint(rig);
    rig_write_log(rig, kill_after_batch(rig, 1), BYTES("torn"));
    rig_open(rig);
    rig_kill(rig);
    rig_open(rig);
    assert_true(store_recovery(rig->store).tail_dropped);
    rig_await_checkpoint(rig);
    rig_kill(rig);
    rig_open(rig);
    assert_false(store_recovery(rig->store).tail_dropped);
}

static void a_stale_record_with_a_good_crc_at_the_wrong_offset_ends_the_log(void **state)
{
    struct rig *rig = *state;
    uint64_t start = send_around_a_checkpoint(rig);
    uint64_t end = kill_after_batch(rig, 1);
    struct buffer record = {0};
    rig_read_log(rig, start, end - start, &record);
    rig_write_log(rig, end, buffer_bytes(&record));
    buffer_free(&record);
    rig_open(rig);
    assert_int_equal(store_ends(rig->store).appended, end);
    rig_expect_queue(rig, "orders", 0, 21);
}

static void records_beyond_a_hole_never_come_back(void **state)
{
    struct rig *rig = *state;
    uint64_t hole = send_around_a_checkpoint(rig);
    rig_send(rig, "orders", 20, 200);
    rig_kill(rig);
    rig_write_log(rig, hole, (struct bytes){zeros, 8});
    rig_open(rig);
    /* The same size as the lost one, so that the old records would line up behind it. */
    rig_send(rig, "orders", 20, 1);
    rig_kill(rig);
    rig_open(rig);
    rig_expect_queue(rig, "orders", 0, 21);
}

static void damage_below_the_synced_marker_is_an_error_and_cuts_nothing(void **state)
{
    struct rig *rig = *state;
    rig->applies_tail = rig->confirms = false;
    rig_open(rig);
    rig_send(rig, "orders", 0, 20);
    rig_close(rig);
    struct buffer good = {0};
    rig_read_log(rig, 500, 1, &good);
    rig_write_log(rig, 500, (struct bytes){(uint8_t[]){(uint8_t)~good.data[0]}, 1});
    expect_refusal(rig, "commitlog/00000000000000000000 at byte");

    rig_write_log(rig, 500, buffer_bytes(&good));
    buffer_free(&good);
    rig->applies_tail = true;
    rig_open(rig);
    rig_expect_queue(rig, "orders", 0, 20);
}

static void a_missing_or_short_segment_is_named(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    rig_send(rig, "orders", 0, 150);
    rig_close(rig);
    assert_int_equal(rig_count_files(rig, "commitlog"), 4);
    rig_remove(rig, "commitlog/00000000000000049152");
    expect_refusal(rig, "00000000000000049152");
    assert_int_equal(truncate(rig_path(rig, "commitlog/00000000000000016384"), 100), 0);
    expect_refusal(rig, "00000000000000016384 has 100 bytes");
    rig_remove(rig, "commitlog/00000000000000016384");
    expect_refusal(rig, "00000000000000016384 is missing");
    rig_remove(rig, "commitlog");
    expect_refusal(rig, "damaged");
}

static void lost_queues_are_rebuilt_without_feeding_the_parts_again(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    rig_send(rig, "orders", 0, 250);
    rig_close(rig);
    rig_remove(rig, "consumequeue");
    rig_remove(rig, "config");
    rig_open(rig);
    assert_int_equal(rig->tally.applied_here, 0);
    assert_int_equal(rig->tally.messages, 250);
    rig_expect_queue(rig, "orders", 0, 250);
    rig_close(rig);
    assert_true(file_exists(rig_path(rig, "config/tally.json")));
}

static char *checkpoint_name(uint64_t applied)
{
    return text_format("checkpoints/%020" PRIu64, applied);
}

static void a_damaged_checkpoint_gives_way_to_an_older_one_or_to_the_log(void **state)
{
    struct rig *rig = *state;
    char *newest = checkpoint_name(send_around_a_checkpoint(rig));
    rig_close(rig);
    rig_write_file(rig, newest, 13, BYTES("x"));
    free(newest);
    rig_open(rig);
    assert_int_equal(rig->tally.applied_here, 10);
    rig_expect_queue(rig, "orders", 0, 20);
    rig_close(rig);

    rig_remove(rig, "checkpoints");
    rig_open(rig);
    assert_false(store_recovery(rig->store).lost_state);
    assert_int_equal(rig->tally.messages, 20);
    rig_expect_queue(rig, "orders", 0, 20);
}

static void a_newer_checkpoint_is_refused_by_its_version(void **state)
{
    struct rig *rig = *state;
    char *name = checkpoint_name(send_around_a_checkpoint(rig));
    rig_close(rig);
    struct buffer content = {0};
    struct error err;
    assert_true(file_read(rig_path(rig, name), SIZE_MAX, &content, &err));
    store_be32(content.data + 12, 3);
    store_be32(content.data + 8, libdeflate_crc32(0, content.data + 12, content.size - 12));
    rig_write_file(rig, name, 0, buffer_bytes(&content));
    buffer_free(&content);
    free(name);
    expect_refusal(rig, "version 3");
}

static void a_second_opener_is_locked_out(void **state)
{
    struct rig *rig = *state;
    struct error err;
    rig_open(rig);
    assert_null(store_open(rig->loop, &rig->values, (struct host){0}, &err));
    assert_mentions(err.text, "locked");
}

static void stores_in_other_formats_are_refused_by_name_and_untouched(void **state)
{
    static const char *const cases[][2] = {
        {"dledger-n0", "DLedger"},
        {"consumequeue", "consume queues in RocksDB"},
        {"consumequeue_rocksdb", "consume queues in RocksDB"},
        {"consumequeue/RMQ_SYS_ROCKSDB_TRANS_HALF_TOPIC", "transactions in RocksDB"},
        {"batchconsumequeue", "batch consume queues"},
        {"compaction/compactionLog", "compacted topics"},
        {"config/tieredStoreMetadata.json", "tiered storage"},
        {"kvStore", "POP state in RocksDB"},
        {"config/rdb", "metadata in RocksDB"},
    };
    struct loop *loop = ((struct rig *)*state)->loop;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rig *rig = rig_new(loop);
        struct error err;
        assert_true(folder_create(rig_path(rig, cases[i][0]), &err));
        for (int file = 0; file < 2; file++) {
            char *name = text_format("%s/%s", cases[i][0], file ? "CURRENT" : "MANIFEST-000005");
            rig_write_file(rig, name, 0, BYTES("x"));
            free(name);
        }
        expect_refusal(rig, cases[i][1]);
        assert_int_equal(rig_count_files(rig, "."), 1);
        rig_free(rig);
    }
}

/* As Apache's broker does: with no whole-record CRC, and with its own stamp in the lock. */
static uint64_t append_as_apache(struct rig *rig, uint64_t offset, int number)
{
    uint8_t room[RIG_BODY_MAX_BYTES];
    uint8_t encoded[1024];
    struct record record = rig_message("orders", number, room);
    record.offset = offset;
    record.queue_offset = (uint64_t)number;
    record.store_ms = 1000 + number;
    record.properties = NO_BYTES;
    record_encode(&record, encoded);
    size_t size = record_encoded_size(&record) - RECORD_CRC_BYTES;
    store_be32(encoded, (uint32_t)size);
    store_be16(encoded + size - 2, 0);
    rig_write_log(rig, offset, (struct bytes){encoded, size});
    rig_write_file(rig, "lock", 0, BYTES("lock"));
    return offset + size;
}

static void what_apache_appended_after_us_is_applied_at_once(void **state)
{
    struct rig *rig = *state;
    uint64_t end = send_around_a_checkpoint(rig);
    rig_close(rig);
    end = append_as_apache(rig, append_as_apache(rig, end, 20), 21);
    rig->applies_tail = false;
    for (int start = 0; start < 2; start++) {
        rig_open(rig);
        assert_int_equal(store_ends(rig->store).applied, end);
        assert_int_equal(rig->tally.messages, 22);
        rig_expect_queue(rig, "orders", 0, 22);
        rig_kill(rig);
    }
}

static void a_log_that_apache_cut_and_rewrote_outranks_our_checkpoint(void **state)
{
    struct rig *rig = *state;
    uint64_t cut = send_around_a_checkpoint(rig);
    rig_send(rig, "orders", 20, 5);
    rig_close(rig);
    rig_write_log(rig, cut, (struct bytes){zeros, RIG_SEGMENT_BYTES - cut});
    append_as_apache(rig, cut, 20);
    rig_open(rig);
    assert_int_equal(rig->tally.messages, 21);
    rig_expect_queue(rig, "orders", 0, 21);
}

static void damage_amid_what_apache_synced_is_an_error(void **state)
{
    struct rig *rig = *state;
    struct error err;
    assert_true(folder_create(rig_path(rig, "commitlog"), &err));
    rig_write_log(rig, 0, (struct bytes){zeros, sizeof zeros});
    uint64_t second = append_as_apache(rig, 0, 0);
    append_as_apache(rig, append_as_apache(rig, second, 1), 2);
    rig_write_log(rig, second + 4, BYTES("xx"));
    uint8_t synced_ms[8];
    store_be64(synced_ms, 1002);
    rig_write_file(rig, "checkpoint", 0, (struct bytes){synced_ms, sizeof synced_ms});
    expect_refusal(rig, "later records were synced");

    store_be64(synced_ms, 1000);
    rig_write_file(rig, "checkpoint", 0, (struct bytes){synced_ms, sizeof synced_ms});
    rig_open(rig);
    rig_expect_queue(rig, "orders", 0, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_crash_replays_only_what_follows_the_checkpoint),
        RIG_TEST(an_unconfirmed_tail_is_observed_and_counted_but_not_applied),
        RIG_TEST(a_torn_batch_goes_whole),
        RIG_TEST(a_record_with_a_whole_body_and_torn_properties_is_dropped),
        RIG_TEST(a_dropped_tail_is_still_reported_after_a_second_crash),
        RIG_TEST(a_stale_record_with_a_good_crc_at_the_wrong_offset_ends_the_log),
        RIG_TEST(records_beyond_a_hole_never_come_back),
        RIG_TEST(damage_below_the_synced_marker_is_an_error_and_cuts_nothing),
        RIG_TEST(a_missing_or_short_segment_is_named),
        RIG_TEST(lost_queues_are_rebuilt_without_feeding_the_parts_again),
        RIG_TEST(a_damaged_checkpoint_gives_way_to_an_older_one_or_to_the_log),
        RIG_TEST(a_newer_checkpoint_is_refused_by_its_version),
        RIG_TEST(a_second_opener_is_locked_out),
        RIG_TEST(stores_in_other_formats_are_refused_by_name_and_untouched),
        RIG_TEST(what_apache_appended_after_us_is_applied_at_once),
        RIG_TEST(a_log_that_apache_cut_and_rewrote_outranks_our_checkpoint),
        RIG_TEST(damage_amid_what_apache_synced_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
