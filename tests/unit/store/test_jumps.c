#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "store/retention/jumps.h"

#define HOUR_MS INT64_C(3600000)
#define START_MS (1000 * HOUR_MS)

static void each_time_believes_a_jump_once_it_has_passed(void **state)
{
    (void)state;
    struct clock_jumps jumps = {0};
    int64_t jump = 9000 * HOUR_MS, now = 2 * HOUR_MS;
    clock_jumps_note(&jumps, START_MS, 0);
    clock_jumps_note(&jumps, START_MS + jump + 10, 10);
    clock_jumps_note(&jumps, START_MS + jump + now, now);
    assert_int_equal(clock_jumps_safe_now(&jumps, now, HOUR_MS), START_MS + jump + now);
    assert_int_equal(clock_jumps_safe_now(&jumps, now, 3 * HOUR_MS), START_MS + now);
    assert_int_equal(clock_jumps_safe_now(&jumps, now, INT64_MAX), START_MS + now);

    clock_jumps_note(&jumps, START_MS, now);
    assert_int_equal(clock_jumps_safe_now(&jumps, now, HOUR_MS), START_MS);
}

static void more_jumps_than_it_remembers_expire_nothing_early(void **state)
{
    (void)state;
    struct clock_jumps jumps = {0};
    for (int64_t minute = 0; minute < 5 * (int64_t)CLOCK_JUMPS_MAX; minute++) {
        int64_t now = minute * 60000;
        clock_jumps_note(&jumps, START_MS + now + minute * HOUR_MS, now);
        for (int64_t kept = 0; kept <= minute; kept++)
            assert_true(clock_jumps_safe_now(&jumps, now, kept * 60000) <=
                        START_MS + now + (minute - kept) * HOUR_MS);
    }
}

/* It runs for an hour a day, and each stop is a jump. */
static void jumps_outlive_restarts_and_are_believed_in_the_end(void **state)
{
    (void)state;
    struct clock_jumps jumps = {0};
    struct buffer saved = {0};
    for (int64_t day = 0; day < 1000; day++) {
        int64_t booted = day % 7 * 1000, stopped = booted + HOUR_MS;
        clock_jumps_load(&jumps, buffer_bytes(&saved), booted);
        clock_jumps_note(&jumps, START_MS + day * 24 * HOUR_MS, booted);
        clock_jumps_note(&jumps, START_MS + (day * 24 + 1) * HOUR_MS, stopped);
        int64_t before = clock_jumps_safe_now(&jumps, stopped, 72 * HOUR_MS) - 72 * HOUR_MS;
        int64_t expired_days = (before - START_MS) / (24 * HOUR_MS);
        if (day >= 200)
            assert_in_range(day - expired_days, 71, 110);
        saved.size = 0;
        clock_jumps_save(&jumps, stopped, &saved);
    }
    buffer_free(&saved);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_time_believes_a_jump_once_it_has_passed),
        cmocka_unit_test(more_jumps_than_it_remembers_expire_nothing_early),
        cmocka_unit_test(jumps_outlive_restarts_and_are_believed_in_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
