#include <math.h>
#include <stdlib.h>

#include "common/json.h"
#include "tests/unit/common/scratch.h"

static const char sample[] = "{\"a\":[1,-2.5E+3,true,null,\"x\\u0001\\\"\\\\\",[],{}],"
                             "\"ids\":{0:\"m\",1:\"s\"},\"queues\":{{\"topic\":\"t\"}:5}}";

static const struct json *parse(const char *text)
{
    struct error err;
    const struct json *root = json_parse(bytes_of(text), &err);
    if (!root)
        fail_msg("%s", err.text);
    return root;
}

static void assert_refused(struct bytes text, const char *cause)
{
    struct error err;
    assert_null(json_parse(text, &err));
    assert_contains(err.text, cause);
}

static void bare_and_object_keys_are_read_and_written_back(void **state)
{
    (void)state;
    const struct json *root = parse(sample);
    assert_text(json_text_field(json_field(root, "ids"), "1"), "s");
    const struct json *queue = json_first(json_field(root, "queues"));
    assert_text(json_text_field(queue->key, "topic"), "t");
    assert_int_equal(json_int(queue, 0), 5);
    struct buffer out = {0};
    json_put_value(&out, root);
    assert_text(buffer_bytes(&out), sample);
    buffer_free(&out);
    json_free(root);
}

static void escapes_become_utf8(void **state)
{
    (void)state;
    const struct json *root = parse("\xef\xbb\xbf \"\\u00E9\\ud83d\\ude00\\ud83d!\\n\\/\"\r\n");
    assert_text(json_text(root), "\xc3\xa9\xf0\x9f\x98\x80\xef\xbf\xbd!\n/");
    json_free(root);
}

static void quoted_values_count_and_others_give_the_fallback(void **state)
{
    (void)state;
    const struct json *root = parse("{\"n\":\"12\",\"b\":\"false\",\"big\":1e99,\"none\":null}");
    assert_int_equal(json_int_field(root, "n", 0), 12);
    assert_false(json_bool_field(root, "b", true));
    assert_true(json_bool_field(root, "n", true));
    assert_int_equal(json_int_field(root, "big", 7), 7);
    assert_null(json_text_field(root, "none").data);
    assert_null(json_field(json_field(root, "n"), "x"));
    json_free(root);
}

static void bad_text_is_refused_with_its_place(void **state)
{
    (void)state;
    for (size_t size = 0; size < strlen(sample); size++)
        assert_refused((struct bytes){(const uint8_t *)sample, size}, "bad JSON at byte");
    assert_refused(BYTES("{\"a\" 1}"), "byte 5: expected a colon");
    assert_refused(BYTES("[1,]"), "expected a value");
    assert_refused(BYTES("\"\\q\""), "bad escape");
    assert_refused(BYTES("{} x"), "follows");
}

static void depth_and_count_are_limited(void **state)
{
    (void)state;
    struct buffer text = {0};
    for (int i = 0; i < 1000; i++)
        buffer_add_byte(&text, '{');
    assert_refused(buffer_bytes(&text), "nested too deeply");
    text.size = 0;
    json_open_array(&text);
    for (size_t i = 0; i <= JSON_MAX_VALUES; i++)
        json_put_int(&text, 0);
    json_close_array(&text);
    assert_refused(buffer_bytes(&text), "too many values");
    buffer_free(&text);
}

static void whatever_damaged_text_parses_is_stable_when_written(void **state)
{
    (void)state;
    static const char alphabet[] = "{}[]\",:\\u01-.et ";
    unsigned seed = 1;
    int parsed = 0;
    for (int round = 0; round < 20000; round++) {
        char text[sizeof sample];
        memcpy(text, sample, sizeof sample);
        for (int i = 0; i < 2; i++)
            text[(size_t)rand_r(&seed) % strlen(sample)] =
                alphabet[(size_t)rand_r(&seed) % strlen(alphabet)];
        struct error err;
        struct buffer written[2] = {0};
        const struct json *root = json_parse(bytes_of(text), &err);
        for (int pass = 0; root && pass < 2; pass++) {
            json_put_value(&written[pass], root);
            json_free(root);
            root = json_parse(buffer_bytes(&written[pass]), &err);
            assert_non_null(root);
        }
        parsed += root != NULL;
        assert_true(bytes_equal(buffer_bytes(&written[0]), buffer_bytes(&written[1])));
        json_free(root);
        buffer_free(&written[0]);
        buffer_free(&written[1]);
    }
    assert_true(parsed > 1000);
}

static void numbers_that_json_lacks_are_written_as_null(void **state)
{
    (void)state;
    struct buffer out = {0};
    json_open_array(&out);
    json_put_double(&out, 0.25);
    json_put_double(&out, NAN);
    json_close_array(&out);
    assert_text(buffer_bytes(&out), "[0.25,null]");
    buffer_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bare_and_object_keys_are_read_and_written_back),
        cmocka_unit_test(escapes_become_utf8),
        cmocka_unit_test(quoted_values_count_and_others_give_the_fallback),
        cmocka_unit_test(bad_text_is_refused_with_its_place),
        cmocka_unit_test(depth_and_count_are_limited),
        cmocka_unit_test(whatever_damaged_text_parses_is_stable_when_written),
        cmocka_unit_test(numbers_that_json_lacks_are_written_as_null),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
