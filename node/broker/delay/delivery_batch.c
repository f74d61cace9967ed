#include "node/broker/delay/delivery_batch.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"
#include "store/properties.h"
#include "store/replicate.h"

#define BATCH_MAX_BYTES ((size_t)256 << 10)
/* For a longer topic, IPv6 hosts, the progress record and the segment's end marker. */
#define SPARE_BYTES 1024

static bool fits(const struct store *store, const struct record *record, size_t spare_bytes)
{
    return record_encoded_size(record) + spare_bytes <= store_segment_bytes(store);
}

bool delivery_batch_check_size(const struct store *store, const struct record *record,
                               struct refusal *refusal)
{
    return fits(store, record, SPARE_BYTES) ||
           refuse(refusal, REASON_MESSAGE_TOO_LARGE,
                  "a delayed message must be %d bytes smaller than mappedFileSizeCommitLog",
                  SPARE_BYTES);
}

bool delivery_batch_may_start(const struct delivery_batch *deliveries)
{
    struct refusal refusal;
    return journal_is_master(deliveries->journal) &&
           replica_knows_time(deliveries->journal->replica) &&
           !store_is_congested(deliveries->journal->store) &&
           journal_admits(deliveries->journal, &refusal);
}

bool delivery_batch_has_room(const struct delivery_batch *deliveries, const struct record *parked)
{
    size_t limit = MIN_OF(BATCH_MAX_BYTES, store_segment_bytes(deliveries->journal->store) / 8);
    return deliveries->count == 0 || (deliveries->count < DELIVERY_BATCH_MAX_MESSAGES &&
                                      deliveries->bytes + parked->size <= limit);
}

static void give_up(const struct record *parked, struct slice slice, const char *why)
{
    log_error("the delayed message at commitlog offset %" PRIu64 " cannot be delivered: %s",
              parked->offset, why);
    slice_release(&slice);
}

static void add(struct delivery_batch *deliveries, struct record record, struct slice slice)
{
    if (record_stored_properties_size(record.properties) > PROPERTIES_MAX_BYTES ||
        !fits(deliveries->journal->store, &record, SPARE_BYTES / 2)) {
        give_up(&record, slice, "it is too large");
        return;
    }
    record.prepared_offset = 0;
    deliveries->bytes += record.size;
    deliveries->slices[deliveries->count] = slice;
    deliveries->records[deliveries->count++] = record;
}

void delivery_batch_add_delivery(struct delivery_batch *deliveries, const struct record *parked,
                                 struct slice slice)
{
    struct record record = *parked;
    int64_t queue_id = properties_get_int(parked->properties, BYTES("REAL_QID"), -1);
    record.topic = properties_get(parked->properties, BYTES("REAL_TOPIC"));
    record.queue_id = (int32_t)queue_id;
    if (record.topic.size == 0 || record.topic.size > topic_max_bytes(record.topic) ||
        queue_id < 0 || queue_id > INT32_MAX || bytes_equal(record.topic, parked->topic))
        give_up(parked, slice, "its REAL_TOPIC or REAL_QID is missing or wrong");
    else if (deletions_cover(deliveries->deletions, parked))
        slice_release(&slice);
    else
        add(deliveries, record, slice);
}

void delivery_batch_add_copy(struct delivery_batch *deliveries, const struct record *parked,
                             struct slice slice)
{
    /* The copy would lie after the deletion, and pass for a message of the next topic. */
    if (deletions_cover(deliveries->deletions, parked))
        slice_release(&slice);
    else
        add(deliveries, *parked, slice);
}

bool delivery_batch_send(struct delivery_batch *deliveries, struct bytes topic,
                         struct bytes progress)
{
    struct refusal refusal;
    deliveries->records[deliveries->count] =
        (struct record){.topic = topic, .body = progress, .born_ms = wall_ms()};
    bool ok =
        journal_append(deliveries->journal, deliveries->records, deliveries->count + 1, &refusal);
    if (!ok)
        log_warn("delayed messages wait: %s", refusal.why.text);
    while (deliveries->count > 0)
        slice_release(&deliveries->slices[--deliveries->count]);
    deliveries->bytes = 0;
    return ok;
}

static void finish_waiting(void *arg)
{
    struct parked_reader *reader = arg;
    reader->is_waiting = false;
    reader->resume(reader->arg);
}

static void wait_for_disk(struct parked_reader *reader, const struct read_miss *miss)
{
    if (reader->is_waiting)
        return;
    reader->is_waiting = true;
    store_load(reader->store, miss, finish_waiting, reader);
}

enum parked_status parked_read(struct parked_reader *reader, struct queue *queue,
                               uint64_t queue_offset, const struct queue_entry *entry,
                               struct record *record, struct slice *slice)
{
    struct read_miss miss;
    enum read_status status =
        entry && entry->size > 0
            ? store_read_record(reader->store, entry->offset, entry->size, record, slice, &miss)
            : store_read_at(reader->store, queue, queue_offset, record, slice, &miss);
    switch (status) {
    case READ_OK:
        return PARKED_READ;
    case READ_COLD:
        wait_for_disk(reader, &miss);
        return PARKED_LATER;
    case READ_DAMAGED:
    case READ_UNAVAILABLE:
        log_error("delayed messages wait: %s", miss.why.text);
        return PARKED_LATER;
    case READ_GONE:
        break;
    }
    return PARKED_LOST;
}

void parked_locate(struct parked_reader *reader, struct queue *queue, uint64_t queue_offset,
                   uint64_t *log_offset)
{
    struct queue_entry entry;
    struct read_miss miss;
    size_t count;
    queue_offset = MAX_OF(queue_offset, queue_min_offset(queue));
    if (queue_offset >= queue_max_offset(queue)) {
        *log_offset = store_ends(reader->store).applied;
        return;
    }
    enum read_status status =
        store_read_entries(reader->store, queue, queue_offset, &entry, 1, &count, &miss);
    if (status == READ_OK)
        *log_offset = entry.offset;
    else if (status == READ_COLD)
        wait_for_disk(reader, &miss);
}
