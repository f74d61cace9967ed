/* What makes a gRPC send cheap: the check of its texts, and the free lists. */
#include <setjmp.h>
#include <stdarg.h>

#include "common/grpc/pool.h"
#include "common/memory.h"
#include "node/grpc/submission.h"

#include <cmocka.h>

static void a_bad_byte_is_found_at_any_place_in_a_text(void **state)
{
    (void)state;
    uint8_t id[19];
    Pb__SystemProperties system = PB__SYSTEM_PROPERTIES__INIT;
    PB_SET(system, message_id, pb_bytes((struct bytes){id, sizeof id}));
    Pb__Message message = PB__MESSAGE__INIT;
    message.system_properties = &system;
    PB_SET(message, body, pb_bytes(BYTES("body")));
    struct grpc_call *call = NEW(struct grpc_call);
    struct buffer room = {0};
    for (size_t at = 0; at < sizeof id; at++) {
        for (int byte = 0; byte < 256; byte++) {
            memset(id, 'x', sizeof id);
            id[at] = (uint8_t)byte;
            struct record record;
            struct sent_kind kind;
            struct bad_message bad;
            assert_int_equal(read_submission(call, &message, &room, &record, &kind, &bad),
                             byte != 1 && byte != 2 && byte < 0x80);
        }
    }
    buffer_free(&room);
    grpc_call_free(call);
}

static void the_pool_hands_out_a_kept_block_once_and_only_for_its_size(void **state)
{
    (void)state;
    pool_join();
    void *kept = pool_take(POOL_SMALL_MAX_BYTES);
    pool_give(kept, POOL_SMALL_MAX_BYTES);
    const size_t sizes[] = {POOL_LARGE_BYTES, POOL_SMALL_MAX_BYTES + POOL_STEP_BYTES,
                            POOL_SMALL_MAX_BYTES + 1, POOL_SMALL_MAX_BYTES, POOL_SMALL_MAX_BYTES};
    void *blocks[COUNT_OF(sizes)];
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        blocks[i] = pool_take(sizes[i]);
        assert_int_equal(blocks[i] == kept, i == 3 && !POOL_IS_OFF);
    }
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        pool_give(blocks[i], sizes[i]);
    pool_leave();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_byte_is_found_at_any_place_in_a_text),
        cmocka_unit_test(the_pool_hands_out_a_kept_block_once_and_only_for_its_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
