#include "store/recovery/blank.h"

#include "common/memory.h"
#include "common/pack.h"
#include "store/internal.h"
#include "store/queue/queues.h"

struct blank_snapshot {
    struct queues *queues; /* In memory only. */
};

struct blank_snapshot *blank_snapshot_new(struct store *store)
{
    struct blank_snapshot *snapshot = NEW(struct blank_snapshot);
    snapshot->queues = queues_new(store->loop, "", store->settings);
    return snapshot;
}

void blank_snapshot_add(struct blank_snapshot *snapshot, struct bytes topic, int64_t queue_id,
                        int64_t next_offset)
{
    if (next_offset <= 0 || queue_id < 0 || queue_id > INT32_MAX || topic.size == 0 ||
        topic.size > topic_max_bytes(topic))
        return;
    struct record last = {.topic = topic,
                          .queue_id = (int32_t)queue_id,
                          .queue_offset = (uint64_t)next_offset - 1,
                          .size = RECORD_MIN_BYTES};
    queues_add(snapshot->queues, &last);
}

void blank_snapshot_encode(struct blank_snapshot *snapshot, uint64_t log_first, struct buffer *out)
{
    struct buffer queues = {0};
    struct buffer parts = {0};
    queues_save(snapshot->queues, &queues);
    pack_map(&parts, 0);
    struct checkpoint checkpoint = {.place = {log_first, log_first, log_first, NO_RECORD},
                                    .queues = buffer_bytes(&queues),
                                    .parts = buffer_bytes(&parts)};
    checkpoint_encode(&checkpoint, out);
    buffer_free(&queues);
    buffer_free(&parts);
}

void blank_snapshot_free(struct blank_snapshot *snapshot)
{
    queues_free(snapshot->queues);
    free(snapshot);
}
