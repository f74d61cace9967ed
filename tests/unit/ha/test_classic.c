#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "ha/apache/broker.h"
#include "ha/stream/apache_wire.h"
#include "store/record.h"

#include <cmocka.h>

#define START 4096
#define SETTINGS                                                                                   \
    "brokerName=broker-a\r\nbrokerIP2=10.0.0.1\nhaListenPort=10912\n"                              \
    "mappedFileSizeCommitLog=1024\nbrokerRole=SYNC_MASTER\n"
#define RUNTIME(version)                                                                           \
    "{\"table\":{\"brokerVersionDesc\":\"" version "\",\"commitLogMinOffset\":\"-1\","             \
    "\"commitLogMaxOffset\":\"0\"}}"

/* Returns where it ends. */
static uint64_t add_record(struct buffer *log, uint64_t batch_end)
{
    struct record record = {.topic = BYTES("T"),
                            .body = BYTES("body"),
                            .offset = START + log->size,
                            .prepared_offset = batch_end};
    record_add_encoded(log, &record);
    return START + log->size;
}

static struct bytes up_to(const struct buffer *log, uint64_t end)
{
    return (struct bytes){log->data, end - START};
}

/* 0 for damage. */
static uint64_t frame_end(struct bytes log, uint64_t offset)
{
    uint64_t end;
    struct error err;
    return apache_frame_end(log, offset, 1 << 20, &end, &err) ? end : 0;
}

static void frames_read_the_same_wherever_they_are_cut(void **state)
{
    (void)state;
    struct buffer sent = {0};
    apache_put_header(&sent, 7, 3);
    buffer_add(&sent, BYTES("abc"));
    apache_put_header(&sent, 10, 0);
    apache_put_header(&sent, 10, 2);
    buffer_add(&sent, BYTES("de"));
    for (size_t step = 1; step <= sent.size; step++) {
        struct apache_stream stream = {0};
        struct buffer got = {0};
        struct bytes rest = {sent.data, 0}, data;
        struct error err;
        uint64_t offset;
        while (rest.data < sent.data + sent.size) {
            rest.size = MIN_OF(rest.size + step, (size_t)(sent.data + sent.size - rest.data));
            assert_true(apache_take(&stream, &rest, &offset, &data, &err));
            assert_true(data.size == 0 || offset == 7 + got.size);
            buffer_add(&got, data);
        }
        assert_true(bytes_equal(buffer_bytes(&got), BYTES("abcde")));
        buffer_free(&got);
    }
    buffer_free(&sent);
}

static void a_negative_size_is_refused(void **state)
{
    (void)state;
    struct apache_stream stream = {0};
    struct bytes input = BYTES("\0\0\0\0\0\0\0\0\xff\0\0\0"), data;
    struct error err;
    uint64_t offset;
    assert_false(apache_take(&stream, &input, &offset, &data, &err));
}

static void a_frame_ends_before_half_a_batch_and_before_damage(void **state)
{
    (void)state;
    struct buffer log = {0};
    uint64_t single = add_record(&log, 0), size = single - START;
    uint64_t half = add_record(&log, single + 2 * size), batch = add_record(&log, 0);
    assert_int_equal(frame_end(up_to(&log, batch), START), batch);
    assert_int_equal(frame_end(up_to(&log, half), START), single);
    assert_int_equal(frame_end(up_to(&log, single - 1), START), single);
    assert_int_equal(frame_end(bytes_after(up_to(&log, half), size), single), batch);
    log.data[batch - START - 1] ^= 1;
    assert_int_equal(frame_end(up_to(&log, batch), START), single);
    assert_int_equal(frame_end(bytes_after(up_to(&log, batch), size), single), 0);
    buffer_free(&log);
}

static void the_last_record_is_found_behind_padding_and_only_at_its_end(void **state)
{
    (void)state;
    struct buffer log = {0};
    uint64_t first = add_record(&log, 0), second = add_record(&log, 0);
    uint8_t padding[40] = {[3] = sizeof padding};
    store_be32(padding + 4, RECORD_BLANK_MAGIC);
    buffer_add(&log, (struct bytes){padding, sizeof padding});
    struct bytes wanted = bytes_after(up_to(&log, second), first - START);
    assert_true(bytes_equal(apache_last_record(up_to(&log, second), START), wanted));
    assert_true(bytes_equal(apache_last_record(buffer_bytes(&log), START), wanted));
    assert_int_equal(apache_last_record(up_to(&log, second - 1), START).size, 0);
    assert_int_equal(apache_last_record(up_to(&log, second + 9), START).size, 0);
    buffer_free(&log);
}

static struct apache_broker read_broker(struct bytes settings, struct bytes runtime)
{
    struct apache_broker broker;
    struct error err;
    assert_true(apache_broker_read("10.0.0.1:10911", settings, runtime, &broker, &err));
    return broker;
}

static void sync_master_means_two_copies_only_in_4x(void **state)
{
    (void)state;
    struct apache_broker old = read_broker(BYTES(SETTINGS), BYTES(RUNTIME("V4_9_7")));
    assert_string_equal(old.version, "4.9.7");
    assert_string_equal(old.hello.broker_name, "broker-a");
    assert_string_equal(old.hello.member.ha_address, "10.0.0.1:10912");
    assert_int_equal(old.hello.history.first, 0);
    assert_int_equal(old.hello.copies, 2);
    struct bytes current = BYTES(RUNTIME("V5_5_0"));
    assert_int_equal(read_broker(BYTES(SETTINGS "inSyncReplicas=1"), current).hello.copies, 1);
    assert_int_equal(read_broker(BYTES(SETTINGS "inSyncReplicas=3"), current).hello.copies, 3);
    struct bytes lowering = BYTES(SETTINGS "inSyncReplicas=2\nenableAutoInSyncReplicas=true");
    assert_int_equal(read_broker(lowering, current).hello.copies, 1);
}

static void other_kinds_of_replication_are_named(void **state)
{
    (void)state;
    struct bytes runtime = BYTES(RUNTIME("V5_5_0"));
    assert_null(read_broker(BYTES(SETTINGS "enableDLegerCommitLog=false"), runtime).unsupported);
    assert_non_null(strstr(
        read_broker(BYTES(SETTINGS "enableDLegerCommitLog=true"), runtime).unsupported, "DLedger"));
    assert_non_null(
        strstr(read_broker(BYTES(SETTINGS "enableControllerMode=true"), runtime).unsupported,
               "controller"));
    struct apache_broker broker;
    struct error err;
    assert_false(apache_broker_read("a:1", BYTES("x"), runtime, &broker, &err));
    assert_false(apache_broker_read("a:1", BYTES(SETTINGS), BYTES("{}"), &broker, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_read_the_same_wherever_they_are_cut),
        cmocka_unit_test(a_negative_size_is_refused),
        cmocka_unit_test(a_frame_ends_before_half_a_batch_and_before_damage),
        cmocka_unit_test(the_last_record_is_found_behind_padding_and_only_at_its_end),
        cmocka_unit_test(sync_master_means_two_copies_only_in_4x),
        cmocka_unit_test(other_kinds_of_replication_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
