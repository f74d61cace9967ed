#include <stdio.h>
#include <stdlib.h>

#include "common/table.h"
#include "tests/unit/common/scratch.h"

#define KEYS 3000

/* Lengths from 1 to about 40, to reach every path of the hash. */
static struct bytes key_of(unsigned number)
{
    static char text[64];
    (void)snprintf(text, sizeof text, "%0*u", (int)(number % 41), number);
    return bytes_of(text);
}

static void a_table_agrees_with_an_array(void **state)
{
    (void)state;
    static char values[8];
    static void *expected[KEYS];
    struct table table = {0};
    unsigned seed = 1;
    size_t count = 0;
    for (int step = 0; step < 200000; step++) {
        unsigned number = (unsigned)rand_r(&seed) % KEYS;
        void *value = rand_r(&seed) % 2 ? &values[step % 8] : NULL;
        struct bytes key = key_of(number);
        table_prefetch(&table, key);
        assert_ptr_equal(table_get(&table, key), expected[number]);
        assert_ptr_equal(value ? table_put(&table, key, value) : table_remove(&table, key),
                         expected[number]);
        count = count + (value != NULL) - (expected[number] != NULL);
        expected[number] = value;
        assert_int_equal(table.count, count);
    }
    table_clear(&table, NULL);
}

static void entries_can_be_removed_during_a_walk(void **state)
{
    (void)state;
    struct table table = {0};
    for (unsigned i = 0; i < KEYS; i++)
        table_put(&table, key_of(i), &table);
    table_put(&table, NO_BYTES, &table);
    size_t seen = 0;
    TABLE_FOREACH (entry, &table) {
        assert_int_equal(strlen((const char *)entry.key.data), entry.key.size);
        assert_ptr_equal(table_remove(&table, entry.key), &table);
        seen++;
    }
    assert_int_equal(seen, KEYS + 1);
    assert_int_equal(table.count, 0);
    table_clear(&table, NULL);
}

static void keys_that_come_and_go_do_not_grow_it(void **state)
{
    (void)state;
    struct table table = {0};
    for (unsigned i = 0; i < 100000; i++) {
        table_put(&table, key_of(i + 4), &table);
        table_remove(&table, key_of(i));
    }
    assert_in_range(table.capacity, 4, 16);
    table_clear(&table, NULL);
}

/* With a common order, copying a large table into another would take quadratic time. */
static void two_tables_keep_the_same_keys_in_unrelated_orders(void **state)
{
    (void)state;
    static int times_among_first[KEYS];
    struct table tables[2] = {0};
    int shared = 0;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (int key = 0; key < KEYS; key++)
            table_put(&tables[i], (struct bytes){(uint8_t *)&key, sizeof key},
                      &times_among_first[key]);
        struct table_cursor at = {0};
        for (int seen = 0; seen < KEYS / 10 && table_next(&tables[i], &at); seen++)
            shared += ++*(int *)at.value == 2;
    }
    assert_in_range(shared, 0, KEYS / 20);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        table_clear(&tables[i], NULL);
}

static void a_large_table_is_whole_while_it_grows(void **state)
{
    (void)state;
    struct table table = {0};
    unsigned count = 0;
    while (!table.move)
        table_put(&table, key_of(count++), &table);
    for (size_t capacity = table.capacity; table.capacity == capacity;)
        table_put(&table, key_of(count++), &table);
    for (unsigned i = 0; i < 100 || count % 2; i++)
        table_put(&table, key_of(count++), &table);
    assert_non_null(table.move);
    for (unsigned i = 0; i < count; i += 2)
        assert_ptr_equal(table_remove(&table, key_of(i)), &table);
    size_t seen = 0;
    TABLE_FOREACH (at, &table)
        seen++;
    assert_int_equal(seen, count / 2);
    assert_int_equal(table.count, count / 2);
    for (unsigned i = count; table.move; i++)
        table_put(&table, key_of(i), &table);
    for (unsigned i = 0; i < count; i++)
        assert_ptr_equal(table_get(&table, key_of(i)), i % 2 ? &table : NULL);
    table_clear(&table, NULL);
}

/* Otherwise the first few puts after it would each meet a page fault. */
static void a_large_table_serves_from_its_old_slots_until_the_new_are_cleared(void **state)
{
    (void)state;
    struct table table = {0};
    unsigned count = 0;
    while (!table.move)
        table_put(&table, key_of(count++), &table);
    const struct table_slot *slots = table.slots;
    for (unsigned i = 0; i < 100; i++)
        table_put(&table, key_of(count++), &table);
    assert_ptr_equal(table.slots, slots);
    size_t seen = 0;
    TABLE_FOREACH (at, &table)
        seen += table_get(&table, at.key) == &table;
    assert_int_equal(seen, count);
    table_clear(&table, NULL);
}

static void a_large_table_keeps_its_order_as_it_grows(void **state)
{
    (void)state;
    struct table table = {0};
    unsigned count = 0;
    while (!table.move)
        table_put(&table, key_of(count++), &table);
    while (table.move)
        table_put(&table, key_of(count++), &table);
    uint64_t salt = table.salt;
    for (size_t capacity = table.capacity; table.capacity == capacity;)
        table_put(&table, key_of(count++), &table);
    assert_int_equal(table.salt, salt);

    for (unsigned oldest = 0; table.count > KEYS;)
        table_remove(&table, key_of(oldest++));
    for (size_t capacity = table.capacity; table.capacity == capacity; count++) {
        table_put(&table, key_of(count), &table);
        table_remove(&table, key_of(count));
    }
    assert_int_not_equal(table.salt, salt);
    table_clear(&table, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_tables_keep_the_same_keys_in_unrelated_orders),
        cmocka_unit_test(a_large_table_is_whole_while_it_grows),
        cmocka_unit_test(a_large_table_serves_from_its_old_slots_until_the_new_are_cleared),
        cmocka_unit_test(a_large_table_keeps_its_order_as_it_grows),
        cmocka_unit_test(a_table_agrees_with_an_array),
        cmocka_unit_test(entries_can_be_removed_during_a_walk),
        cmocka_unit_test(keys_that_come_and_go_do_not_grow_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
