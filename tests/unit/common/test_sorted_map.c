#include "common/memory.h"
#include "common/sorted_map.h"
#include "tests/unit/common/scratch.h"

#define KEYS 6000
#define SNAPSHOTS 4

/* The value of each key, or 0. */
struct model {
    uint32_t values[KEYS];
};

static struct bytes encoded(uint32_t number, uint8_t room[4])
{
    store_be32(room, number);
    return (struct bytes){room, 4};
}

static uint32_t roll(uint64_t *dice, uint32_t sides)
{
    *dice = *dice * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(*dice >> 33) % sides;
}

static void assert_holds(const struct sorted_view *view, const struct model *model)
{
    struct sorted_cursor walk = {0};
    size_t count = 0;
    for (uint32_t key = 0; key < KEYS; key++) {
        uint8_t room[4];
        const struct sorted_entry *entry = sorted_get(view, encoded(key, room));
        assert_int_equal(entry ? load_be32(sorted_value(entry).data) : 0, model->values[key]);
        struct sorted_cursor sought = sorted_seek(view, encoded(key, room)), ahead = walk;
        assert_ptr_equal(sorted_next(view, &sought), sorted_next(view, &ahead));
        if (entry)
            assert_ptr_equal(sorted_next(view, &walk), entry);
        count += entry != NULL;
    }
    assert_null(sorted_next(view, &walk));
    assert_int_equal(view->count, count);
}

static void change(struct sorted_map *map, struct model *model, uint32_t key, uint32_t value)
{
    uint8_t key_room[4], value_room[4];
    model->values[key] = value;
    if (value)
        sorted_put(map, sorted_entry_new(encoded(key, key_room), encoded(value, value_room), 0));
    else
        sorted_remove(map, encoded(key, key_room));
}

static void a_map_and_its_snapshots_agree_with_arrays(void **state)
{
    (void)state;
    static struct model model, frozen[SNAPSHOTS];
    const struct sorted_view *snapshots[SNAPSHOTS] = {0};
    struct sorted_map map = {0};
    uint64_t dice = 1;
    for (int round = 0; round < 200; round++) {
        uint32_t puts_in_ten = roll(&dice, 11), first = roll(&dice, KEYS);
        bool in_order = roll(&dice, 2);
        for (uint32_t i = 0, count = roll(&dice, KEYS); i < count; i++)
            change(&map, &model, in_order ? (first + i) % KEYS : roll(&dice, KEYS),
                   roll(&dice, 10) < puts_in_ten ? 1 + roll(&dice, 1000) : 0);
        if (roll(&dice, 30) == 0) {
            sorted_clear(&map);
            model = (struct model){0};
        }
        assert_holds(&map.view, &model);

        uint32_t which = roll(&dice, SNAPSHOTS);
        if (snapshots[which]) {
            assert_holds(snapshots[which], &frozen[which]);
            sorted_release(snapshots[which]);
        }
        snapshots[which] = snapshots[which] ? NULL : sorted_snapshot(&map);
        frozen[which] = model;
    }
    for (size_t i = 0; i < SNAPSHOTS; i++)
        if (snapshots[i])
            sorted_release(snapshots[i]);
    sorted_clear(&map);
}

static void removals_leave_few_pages(void **state)
{
    (void)state;
    static struct model model;
    struct sorted_map map = {0};
    for (uint32_t key = 0; key < KEYS; key++)
        change(&map, &model, key, 1);
    for (uint32_t key = 0; key < KEYS; key++)
        change(&map, &model, key, key % 100 == 0);
    assert_holds(&map.view, &model);
    assert_int_equal(map.view.page_count, 1);
    sorted_clear(&map);
}

static void replaced_entries_stay_with_a_snapshot_or_are_freed_in_steps(void **state)
{
    (void)state;
    static struct model first, second;
    struct sorted_map map = {0}, other = {0};
    for (uint32_t key = 0; key < KEYS; key++)
        change(key % 2 ? &map : &other, key % 2 ? &first : &second, key, 1 + key);
    const struct sorted_view *snapshot = sorted_snapshot(&map);
    sorted_replace(&map, &other);
    assert_true(sorted_clear_some(&other));
    assert_holds(snapshot, &first);
    assert_holds(&map.view, &second);
    sorted_release(snapshot);

    uint8_t room[4];
    for (uint32_t key = 0; key < 10 * KEYS; key++)
        sorted_put(&map, sorted_entry_new(encoded(key, room), NO_BYTES, 0));
    sorted_replace(&map, &other);
    assert_int_equal(map.view.count, 0);
    assert_false(sorted_clear_some(&other));
    sorted_clear(&other);
    sorted_clear(&map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_and_its_snapshots_agree_with_arrays),
        cmocka_unit_test(removals_leave_few_pages),
        cmocka_unit_test(replaced_entries_stay_with_a_snapshot_or_are_freed_in_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
