#include "store/bucket/point.h"
#include "tests/unit/store/rig.h"

static bool is_whole(uint64_t second_first, uint64_t second_end, uint64_t log_end)
{
    struct object_id ids[] = {{4096, 8100}, {second_first, second_end}};
    struct restore_point point = {
        .segment_bytes = 4096, .log_first = 4096, .log_end = log_end, .objects = {ids, 2}};
    struct error err;
    return point_check_log(&point, &err);
}

static void only_a_segments_end_marker_may_be_without_an_object(void **state)
{
    (void)state;
    assert_true(is_whole(8100, 8150, 8150));
    assert_true(is_whole(8100, 8150, 8192));
    assert_true(is_whole(8192, 9000, 9000));
    assert_false(is_whole(8150, 8192, 8192));
    assert_false(is_whole(8192, 9000, 9100));
    assert_false(is_whole(12288, 13000, 13000));
    assert_false(is_whole(8100, 8192, 12288));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_segments_end_marker_may_be_without_an_object),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
