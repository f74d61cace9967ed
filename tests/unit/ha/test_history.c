#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/bytes.h"
#include "ha/decide/history.h"

#define AT(term, offset)                                                                           \
    {                                                                                              \
        {term, 0, 7}, offset, false                                                                \
    }
#define LOG(table, first, end) (&(struct history){table, COUNT_OF(table), first, end})
#define APACHE_LOG(first, end) (&(struct history){NULL, 0, first, end})

static void assert_common(const struct history *ours, const struct history *theirs,
                          enum kinship kinship, uint64_t end)
{
    struct common_history common = history_in_common(ours, theirs);
    assert_int_equal(common.kinship, kinship);
    assert_int_equal(common.end, end);
}

static void a_promotion_outranks_any_number_of_restarts(void **state)
{
    (void)state;
    assert_true(epoch_compare((struct epoch){1, 1, 1}, (struct epoch){0, 99, 99}) > 0);
    assert_true(epoch_compare((struct epoch){1, 0, 0}, (struct epoch){1, 1, 1}) < 0);
    assert_int_equal(epoch_compare((struct epoch){1, 2, 3}, (struct epoch){1, 2, 3}), 0);
}

static void logs_agree_up_to_the_shorter_end_of_their_newest_shared_epoch(void **state)
{
    (void)state;
    const struct epoch_start odd[] = {AT(1, 0), AT(3, 50), AT(5, 70)};
    const struct epoch_start even[] = {AT(1, 0), AT(2, 40), AT(4, 60), AT(6, 80)};
    assert_common(LOG(odd, 0, 90), LOG(even, 0, 100), KIN_SHARED, 40);
    assert_common(LOG(even, 0, 100), LOG(odd, 0, 90), KIN_SHARED, 40);
    assert_common(LOG(odd, 0, 75), LOG(odd, 0, 90), KIN_SHARED, 75);
}

static void the_same_numbers_with_another_id_or_offset_are_another_epoch(void **state)
{
    (void)state;
    const struct epoch_start ours[] = {AT(1, 0)}, twin[] = {{{1, 0, 8}, 0, false}};
    const struct epoch_start moved[] = {AT(1, 10)};
    assert_common(LOG(ours, 0, 50), LOG(twin, 0, 50), KIN_NONE, 0);
    assert_common(LOG(ours, 0, 50), LOG(moved, 0, 50), KIN_NONE, 0);
}

static void epochs_beyond_the_end_do_not_count(void **state)
{
    (void)state;
    const struct epoch_start table[] = {AT(1, 0), AT(2, 40)};
    assert_int_equal(history_last_epoch(LOG(table, 20, 40)).term, 1);
    assert_common(LOG(table, 20, 30), LOG(table, 20, 90), KIN_SHARED, 30);
}

static void epoch_zero_is_left_to_be_compared_by_content(void **state)
{
    (void)state;
    const struct epoch_start table[] = {AT(1, 100)};
    assert_common(APACHE_LOG(0, 120), LOG(table, 64, 200), KIN_BY_CONTENT, 100);
    assert_int_equal(history_in_common(APACHE_LOG(0, 120), LOG(table, 64, 200)).first, 64);
    assert_common(APACHE_LOG(0, 60), LOG(table, 64, 200), KIN_UNPROVEN, 0);
    assert_common(APACHE_LOG(0, 120), LOG(table, 128, 200), KIN_NONE, 0);
    assert_common(APACHE_LOG(0, 0), LOG(table, 64, 200), KIN_SHARED, 0);
}

static void only_a_lossy_epoch_after_the_shared_part_excuses_a_cut(void **state)
{
    (void)state;
    const struct epoch_start table[] = {AT(1, 0), {{2, 0, 7}, 40, true}, AT(3, 60)};
    const struct epoch_start before[] = {AT(1, 0)};
    assert_true(history_in_common(LOG(before, 0, 50), LOG(table, 0, 90)).lossy);
    assert_false(history_in_common(LOG(table, 0, 50), LOG(table, 0, 90)).lossy);
}

static void a_later_epoch_beats_a_longer_log(void **state)
{
    (void)state;
    const struct epoch_start older[] = {AT(1, 0)}, newer[] = {AT(1, 0), AT(2, 40)};
    assert_true(history_compare(LOG(newer, 0, 50), LOG(older, 0, 90)) > 0);
    assert_true(history_compare(LOG(newer, 0, 50), LOG(newer, 0, 51)) < 0);
}

static void a_table_out_of_order_is_invalid(void **state)
{
    (void)state;
    const struct epoch_start epochs[] = {AT(2, 0), AT(1, 40)}, offsets[] = {AT(1, 40), AT(2, 40)};
    assert_false(history_is_valid(LOG(epochs, 0, 50)));
    assert_false(history_is_valid(LOG(offsets, 0, 50)));
    assert_false(history_is_valid(APACHE_LOG(2, 1)));
    assert_true(history_is_valid(APACHE_LOG(1, 1)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_promotion_outranks_any_number_of_restarts),
        cmocka_unit_test(logs_agree_up_to_the_shorter_end_of_their_newest_shared_epoch),
        cmocka_unit_test(the_same_numbers_with_another_id_or_offset_are_another_epoch),
        cmocka_unit_test(epochs_beyond_the_end_do_not_count),
        cmocka_unit_test(epoch_zero_is_left_to_be_compared_by_content),
        cmocka_unit_test(only_a_lossy_epoch_after_the_shared_part_excuses_a_cut),
        cmocka_unit_test(a_later_epoch_beats_a_longer_log),
        cmocka_unit_test(a_table_out_of_order_is_invalid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
