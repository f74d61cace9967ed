#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "store/delay_levels.h"
#include "store/properties.h"
#include "store/record.h"

#define OFFSET 4096
#define assert_bytes(actual, literal) assert_true(bytes_equal(actual, BYTES(literal)))

static uint8_t raw[1024];
static struct error err;

static struct record sample(void)
{
    return (struct record){.topic = BYTES("Orders"),
                           .queue_id = 3,
                           .flag = -7,
                           .reconsume_times = 2,
                           .born_ms = 1700000000123,
                           .born_host = {{10, 0, 0, 1}, false, 50000},
                           .body = BYTES("hello"),
                           .properties = BYTES("TAGS\1paid\2KEYS\1k1"),
                           .offset = OFFSET,
                           .queue_offset = 41,
                           .store_ms = 1700000000456,
                           .store_host = {{127, 0, 0, 1}, false, 10911}};
}

static struct bytes encode(struct record record)
{
    record_encode(&record, raw);
    return (struct bytes){raw, record_encoded_size(&record)};
}

static void a_record_reads_back_with_its_last_property_whole(void **state)
{
    (void)state;
    struct record read;
    assert_true(record_verify(encode(sample()), OFFSET, &read, &err));
    assert_int_equal(read.size, 91 + 5 + 6 + 18 + 20);
    assert_bytes(read.topic, "Orders");
    assert_bytes(read.body, "hello");
    assert_bytes(read.properties, "TAGS\1paid\2KEYS\1k1\2");
    assert_int_equal(read.flag, -7);
    assert_int_equal(read.queue_offset, 41);
    assert_int_equal(read.born_host.port, 50000);
    assert_int_equal(read.store_ms, 1700000000456);
    assert_int_equal(load_be32(raw + 8), 0x3610A686); /* zlib's CRC-32 of "hello". */
}

static void ipv6_hosts_and_long_topics_change_the_layout(void **state)
{
    (void)state;
    uint8_t topic[200];
    memset(topic, 't', sizeof topic);
    struct record record = sample(), read;
    record.topic = (struct bytes){topic, sizeof topic};
    record.born_host = (struct host){{0x20, 1, [15] = 9}, true, 1};
    record.sys_flag = SYS_STORE_IPV6 | SYS_COMPRESSED;
    assert_true(record_verify(encode(record), OFFSET, &read, &err));
    assert_int_equal(load_be32(raw + 4), RECORD_MAGIC_V2);
    assert_int_equal(read.sys_flag, SYS_BORN_IPV6 | SYS_COMPRESSED);
    assert_int_equal(read.born_host.ip[15], 9);
    assert_int_equal(read.topic.size, sizeof topic);
}

static void any_flipped_bit_any_torn_tail_and_a_wrong_offset_are_refused(void **state)
{
    (void)state;
    struct record read;
    struct bytes stored = encode(sample());
    assert_false(record_verify(stored, OFFSET + 1, &read, &err));
    for (size_t bit = 0; bit < stored.size * 8; bit++) {
        raw[bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert_false(record_verify(stored, OFFSET, &read, &err));
        raw[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
    for (size_t size = stored.size; size-- > 0;) {
        raw[size] = 0;
        assert_false(record_verify(stored, OFFSET, &read, &err));
        assert_false(record_decode((struct bytes){raw, size}, &read, &err));
    }
}

static void a_stale_crc_is_accepted_only_where_apache_can_have_copied_it(void **state)
{
    (void)state;
    struct record record = sample(), read;
    record.properties = BYTES("ORIGIN_MESSAGE_ID\1A\2RETRY_TOPIC\1T\2UNIQ_KEY\1B\2");
    struct bytes stored = encode(record);
    raw[stored.size - 5] ^= 1;
    assert_true(record_verify(stored, OFFSET, &read, &err));
    raw[88] ^= 1;
    assert_false(record_verify(stored, OFFSET, &read, &err));

    record.properties = BYTES("ORIGIN_MESSAGE_ID\1A\2TAGS\1B\2");
    stored = encode(record);
    raw[stored.size - 5] ^= 1;
    assert_false(record_verify(stored, OFFSET, &read, &err));
}

static void a_message_id_is_host_port_and_offset_in_hex(void **state)
{
    (void)state;
    char id[MESSAGE_ID_MAX_BYTES];
    struct record record = sample();
    assert_int_equal(record_message_id(&record.store_host, OFFSET, id), 32);
    assert_memory_equal(id, "7F00000100002A9F0000000000001000", 32);
}

static void properties_read_as_the_java_client_reads_them(void **state)
{
    (void)state;
    struct bytes all = BYTES("a\1old\2junk\2\1x\2empty\1\2\2ba\1no\2a\1new\2n\1-12");
    assert_bytes(properties_get(all, BYTES("a")), "new");
    assert_null(properties_get(all, BYTES("empty")).data);
    assert_null(properties_get(NO_BYTES, BYTES("a")).data);
    assert_int_equal(properties_get_int(all, BYTES("n"), 0), -12);
    assert_int_equal(properties_get_int(all, BYTES("a"), 5), 5);

    struct buffer out = {0};
    properties_copy_without(&out, all, (const char *const[]){"a", NULL});
    out.size--;
    properties_add_int(&out, BYTES("z"), 9);
    assert_bytes(buffer_bytes(&out), "ba\1no\2n\1-12\2z\0019\2");
    buffer_free(&out);
}

static void hashes_are_those_of_java_strings(void **state)
{
    (void)state;
    assert_int_equal(java_hash(NO_BYTES), 0);
    assert_int_equal(java_hash(BYTES("TagA")), 2598919);
    assert_int_equal(java_hash(BYTES("polygenelubricants")), INT32_MIN);
    assert_int_equal(java_hash(BYTES("\xE4\xB8\xAD\xE6\x96\x87")), 0x4E2D * 31 + 0x6587);
    assert_int_equal(java_hash(BYTES("\xF0\x9F\x98\x80")), 0xD83D * 31 + 0xDE00);
    assert_int_equal(java_hash(BYTES("\xE4\xB8z")), 0xFFFD * 31 + 'z');
    assert_int_equal(java_hash_more(java_hash(BYTES("Ta")), BYTES("gA")), 2598919);
}

static void delay_levels_take_four_units_and_name_a_bad_word(void **state)
{
    (void)state;
    struct delay_levels levels;
    assert_true(delay_levels_parse("1s  2m 3H 4d", &levels, &err));
    assert_int_equal(delay_of_level(&levels, 2), 120000);
    assert_int_equal(delay_of_level(&levels, 99), 4 * 86400000);
    assert_false(delay_levels_parse("1s 500ms", &levels, &err));
    assert_non_null(strstr(err.text, "500ms"));
    assert_false(delay_levels_parse(" ", &levels, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_reads_back_with_its_last_property_whole),
        cmocka_unit_test(ipv6_hosts_and_long_topics_change_the_layout),
        cmocka_unit_test(any_flipped_bit_any_torn_tail_and_a_wrong_offset_are_refused),
        cmocka_unit_test(a_stale_crc_is_accepted_only_where_apache_can_have_copied_it),
        cmocka_unit_test(a_message_id_is_host_port_and_offset_in_hex),
        cmocka_unit_test(properties_read_as_the_java_client_reads_them),
        cmocka_unit_test(hashes_are_those_of_java_strings),
        cmocka_unit_test(delay_levels_take_four_units_and_name_a_bad_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
