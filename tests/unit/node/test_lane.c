#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "node/pop/lane.h"

#define OFFSETS 200
#define DAY_MS (24 * 3600 * 1000LL)

static int draw(uint64_t *random, int limit)
{
    *random = *random * 6364136223846793005u + 1442695040888963407u;
    return (int)((*random >> 33) % (uint64_t)limit);
}

/* visible_ms is 0 for an offset that is not in flight. */
static void compare_with_a_scan(struct lane *lane, const int64_t visible_ms[OFFSETS],
                                int64_t now_ms)
{
    struct due_flights due;
    lane_due(lane, now_ms, 0, &due);
    size_t count = 0;
    size_t listed = 0;
    int64_t next_ms = INT64_MAX;
    for (uint64_t offset = 0; offset < OFFSETS; offset++) {
        if (!visible_ms[offset])
            continue;
        if (count++ == 0)
            assert_int_equal(lane_lowest(lane), offset);
        if (visible_ms[offset] > now_ms)
            next_ms = MIN_OF(next_ms, visible_ms[offset]);
        else if (listed < DUE_MAX)
            assert_int_equal(due.offsets[listed++], offset);
    }
    assert_int_equal(lane_count(lane), count);
    assert_int_equal(due.count, listed);
    assert_int_equal(due.next_visible_ms, next_ms);
    assert_int_equal(due.any_hidden, next_ms != INT64_MAX);
}

static void the_index_agrees_with_a_scan(void **state)
{
    (void)state;
    struct lane lane = {0};
    int64_t visible_ms[OFFSETS] = {0};
    uint64_t random = 1;
    for (int64_t now_ms = 1; now_ms < 20000; now_ms++) {
        uint64_t offset = (uint64_t)draw(&random, OFFSETS);
        visible_ms[offset] = draw(&random, 3) ? now_ms + draw(&random, 800) : 0;
        if (visible_ms[offset])
            lane_put(&lane, offset, &(struct flight){now_ms, visible_ms[offset]});
        else
            lane_remove(&lane, offset);
        compare_with_a_scan(&lane, visible_ms, now_ms);
    }
    lane_clear(&lane);
}

static void many_that_fall_due_at_once_are_revealed_over_several_calls(void **state)
{
    (void)state;
    struct lane lane = {0};
    struct due_flights due;
    for (uint64_t offset = 0; offset < 10000; offset++)
        lane_put(&lane, offset, &(struct flight){1, 100});
    lane_due(&lane, 100, 0, &due);
    assert_true(due.any_hidden && due.next_visible_ms == 100 && due.offsets[0] == 0);
    lane_due(&lane, 100, 0, &due);
    lane_due(&lane, 100, 0, &due);
    assert_false(due.any_hidden);
    lane_clear(&lane);
}

static void a_flight_from_the_future_waits_its_own_time_from_now(void **state)
{
    (void)state;
    struct lane lane = {0};
    struct due_flights due;
    lane_put(&lane, 0, &(struct flight){DAY_MS, DAY_MS + 500});
    lane_put(&lane, 1, &(struct flight){1, DAY_MS});
    lane_due(&lane, 1000, 0, &due);
    assert_true(due.count == 0 && due.next_visible_ms == 1500);
    lane_due(&lane, 1500, 0, &due);
    assert_true(due.count == 1 && due.offsets[0] == 0 && due.next_visible_ms == DAY_MS);
    lane_clear(&lane);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_index_agrees_with_a_scan),
        cmocka_unit_test(many_that_fall_due_at_once_are_revealed_over_several_calls),
        cmocka_unit_test(a_flight_from_the_future_waits_its_own_time_from_now)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
