#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#include <cmocka.h>

#include "cli/shared/text.h"
#include "cli/shared/times.h"

#define NOW_MS 1896094800000 /* 2030-01-31 13:00 UTC */

static void times_are_read_in_every_form(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int64_t from_now_ms;
    } cases[] = {
        {"now", 0},
        {"90s", -90000},
        {"2d", -172800000},
        {"999999999999999d", -NOW_MS},
        {"1896094800001", 1},
        {"2030-01-31 14:00", 0},
        {"2030-01-31", -14 * 3600000LL},
        {"2030-01-31T13:00:00.5Z", 500},
        {"2030-01-31T13:00:00.123456Z", 123},
        {"2030-01-31T18:30:01+05:30", 1000},
        {"2030-07-31 15:00", 181 * 86400000LL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        int64_t time_ms;
        assert_true(parse_time(cases[i].text, NOW_MS, &time_ms, &err));
        assert_int_equal(time_ms - NOW_MS, cases[i].from_now_ms);
    }
    assert_string_equal(format_time(NOW_MS + 7).text, "2030-01-31 14:00:00.007");
}

static void doubtful_times_are_refused(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "", "15", "1896094800", "-5m", "5w", "2030-02-30", "2030-01-31 25:00", "2030-01-31 14:00x"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct error err;
        int64_t time_ms;
        assert_false(parse_time(texts[i], NOW_MS, &time_ms, &err));
    }
}

static void text_is_cut_between_characters_and_measured_in_cells(void **state)
{
    (void)state;
    struct buffer out = {0};
    add_escaped(&out, BYTES("订单\xe8\xae e\xcc\x81 and more"), 7);
    assert_true(bytes_equal(buffer_bytes(&out), BYTES("订单\\xe8\\xae e\xcc\x81...")));
    assert_int_equal(display_width(buffer_bytes(&out)), 4 + 8 + 2 + 3);
    buffer_free(&out);
}

int main(void)
{
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_are_read_in_every_form),
        cmocka_unit_test(doubtful_times_are_refused),
        cmocka_unit_test(text_is_cut_between_characters_and_measured_in_cells),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
