#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/definitions.h"
#include "common/parts.h"

#include <cmocka.h>

#define NAME BYTES("shop")

static bool has(const struct definitions *table, const char *key)
{
    struct parts parts = {0};
    assert_true(parts_read(definitions_get(table, DEFINED_POLICY, NAME), &parts));
    bool is_there = parts_get(&parts, bytes_of(key)).data != NULL;
    parts_free(&parts);
    return is_there;
}

/* A NULL value removes the part, and a NULL key all of them. */
static void edit(struct definitions *table, const char *key, const char *value)
{
    bool revokes = !value || strcmp(value, "deny") == 0;
    const struct definition *old = definitions_find(table, DEFINED_POLICY, NAME);
    struct parts parts = {0};
    struct buffer out = {0};
    assert_true(parts_read(old ? old->value : NO_BYTES, &parts));
    if (key)
        parts_put(&parts, bytes_of(key), bytes_of(value), revokes ? PART_REVOCATION : PART_EDIT);
    else
        parts_remove_all(&parts);
    parts_write(&parts, &out);
    definitions_merge(table, &(struct definition){DEFINED_POLICY, NAME, buffer_bytes(&out), 1,
                                                  old ? old->revision + 1 : 1});
    parts_free(&parts);
    buffer_free(&out);
}

static void tell(const struct definitions *from, struct definitions *to)
{
    definitions_merge(to, definitions_find(from, DEFINED_POLICY, NAME));
}

static int make_pair(void **state)
{
    static struct definitions *pair[2];
    pair[0] = definitions_new();
    pair[1] = definitions_new();
    edit(pair[0], "one", "x");
    edit(pair[0], "two", "x");
    tell(pair[0], pair[1]);
    *state = pair;
    return 0;
}

static int free_pair(void **state)
{
    struct definitions **pair = *state;
    definitions_free(pair[0]);
    definitions_free(pair[1]);
    return 0;
}

static void meet(struct definitions **pair)
{
    tell(pair[0], pair[1]);
    tell(pair[1], pair[0]);
    const struct definition *a = definitions_find(pair[0], DEFINED_POLICY, NAME);
    const struct definition *b = definitions_find(pair[1], DEFINED_POLICY, NAME);
    assert_false(definition_outranks(a, b) || definition_outranks(b, a));
}

static void removals_on_both_sides_outlast_later_edits(void **state)
{
    struct definitions **pair = *state;
    edit(pair[0], "one", NULL);
    edit(pair[1], "two", NULL);
    edit(pair[1], "one", "y");
    edit(pair[1], "new", "x");
    meet(pair);
    assert_true(!has(pair[0], "one") && !has(pair[0], "two") && has(pair[0], "new"));
    edit(pair[1], "one", "x");
    meet(pair);
    assert_true(has(pair[0], "one"));
}

static void removing_all_takes_unseen_parts_too(void **state)
{
    struct definitions **pair = *state;
    edit(pair[0], NULL, NULL);
    edit(pair[0], "after", "x");
    edit(pair[1], "unseen", "x");
    meet(pair);
    assert_true(!has(pair[1], "one") && !has(pair[1], "unseen") && has(pair[1], "after"));
}

static void old_removals_are_dropped_and_still_hold(void **state)
{
    struct definitions **pair = *state;
    edit(pair[0], "one", NULL);
    for (int i = 0; i < 200; i++) {
        char key[512];
        (void)snprintf(key, sizeof key, "%500d", i);
        edit(pair[0], key, "x");
        edit(pair[0], key, NULL);
    }
    assert_in_range(definitions_get(pair[0], DEFINED_POLICY, NAME).size, 1, 20000);
    edit(pair[1], "one", "y");
    meet(pair);
    assert_true(!has(pair[1], "one") && has(pair[1], "two"));
}

static void dropping_old_removals_spares_a_denial_on_its_way(void **state)
{
    struct definitions **pair = *state;
    for (int i = 0; i < 100; i++) {
        char key[512], denied[16];
        (void)snprintf(key, sizeof key, "%500d", i);
        (void)snprintf(denied, sizeof denied, "denied %d", i);
        edit(pair[1], denied, "deny");
        edit(pair[0], key, "x");
        edit(pair[0], key, NULL);
        meet(pair);
        assert_true(has(pair[0], denied) && !has(pair[1], key));
    }
}

static void a_merger_over_the_limit_has_no_parts(void **state)
{
    struct definitions **pair = *state;
    static char large[40000];
    memset(large, 'x', sizeof large - 1);
    edit(pair[0], "left", large);
    edit(pair[1], "right", large);
    meet(pair);
    assert_true(!has(pair[0], "one") && !has(pair[0], "left") && !has(pair[0], "right"));
}

#define PAIRED(test) cmocka_unit_test_setup_teardown(test, make_pair, free_pair)

int main(void)
{
    const struct CMUnitTest tests[] = {
        PAIRED(removals_on_both_sides_outlast_later_edits),
        PAIRED(removing_all_takes_unseen_parts_too),
        PAIRED(old_removals_are_dropped_and_still_hold),
        PAIRED(dropping_old_removals_spares_a_denial_on_its_way),
        PAIRED(a_merger_over_the_limit_has_no_parts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
