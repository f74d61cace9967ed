#include "node/broker/transaction/orphans.h"

#include "store/read.h"

#define READ_A_STEP 256

static void note_if_orphan(struct orphans *orphans, const struct record *given_up)
{
    uint8_t key[sizeof given_up->offset];
    store_be64(key, given_up->offset);
    if (deletions_cover(orphans->deletions, given_up) &&
        !resumed_has(orphans->resumed, given_up->offset))
        table_put(&orphans->offsets, (struct bytes){key, sizeof key}, orphans);
}

void orphans_find_some(struct orphans *orphans)
{
    struct queue *queue = store_find_queue(orphans->store, BYTES(GIVEN_UP_TOPIC), 0);
    uint64_t deletions = deletions_changes(orphans->deletions);
    if (orphans->deletions_seen != deletions)
        orphans->next = 0;
    orphans->deletions_seen = deletions;
    orphans->next = MAX_OF(orphans->next, queue_min_offset(queue));
    uint64_t end = MIN_OF(queue_max_offset(queue), orphans->next + READ_A_STEP);
    for (; orphans->next < end; orphans->next++) {
        struct record record;
        struct slice slice;
        struct read_miss miss;
        enum read_status status =
            store_read_at(orphans->store, queue, orphans->next, &record, &slice, &miss);
        if (status == READ_COLD) {
            store_load(orphans->store, &miss, do_nothing, NULL);
            return;
        }
        if (status == READ_OK) {
            note_if_orphan(orphans, &record);
            slice_release(&slice);
        }
    }
}

void orphans_clear(struct orphans *orphans)
{
    table_clear(&orphans->offsets, NULL);
    orphans->next = 0;
}
