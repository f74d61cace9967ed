#include <stdio.h>

#include "common/file.h"
#include "common/json.h"
#include "common/memory.h"
#include "common/remoting/frame.h"
#include "testing_net.h"

static struct frame frame;
static struct field room[FRAME_MAX_FIELDS];
static struct error err;
static size_t used;
static uint8_t *input;

/* From a block of the exact size, so that a sanitizer sees any read past the end. */
static bool decode(struct bytes bytes)
{
    free(input);
    input = memcpy(allocate(bytes.size), bytes.data, bytes.size);
    return frame_decode(input, bytes.size, &frame, room, &used, &err);
}

static bool decode_header(struct bytes header, bool binary)
{
    struct buffer wire = {0};
    store_be32(buffer_reserve(&wire, 8), (uint32_t)header.size + 4);
    store_be32(wire.data + 4, (uint32_t)header.size | (uint32_t)binary << 24);
    wire.size = 8;
    buffer_add(&wire, header);
    bool ok = decode(buffer_bytes(&wire));
    buffer_free(&wire);
    return ok;
}

static void a_header_as_other_clients_write_it_is_read(void **state)
{
    (void)state;
    assert_true(decode_header(
        BYTES(
            " {\"opaque\" : -7, \"new\":{\"a\":[1,\"}\"]},\"language\":\"CPP\",\"remark\":null,\n"
            "\"extFields\" : { \"n\":12 , \"t\":true,\"none\":null,\"e\":\"\"},\"code\":200050}\n"),
        false));
    assert_int_equal(frame.code, 200050);
    assert_int_equal(frame.opaque, -7);
    assert_string_equal(language_name(frame.language), "CPP");
    assert_null(frame.remark.data);
    assert_int_equal(frame_int(&frame, "n", 0), 12);
    assert_true(frame_bool(&frame, "t", false));
    assert_null(frame_field(&frame, "none").data);
    assert_non_null(frame_field(&frame, "e").data);
    assert_true(decode_header(BYTES("{\"code\":1,\"extFields\":null}"), false));
}

static void escapes_become_utf8(void **state)
{
    (void)state;
    assert_true(decode_header(BYTES("{\"remark\":\"a\\u0001\\u00e9\\u676D\\ud83d\\ude00\\\"\\\\\\/"
                                    "\\b\\f\\n\\r\\t\\\\u0041 \\ud83dx\\ude00\\u0000z\"}"),
                              false));
    assert_text(frame.remark, "a\1é杭😀\"\\/\b\f\n\r\t\\u0041 ?x?\0z");
}

static void malformed_headers_are_refused(void **state)
{
    (void)state;
    const char *bad[] = {"",
                         "[]",
                         "{\"code\":1",
                         "{\"code\":1,}",
                         "{\"code\":1}x",
                         "{\"code\":}",
                         "{\"code\":1.5}",
                         "{\"opaque\":2147483648}",
                         "{\"remark\":\"\\u12\"}",
                         "{\"remark\":\"\\q\"}",
                         "{\"remark\":\"\\",
                         "{\"extFields\":{\"a\" \"b\"}}"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (decode_header(bytes_of(bad[i]), false))
            fail_msg("accepted %s", bad[i]);
}

static void limits_refuse_from_the_first_bytes(void **state)
{
    (void)state;
    assert_false(decode(BYTES("\x01\x00\x00\x01")));
    assert_non_null(strstr(err.text, "16777217"));
    assert_false(decode(BYTES("\x16\x03\x01\x02")));
    assert_non_null(strstr(err.text, "TLS"));
    assert_false(decode(BYTES("\0\0\0\3")));
    assert_false(decode(BYTES("\0\0\1\0\2\0\0\1")));
    assert_false(decode(BYTES("\0\0\1\0\0\0\1\0")));

    struct field many[FRAME_MAX_FIELDS + 1];
    for (size_t i = 0; i < COUNT_OF(many); i++)
        many[i] = (struct field){BYTES("k"), BYTES("v")};
    for (int variant = 0; variant < 4; variant++) {
        struct frame sent = {
            .binary = variant & 1, .fields = many, .field_count = FRAME_MAX_FIELDS + variant / 2};
        struct buffer wire = {0};
        frame_encode(&wire, &sent);
        assert_int_equal(decode(buffer_bytes(&wire)), sent.field_count == FRAME_MAX_FIELDS);
        buffer_free(&wire);
    }
}

static struct bytes random_text(unsigned *seed, uint8_t out[40])
{
    size_t size = 1 + (size_t)rand_r(seed) % 40;
    for (size_t i = 0; i < size; i++)
        out[i] = rand_r(seed) % 4 ? (uint8_t)rand_r(seed) : (uint8_t) "\"\\u"[rand_r(seed) % 3];
    return (struct bytes){out, size};
}

static void any_frame_survives_encoding_and_damage_stays_in_bounds(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        uint8_t texts[4][40];
        struct field field = {random_text(&seed, texts[0]), random_text(&seed, texts[1])};
        struct frame sent = {.code = round - 100,
                             .opaque = -rand_r(&seed),
                             .binary = round & 1,
                             .remark = random_text(&seed, texts[2]),
                             .body = round & 2 ? random_text(&seed, texts[3]) : NO_BYTES,
                             .fields = &field,
                             .field_count = 1};
        struct buffer wire = {0};
        frame_encode(&wire, &sent);
        assert_true(decode(buffer_bytes(&wire)) && used == wire.size);
        assert_true(frame.code == sent.code && frame.opaque == sent.opaque);
        assert_true(bytes_equal(frame.remark, sent.remark) && bytes_equal(frame.body, sent.body));
        assert_true(bytes_equal(room[0].key, field.key) && bytes_equal(room[0].value, field.value));

        size_t cut = 1 + (size_t)rand_r(&seed) % (wire.size - 1);
        assert_true(decode((struct bytes){wire.data, cut}) && used == 0);
        assert_memory_equal(input, wire.data, cut);

        if (cut > 8)
            decode_header((struct bytes){wire.data + 8, cut - 8}, sent.binary);
        wire.data[cut] = (uint8_t)rand_r(&seed);
        if (decode(buffer_bytes(&wire)))
            assert_true(used <= wire.size);
        buffer_free(&wire);
    }
}

static void a_field_reader_keeps_the_first_problem(void **state)
{
    (void)state;
    assert_true(decode_header(BYTES("{\"extFields\":{\"a\":\"5\",\"b\":\"x\"}}"), false));
    struct field_reader reader = {.frame = &frame};
    assert_int_equal(need_int(&reader, "a", 0, 5), 5);
    assert_int_equal(optional_int(&reader, "c", 0, 5, 9), 9);
    assert_null(reader.bad_key);
    need_int(&reader, "a", 0, 4);
    need_int(&reader, "b", 0, 4);
    assert_string_equal(reader.bad_key, "a");
    assert_string_equal(reader.problem, "is out of range");
}

static void check_capture(const struct json *capture)
{
    struct bytes hex = json_text_field(capture, "hex");
    struct buffer wire = {0};
    for (size_t i = 0; i < hex.size; i += 2) {
        char pair[] = {(char)hex.data[i], (char)hex.data[i + 1], '\0'};
        buffer_add_byte(&wire, (uint8_t)strtoul(pair, NULL, 16));
    }
    assert_true(decode(buffer_bytes(&wire)) && used == wire.size);
    buffer_free(&wire);

    const struct json *header = json_field(capture, "header");
    assert_int_equal(frame.code, json_int_field(header, "code", -1));
    assert_int_equal(frame.opaque, json_int_field(header, "opaque", -1));
    assert_int_equal(frame.flags, json_int_field(header, "flag", -1));
    assert_int_equal(frame.body.size, json_int_field(capture, "bodyLen", 0));
    assert_true(bytes_equal(frame.remark, json_text_field(header, "remark")));
    JSON_FOREACH (field, json_field(header, "extFields"))
        assert_true(
            bytes_equal(frame_field(&frame, (const char *)field->key->text.data), field->text));
}

static void frames_captured_from_apache_are_read(void **state)
{
    (void)state;
    const char *shared = getenv("GANTRY_SHARED");
    char *path = text_format("%s/reference/frames-4.9.8.jsonl", shared ? shared : SHARED_FOLDER);
    struct buffer file = {0};
    bool present = file_read(path, 1 << 20, &file, &err);
    free(path);
    if (!present) {
        buffer_free(&file);
        print_message("needs ../shared\n");
        skip();
    }
    int count = 0;
    struct bytes rest = buffer_bytes(&file);
    for (struct bytes line; bytes_split(&rest, '\n', &line); count++) {
        const struct json *capture = json_parse(line, &err);
        check_capture(capture);
        json_free(capture);
    }
    assert_int_equal(count, 114);
    buffer_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_header_as_other_clients_write_it_is_read),
        cmocka_unit_test(escapes_become_utf8),
        cmocka_unit_test(malformed_headers_are_refused),
        cmocka_unit_test(limits_refuse_from_the_first_bytes),
        cmocka_unit_test(any_frame_survives_encoding_and_damage_stays_in_bounds),
        cmocka_unit_test(a_field_reader_keeps_the_first_problem),
        cmocka_unit_test(frames_captured_from_apache_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
