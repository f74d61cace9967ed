#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "node/broker/pop/inflight_queue.h"

#define OFFSETS 200
#define DAY_MS (24 * 3600 * 1000LL)

static int draw(uint64_t *random, int limit)
{
    *random = *random * 6364136223846793005u + 1442695040888963407u;
    return (int)((*random >> 33) % (uint64_t)limit);
}

/* visible_ms is 0 for an offset that is not in flight. */
static void compare_with_a_scan(struct inflight_queue *inflight_queue,
                                const int64_t visible_ms[OFFSETS], int64_t now_ms)
{
    struct due_inflight due;
    inflight_queue_due(inflight_queue, now_ms, 0, &due);
    size_t count = 0;
    size_t listed = 0;
    int64_t next_ms = INT64_MAX;
    for (uint64_t offset = 0; offset < OFFSETS; offset++) {
        if (!visible_ms[offset])
            continue;
        if (count++ == 0)
            assert_int_equal(inflight_queue_lowest(inflight_queue), offset);
        if (visible_ms[offset] > now_ms)
            next_ms = MIN_OF(next_ms, visible_ms[offset]);
        else if (listed < DUE_MAX)
            assert_int_equal(due.offsets[listed++], offset);
    }
    assert_int_equal(inflight_queue_count(inflight_queue), count);
    assert_int_equal(due.count, listed);
    assert_int_equal(due.next_visible_ms, next_ms);
    assert_int_equal(due.any_hidden, next_ms != INT64_MAX);
}

static void the_index_agrees_with_a_scan(void **state)
{
    (void)state;
    struct inflight_queue inflight_queue = {0};
    int64_t visible_ms[OFFSETS] = {0};
    uint64_t random = 1;
    for (int64_t now_ms = 1; now_ms < 20000; now_ms++) {
        uint64_t offset = (uint64_t)draw(&random, OFFSETS);
        visible_ms[offset] = draw(&random, 3) ? now_ms + draw(&random, 800) : 0;
        if (visible_ms[offset])
            inflight_queue_put(&inflight_queue, offset,
                               &(struct inflight_message){now_ms, visible_ms[offset]});
        else
            inflight_queue_remove(&inflight_queue, offset);
        compare_with_a_scan(&inflight_queue, visible_ms, now_ms);
    }
    inflight_queue_clear(&inflight_queue);
}

static void many_that_fall_due_at_once_are_revealed_over_several_calls(void **state)
{
    (void)state;
    struct inflight_queue inflight_queue = {0};
    struct due_inflight due;
    for (uint64_t offset = 0; offset < 10000; offset++)
        inflight_queue_put(&inflight_queue, offset, &(struct inflight_message){1, 100});
    inflight_queue_due(&inflight_queue, 100, 0, &due);
    assert_true(due.any_hidden && due.next_visible_ms == 100 && due.offsets[0] == 0);
    inflight_queue_due(&inflight_queue, 100, 0, &due);
    inflight_queue_due(&inflight_queue, 100, 0, &due);
    assert_false(due.any_hidden);
    inflight_queue_clear(&inflight_queue);
}

static void a_inflight_from_the_future_waits_its_own_time_from_now(void **state)
{
    (void)state;
    struct inflight_queue inflight_queue = {0};
    struct due_inflight due;
    inflight_queue_put(&inflight_queue, 0, &(struct inflight_message){DAY_MS, DAY_MS + 500});
    inflight_queue_put(&inflight_queue, 1, &(struct inflight_message){1, DAY_MS});
    inflight_queue_due(&inflight_queue, 1000, 0, &due);
    assert_true(due.count == 0 && due.next_visible_ms == 1500);
    inflight_queue_due(&inflight_queue, 1500, 0, &due);
    assert_true(due.count == 1 && due.offsets[0] == 0 && due.next_visible_ms == DAY_MS);
    inflight_queue_clear(&inflight_queue);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_index_agrees_with_a_scan),
        cmocka_unit_test(many_that_fall_due_at_once_are_revealed_over_several_calls),
        cmocka_unit_test(a_inflight_from_the_future_waits_its_own_time_from_now)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
