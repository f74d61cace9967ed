#include <errno.h>

#include "common/buffer.h"
#include "common/error.h"
#include "common/unicode.h"
#include "tests/unit/common/scratch.h"

static void numbers_survive_formatting_and_parsing(void **state)
{
    (void)state;
    const int64_t values[] = {0, -1, 9, 10, 4096, INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        char digits[DECIMAL_MAX_BYTES];
        struct bytes text = {(uint8_t *)digits, format_decimal(digits, values[i])};
        int64_t parsed = 1;
        assert_true(bytes_to_int(text, &parsed));
        assert_int_equal(parsed, values[i]);
    }
}

static void only_a_whole_number_that_fits_is_read(void **state)
{
    (void)state;
    const char *const bad[] = {"",
                               "-",
                               "1 ",
                               "1.0",
                               "0x10",
                               "9223372036854775808",
                               "-9223372036854775809",
                               "99999999999999999999"};
    int64_t value = 7;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(bytes_to_int(bytes_of(bad[i]), &value));
    assert_int_equal(value, 7);
    assert_true(bytes_to_int(BYTES("010"), &value));
    assert_int_equal(value, 10);
}

static void splitting_keeps_empty_parts_but_not_a_last_one(void **state)
{
    (void)state;
    const char *const parts[] = {"a", "", " b\t"};
    struct bytes rest = BYTES("a;; b\t;");
    struct bytes part;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        assert_true(bytes_split(&rest, ';', &part));
        assert_text(part, parts[i]);
    }
    assert_text(bytes_trim(part), "b");
    assert_false(bytes_split(&rest, ';', &part));
}

static void a_buffer_prints_text_of_any_length(void **state)
{
    (void)state;
    struct buffer buffer = {0};
    for (int width = 1; width < 600; width++) {
        size_t before = buffer.size;
        buffer_printf(&buffer, "%*s", width, "x");
        assert_int_equal(buffer.size, before + (size_t)width);
        assert_int_equal(buffer.data[buffer.size - 1], 'x');
    }
    buffer_consume(&buffer, buffer.size - 2);
    assert_text(buffer_bytes(&buffer), " x");
    buffer_free(&buffer);
}

static void an_error_gathers_context_and_keeps_its_code(void **state)
{
    (void)state;
    struct error err;
    assert_false(error_from_errno(&err, ENOSPC, "cannot write %s", "a"));
    assert_false(error_context(&err, "topic %d", 3));
    assert_false(error_hint(&err, "free some"));
    assert_string_equal(err.text, "topic 3: cannot write a: No space left on device; free some");
    assert_int_equal(err.system_code, ENOSPC);

    error_context(&err, "%600s", "long");
    error_hint(&err, "more");
    assert_int_equal(strlen(err.text), sizeof err.text - 1);
}

static void utf8_is_checked_strictly(void **state)
{
    (void)state;
    assert_true(utf8_is_valid(BYTES("a\xc3\xa9\xe4\xb8\xad\xf0\x9f\x98\x80")));
    const char *const bad[] = {"\x80",  "\xc3", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80",
                               "\xe9x!"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(utf8_is_valid(bytes_of(bad[i])));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_survive_formatting_and_parsing),
        cmocka_unit_test(only_a_whole_number_that_fits_is_read),
        cmocka_unit_test(splitting_keeps_empty_parts_but_not_a_last_one),
        cmocka_unit_test(a_buffer_prints_text_of_any_length),
        cmocka_unit_test(an_error_gathers_context_and_keeps_its_code),
        cmocka_unit_test(utf8_is_checked_strictly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
