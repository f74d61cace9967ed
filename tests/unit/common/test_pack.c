#include "common/pack.h"
#include "tests/unit/common/scratch.h"

static void assert_refused(struct bytes input, const char *cause)
{
    msgpack_unpacked out;
    struct error err;
    assert_false(unpack(input, &out, &err));
    assert_contains(err.text, cause);
}

static void fields_read_back_and_any_cut_is_refused(void **state)
{
    (void)state;
    static const uint8_t long_value[300];
    struct buffer out = {0};
    pack_map(&out, 5);
    pack_int_field(&out, "low", INT64_MIN);
    pack_bool_field(&out, "flag", true);
    pack_text_field(&out, "empty", NO_BYTES);
    pack_binary_field(&out, "long", (struct bytes){long_value, sizeof long_value});
    pack_text(&out, BYTES("list"));
    pack_array(&out, 63);
    for (int shift = 0; shift < 63; shift++)
        pack_int(&out, INT64_C(1) << shift);

    msgpack_unpacked root;
    struct error err;
    assert_true(unpack(buffer_bytes(&out), &root, &err));
    assert_int_equal(packed_int_field(&root.data, "low", 0), INT64_MIN);
    assert_true(packed_bool_field(&root.data, "flag", false));
    assert_text(packed_bytes_field(&root.data, "empty"), "");
    assert_int_equal(packed_bytes_field(&root.data, "long").size, sizeof long_value);
    assert_int_equal(packed_int(packed_item(packed_field(&root.data, "list"), 40), 0), INT64_C(1)
                                                                                           << 40);
    assert_int_equal(packed_int_field(&root.data, "flag", 9), 9);
    assert_null(packed_bytes_field(&root.data, "absent").data);
    msgpack_unpacked_destroy(&root);

    for (size_t size = 0; size < out.size; size++)
        assert_refused((struct bytes){out.data, size}, "cut short");
    buffer_add_byte(&out, 0);
    assert_refused(buffer_bytes(&out), "follow");
    buffer_free(&out);
}

static void every_first_byte_is_sized_as_the_library_sizes_it(void **state)
{
    (void)state;
    uint8_t input[40] = {0};
    for (int first = 0; first < 256; first++) {
        input[0] = (uint8_t)first;
        msgpack_unpacked root;
        msgpack_unpacked_init(&root);
        size_t size = 0;
        bool valid = msgpack_unpack_next(&root, (char *)input, sizeof input, &size) ==
                     MSGPACK_UNPACK_SUCCESS;
        msgpack_unpacked_destroy(&root);
        struct error err;
        assert_int_equal(unpack((struct bytes){input, MAX_OF(size, 1)}, &root, &err), valid);
        msgpack_unpacked_destroy(&root);
    }
}

static void huge_counts_and_deep_nesting_are_refused(void **state)
{
    (void)state;
    assert_refused(BYTES("\xdd\xff\xff\xff\xff\x01"), "cut short");
    uint8_t deep[PACK_MAX_DEPTH + 2] = {0};
    memset(deep, 0x91, PACK_MAX_DEPTH + 1);
    assert_refused((struct bytes){deep, sizeof deep}, "nested");
}

static void a_long_array_is_read_apart_from_the_rest_of_its_map(void **state)
{
    (void)state;
    struct buffer map = {0}, rest = {0};
    pack_map(&map, 3);
    pack_int_field(&map, "before", 1);
    pack_text(&map, BYTES("list"));
    pack_array(&map, 4);
    pack_binary(&map, BYTES("binary"));
    pack_array(&map, 1);
    pack_text(&map, BYTES("nested"));
    pack_binary(&map, NO_BYTES);
    pack_text(&map, BYTES("text"));
    pack_int_field(&map, "after", 2);

    struct bytes items;
    struct error err;
    assert_true(packed_split_array(buffer_bytes(&map), "list", &rest, &items, &err));
    assert_true(bytes_equal(packed_take_bytes(&items), BYTES("binary")));
    assert_null(packed_take_bytes(&items).data);
    assert_non_null(packed_take_bytes(&items).data);
    assert_true(bytes_equal(packed_take_bytes(&items), BYTES("text")));
    assert_int_equal(items.size, 0);
    msgpack_unpacked root;
    assert_true(unpack(buffer_bytes(&rest), &root, &err));
    assert_int_equal(packed_int_field(&root.data, "before", 0), 1);
    assert_int_equal(packed_count(packed_field(&root.data, "list")), 0);
    assert_int_equal(packed_int_field(&root.data, "after", 0), 2);
    msgpack_unpacked_destroy(&root);

    assert_true(packed_split_array(buffer_bytes(&map), "after", &rest, &items, &err));
    assert_int_equal(items.size, 0);
    buffer_add_byte(&map, 0);
    for (size_t size = 0; size <= map.size; size++)
        assert_int_equal(
            packed_split_array((struct bytes){map.data, size}, "list", &rest, &items, &err),
            size == map.size - 1);
    buffer_free(&rest);
    buffer_free(&map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_read_back_and_any_cut_is_refused),
        cmocka_unit_test(every_first_byte_is_sized_as_the_library_sizes_it),
        cmocka_unit_test(huge_counts_and_deep_nesting_are_refused),
        cmocka_unit_test(a_long_array_is_read_apart_from_the_rest_of_its_map),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
