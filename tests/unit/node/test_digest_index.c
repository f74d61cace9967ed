#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "node/broker/send/digest_index.h"

#define THINGS 64
#define LIMIT 16

/* Four at a time share the half that is hashed, so runs of slots grow long and wrap around. */
static void an_index_agrees_with_an_array(void **state)
{
    (void)state;
    uint8_t things[THINGS][DIGEST_BYTES];
    bool is_in[THINGS] = {false};
    for (uint64_t i = 0; i < THINGS; i++) {
        store_be64(things[i], i / 4 * UINT64_C(0x9E3779B97F4A7C15));
        store_be64(things[i] + 8, i);
    }
    struct digest_index index;
    digest_index_init(&index, LIMIT);
    uint64_t random = 1;
    for (int round = 0; round < 20000; round++) {
        random = random * UINT64_C(6364136223846793005) + 1;
        size_t chosen = (random >> 40) % THINGS;
        if (!is_in[chosen] && index.count > LIMIT)
            continue;
        if (is_in[chosen])
            digest_index_remove(&index, things[chosen]);
        else
            digest_index_add(&index, things[chosen]);
        is_in[chosen] = !is_in[chosen];
        for (size_t i = 0; i < THINGS; i++)
            assert_ptr_equal(digest_index_find(&index, things[i]), is_in[i] ? things[i] : NULL);
    }
    digest_index_free(&index);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(an_index_agrees_with_an_array)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
