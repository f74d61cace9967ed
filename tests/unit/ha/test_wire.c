#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "ha/codec.h"
#include "ha/control/report.h"
#include "ha/stream/wire.h"

#include <cmocka.h>

static const struct epoch_start epochs[] = {{{0, 1, 7}, 0, false}, {{1, 1, 9}, 4096, true}};

static struct hello sample_hello(void)
{
    return (struct hello){
        .cluster_name = "DefaultCluster",
        .broker_name = "broker-a",
        .segment_bytes = 1 << 30,
        .sync_flush = true,
        .copies = 2,
        .member = {11, INT64_MAX, "10.0.0.1:10911", "10.0.0.1:10912"},
        .promised = {1, 1, 9},
        .history = {epochs, COUNT_OF(epochs), 1024, 9000},
    };
}

static bool decode(struct bytes frame, struct received_message *out, struct error *err)
{
    struct wire_header header;
    return wire_get_header(frame.data, &header, err) &&
           wire_get_message(&header, bytes_after(frame, WIRE_HEADER_BYTES), out, err);
}

static void an_ack_has_the_documented_bytes(void **state)
{
    (void)state;
    struct message ack = {.kind = MSG_ACK, .epoch = {1, 2, 3}, .offset = 0x0405, .incarnation = 6};
    static const uint8_t expected[WIRE_HEADER_BYTES] = {
        [3] = 7, [15] = 1, [23] = 2, [31] = 3, [38] = 4, [39] = 5, [47] = 6};
    struct buffer out = {0};
    wire_put_message(&out, &ack);
    assert_int_equal(out.size, sizeof expected);
    assert_memory_equal(out.data, expected, sizeof expected);
    buffer_free(&out);
}

static void a_refusal_reads_back_with_its_history(void **state)
{
    (void)state;
    struct hello hello = sample_hello();
    struct message refusal = {
        .kind = MSG_REFUSE, .verdict = VERDICT_HISTORY, .text = "why", .hello = &hello};
    struct buffer out = {0};
    struct received_message got;
    struct error err;
    wire_put_message(&out, &refusal);
    assert_true(decode(buffer_bytes(&out), &got, &err));
    assert_int_equal(got.message.verdict, VERDICT_HISTORY);
    assert_string_equal(got.message.text, "why");
    assert_string_equal(got.hello.member.ha_address, "10.0.0.1:10912");
    assert_int_equal(got.hello.member.incarnation, INT64_MAX);
    assert_int_equal(history_compare(&got.hello.history, &hello.history), 0);
    assert_true(got.hello.history.epochs[1].lossy);
    hello_free(&got.hello);
    buffer_free(&out);
}

static void a_handshake_that_is_cut_or_altered_never_yields_a_bad_history(void **state)
{
    (void)state;
    struct hello hello = sample_hello();
    struct buffer out = {0};
    struct received_message got;
    struct error err;
    wire_put_message(&out, &(struct message){.kind = MSG_HELLO, .hello = &hello});
    for (size_t at = WIRE_HEADER_BYTES; at < out.size; at++) {
        assert_false(decode((struct bytes){out.data, at}, &got, &err));
        for (int bit = 0; bit < 8; bit++) {
            out.data[at] ^= 1 << bit;
            if (decode(buffer_bytes(&out), &got, &err)) {
                assert_true(history_is_valid(&got.hello.history));
                hello_free(&got.hello);
            }
            out.data[at] ^= 1 << bit;
        }
    }
    buffer_free(&out);
}

static void headers_past_the_limits_are_refused(void **state)
{
    (void)state;
    static const struct wire_header bad[] = {
        {.kind = 0},
        {.kind = MSG_STAND + 1},
        {.kind = MSG_PING, .size = 1},
        {.kind = MSG_HELLO, .size = WIRE_MAX_MAP_BYTES + 1},
        {.kind = MSG_ACK, .offset = UINT64_MAX},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct buffer out = {0};
        struct wire_header header;
        struct error err;
        wire_put_header(&out, &bad[i]);
        assert_false(wire_get_header(out.data, &header, &err));
        buffer_free(&out);
    }
}

static void a_newer_format_is_refused_by_name(void **state)
{
    (void)state;
    struct buffer out = {0};
    struct error err;
    pack_map(&out, 1);
    pack_int_field(&out, "version", 2);
    assert_null(report_of_response("a:1", &(struct frame){.body = buffer_bytes(&out)}, &err));
    assert_non_null(strstr(err.text, "format version 2"));
    buffer_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_ack_has_the_documented_bytes),
        cmocka_unit_test(a_refusal_reads_back_with_its_history),
        cmocka_unit_test(a_handshake_that_is_cut_or_altered_never_yields_a_bad_history),
        cmocka_unit_test(headers_past_the_limits_are_refused),
        cmocka_unit_test(a_newer_format_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
