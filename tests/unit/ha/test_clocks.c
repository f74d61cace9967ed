#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "ha/decide/clocks.h"

#define RIGHT 1000000000000LL
#define DAY (24 * 3600 * 1000LL)
#define JUDGE(verdict, at_ms, ...)                                                                 \
    clocks_judge(verdict, &(struct clock_readings){.uptime_ms = (at_ms), __VA_ARGS__})

static void a_wrong_master_is_outvoted_and_expires_nothing(void **state)
{
    (void)state;
    struct clock_verdict verdict = {0};
    JUDGE(&verdict, 1, .clocks = {RIGHT + DAY, RIGHT, RIGHT + 900}, .count = 3);
    assert_int_equal(verdict.clock, RIGHT);
    assert_false(verdict.is_trusted);
    assert_true(verdict.is_certain);
}

static void one_wrong_slave_of_two_changes_nothing(void **state)
{
    (void)state;
    struct clock_verdict verdict = {0};
    JUDGE(&verdict, 1, .clocks = {RIGHT, RIGHT + DAY, RIGHT}, .count = 3);
    assert_int_equal(verdict.clock, RIGHT);
    assert_true(verdict.is_trusted);
}

static void in_a_pair_the_clock_that_jumped_loses(void **state)
{
    (void)state;
    for (int jumper = 0; jumper < 2; jumper++) {
        struct clock_verdict verdict = {0};
        JUDGE(&verdict, 1, .clocks = {RIGHT, RIGHT}, .count = 2);
        assert_true(verdict.is_trusted);
        JUDGE(&verdict, 2, .clocks = {RIGHT + DAY * (1 - jumper), RIGHT + DAY * jumper},
              .count = 2);
        assert_int_equal(verdict.clock, RIGHT);
        assert_false(verdict.is_trusted);
        JUDGE(&verdict, 3, .clocks = {RIGHT + DAY, RIGHT + DAY}, .count = 2);
        assert_int_equal(verdict.clock, RIGHT + DAY);
        assert_true(verdict.is_trusted);
    }
}

static void a_start_trusts_nothing_until_a_replica_agrees(void **state)
{
    (void)state;
    struct clock_verdict verdict = {0};
    JUDGE(&verdict, 1, .clocks = {RIGHT + DAY}, .count = 1, .silent = 1);
    assert_false(verdict.is_trusted);
    JUDGE(&verdict, 2, .clocks = {RIGHT + DAY, RIGHT}, .count = 2, .is_recalled = true,
          .recalled = RIGHT);
    assert_int_equal(verdict.clock, RIGHT);
    assert_false(verdict.is_trusted);
}

static void of_two_that_start_the_earliest_possible_clock_wins(void **state)
{
    (void)state;
    for (int wrong = 0; wrong < 4; wrong++) {
        int64_t odd = wrong < 2 ? RIGHT + DAY : RIGHT - DAY;
        int64_t own = wrong % 2 ? RIGHT : odd, other = wrong % 2 ? odd : RIGHT;
        struct clock_verdict verdict = {0};
        JUDGE(&verdict, 1, .clocks = {own}, .count = 1, .silent = 1, .log_clock = RIGHT - DAY / 2);
        JUDGE(&verdict, 9000, .clocks = {own, other}, .count = 2, .log_clock = own);
        assert_int_equal(verdict.clock, RIGHT);
        assert_false(verdict.is_trusted);
    }
}

static void a_slave_keeps_its_masters_time_through_an_election(void **state)
{
    (void)state;
    struct clock_verdict verdict = {0};
    JUDGE(&verdict, 1, .clocks = {RIGHT - DAY, RIGHT}, .count = 2, .is_told = true, .told = RIGHT);
    JUDGE(&verdict, 9000, .clocks = {RIGHT - DAY}, .count = 1, .silent = 2);
    JUDGE(&verdict, 9100, .clocks = {RIGHT - DAY, RIGHT}, .count = 2, .silent = 1);
    assert_int_equal(verdict.clock, RIGHT);
    assert_false(verdict.is_trusted);
}

static void a_lone_node_believes_a_jump_that_lasts(void **state)
{
    (void)state;
    struct clock_verdict verdict = {0};
    JUDGE(&verdict, 1, .clocks = {RIGHT}, .count = 1);
    JUDGE(&verdict, 200, .clocks = {RIGHT + DAY}, .count = 1);
    assert_int_equal(verdict.clock, RIGHT);
    assert_false(verdict.is_trusted);
    JUDGE(&verdict, 1200, .clocks = {RIGHT + DAY}, .count = 1);
    assert_int_equal(verdict.clock, RIGHT + DAY);
    assert_false(verdict.is_certain);
    JUDGE(&verdict, 1400, .clocks = {RIGHT}, .count = 1);
    JUDGE(&verdict, 2400, .clocks = {RIGHT}, .count = 1);
    assert_int_equal(verdict.clock, RIGHT);
    assert_true(verdict.is_certain);
}

static void a_lone_node_is_certain_of_its_first_clock_after_an_hour(void **state)
{
    (void)state;
    struct clock_verdict verdict = {0};
    JUDGE(&verdict, 1, .clocks = {RIGHT}, .count = 1);
    assert_true(verdict.is_trusted);
    assert_false(verdict.is_certain);
    JUDGE(&verdict, 1 + DAY / 24, .clocks = {RIGHT}, .count = 1);
    assert_true(verdict.is_certain);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrong_master_is_outvoted_and_expires_nothing),
        cmocka_unit_test(one_wrong_slave_of_two_changes_nothing),
        cmocka_unit_test(in_a_pair_the_clock_that_jumped_loses),
        cmocka_unit_test(a_start_trusts_nothing_until_a_replica_agrees),
        cmocka_unit_test(of_two_that_start_the_earliest_possible_clock_wins),
        cmocka_unit_test(a_slave_keeps_its_masters_time_through_an_election),
        cmocka_unit_test(a_lone_node_believes_a_jump_that_lasts),
        cmocka_unit_test(a_lone_node_is_certain_of_its_first_clock_after_an_hour),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
