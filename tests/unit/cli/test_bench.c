#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cli/bench/histogram.h"
#include "cli/bench/sent_messages.h"

static void percentiles_are_rounded_up_by_under_two_percent(void **state)
{
    (void)state;
    static struct histogram histogram;
    assert_int_equal(histogram_percentile_ns(&histogram, 0.5), 0);
    for (int64_t ns = 1; ns <= 1000000; ns++)
        histogram_add(&histogram, ns);
    assert_int_equal(histogram_percentile_ns(&histogram, 0.0000095), 10);
    assert_in_range(histogram_percentile_ns(&histogram, 0.5), 500000, 508000);
    assert_in_range(histogram_percentile_ns(&histogram, 0.99), 990000, 1000000);
    histogram_add(&histogram, INT64_MAX);
    assert_int_equal(histogram_percentile_ns(&histogram, 1), INT64_MAX);
}

static void an_offset_acknowledged_twice_is_noticed(void **state)
{
    (void)state;
    struct sent_messages sent_messages = {.first_offset = 10};
    uint64_t number;
    assert_true(sent_messages_note(&sent_messages, 12, 0));
    assert_true(sent_messages_note(&sent_messages, 10, 7));
    assert_false(sent_messages_note(&sent_messages, 12, 8));
    assert_false(sent_messages_note(&sent_messages, 9, 8));
    assert_false(sent_messages_note(&sent_messages, INT64_MAX, 8));
    assert_true(sent_messages_find(&sent_messages, 12, &number) && number == 0);
    assert_false(sent_messages_find(&sent_messages, 11, &number));
    buffer_free(&sent_messages.entries);
}

static void a_changed_or_misplaced_body_is_noticed(void **state)
{
    (void)state;
    struct bodies bodies;
    uint8_t body[100];
    bodies_init(&bodies, sizeof body);
    body_write(&bodies, 5, 123, body);
    assert_true(body_matches(&bodies, 5, (struct bytes){body, sizeof body}));
    assert_false(body_matches(&bodies, 6, (struct bytes){body, sizeof body}));
    assert_false(body_matches(&bodies, 5, (struct bytes){body, sizeof body - 1}));
    body[99] ^= 1;
    assert_false(body_matches(&bodies, 5, (struct bytes){body, sizeof body}));
    bodies_free(&bodies);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(percentiles_are_rounded_up_by_under_two_percent),
        cmocka_unit_test(an_offset_acknowledged_twice_is_noticed),
        cmocka_unit_test(a_changed_or_misplaced_body_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
