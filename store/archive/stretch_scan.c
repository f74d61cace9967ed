#include "store/archive/stretch_scan.h"

#include <errno.h>
#include <inttypes.h>

#include "common/memory.h"
#include "store/index/record_keys.h"
#include "store/log/damage.h"
#include "store/log/fetch.h"

#define MAX_RECORDS 1500000
#define MAX_KEYS 3000000
#define MAX_QUEUES 131072
#define DIGIT_BITS 8

/* A plan travels as a run, which has room for it. */
void queue_plan_add(struct buffer *plans, const struct queue_plan *plan)
{
    run_add(plans, &(struct queue_run){plan->queue, plan->period_s, plan->floor, plan->position,
                                       plan->log_first});
}

bool stretch_goes_on(const struct stretch_plan *plan, struct error *err)
{
    return !*plan->is_cancelled || error_from_errno(err, ECANCELED, "the store is closing");
}

static struct scanned_queue *add_queue(struct stretch_scan *scan, struct bytes name)
{
    struct scanned_queue *queue = allocate_zeroed(1, sizeof *queue + name.size);
    memcpy(queue + 1, name.data, name.size);
    queue->run.queue = (struct bytes){(const uint8_t *)(queue + 1), name.size};
    queue->first_record = NO_NEXT;
    free(table_put(&scan->by_name, name, queue));
    return queue;
}

struct scanner {
    const struct stretch_plan *plan;
    struct object_summary *stretch;
    struct stretch_scan *scan;
    struct buffer records;
    struct buffer keys;
    size_t queues_met;
    uint64_t unit_end;
};

static void extend_run(struct queue_run *run, bool is_first, const struct record *record)
{
    if (is_first || record->queue_offset - run->end > RUN_MAX_GAP)
        *run = (struct queue_run){.queue = run->queue,
                                  .first = record->queue_offset,
                                  .log_first = record->offset,
                                  .oldest_ms = record->store_ms};
    run->end = record->queue_offset + 1;
    run->bytes += record->size;
    run->newest_ms = MAX_OF(run->newest_ms, record->store_ms);
}

static void note_record(struct scanner *scanner, struct scanned_queue *queue,
                        const struct record *record)
{
    struct stretch_scan *scan = scanner->scan;
    uint32_t index = (uint32_t)scan->record_count++;
    struct scanned_record scanned = {(uint32_t)(record->offset - scanner->stretch->id.log_first),
                                     NO_NEXT, NO_NEXT};
    buffer_add(&scanner->records, (struct bytes){(const uint8_t *)&scanned, sizeof scanned});
    scan->records = (struct scanned_record *)scanner->records.data;
    bool is_first = queue->first_record == NO_NEXT;
    if (is_first)
        queue->first_record = index;
    else
        scan->records[queue->last_record].next = index;
    queue->last_record = index;
    scanner->queues_met += is_first;
    extend_run(&queue->run, is_first, record);

    struct record_keys keys = record_keys_of(record);
    for (struct bytes key; record_keys_next(&keys, &key); scan->key_count++) {
        uint64_t entry = (uint64_t)object_key_hash(record->topic, key) << 32 | index;
        buffer_add(&scanner->keys, (struct bytes){(const uint8_t *)&entry, sizeof entry});
    }
    scan->keys = (uint64_t *)scanner->keys.data;
}

static bool is_full(const struct scanner *scanner)
{
    return scanner->scan->record_count >= MAX_RECORDS || scanner->scan->key_count >= MAX_KEYS ||
           scanner->queues_met >= MAX_QUEUES;
}

static bool scan_record(void *arg, const struct record *record)
{
    struct scanner *scanner = arg;
    const struct stretch_plan *plan = scanner->plan;
    if (*plan->is_cancelled ||
        (!plan->copies && record->offset >= scanner->unit_end && is_full(scanner)))
        return false;
    scanner->unit_end = MAX_OF(scanner->unit_end, unit_end(record));
    struct object_summary *stretch = scanner->stretch;
    stretch->oldest_ms = MIN_OF(stretch->oldest_ms, record->store_ms);
    stretch->newest_ms = MAX_OF(stretch->newest_ms, record->store_ms);

    struct row_key key;
    struct bytes name = queue_name(&key, record->topic,
                                   record_is_queued(record) ? record->queue_id : OBJECT_NO_QUEUE);
    struct scanned_queue *queue = table_get(&scanner->scan->by_name, name);
    if (!queue && plan->others_period_s)
        queue = add_queue(scanner->scan, name);
    if (queue && (queue->plan.period_s || plan->others_period_s))
        note_record(scanner, queue, record);
    return true;
}

static int compare_queues(const void *a, const void *b)
{
    return row_key_compare((*(struct scanned_queue *const *)a)->run.queue,
                           (*(struct scanned_queue *const *)b)->run.queue);
}

static void sort_by_digit(const uint64_t *from, uint64_t *to, size_t count, int shift)
{
    size_t places[1 << DIGIT_BITS] = {0};
    for (size_t i = 0; i < count; i++)
        places[(from[i] >> shift) % COUNT_OF(places)]++;
    for (size_t digit = 0, next = 0; digit < COUNT_OF(places); digit++) {
        size_t keys = places[digit];
        places[digit] = next;
        next += keys;
    }
    for (size_t i = 0; i < count; i++)
        to[places[(from[i] >> shift) % COUNT_OF(places)]++] = from[i];
}

/* A radix sort, as qsort is slow for millions. It is stable, and the keys came in the order of
 * their records, so only the hashes need sorting. */
static void sort_keys(uint64_t *keys, size_t count)
{
    uint64_t *spare = allocate(count * sizeof *keys);
    for (int shift = 32; shift < 64; shift += 2 * DIGIT_BITS) {
        sort_by_digit(keys, spare, count, shift);
        sort_by_digit(spare, keys, count, shift + DIGIT_BITS);
    }
    free(spare);
}

static void put_in_order(struct stretch_scan *scan)
{
    scan->queues = allocate_zeroed(scan->by_name.count + 1, sizeof(struct scanned_queue *));
    TABLE_FOREACH (at, &scan->by_name)
        scan->queues[scan->queue_count++] = at.value;
    qsort(scan->queues, scan->queue_count, sizeof(struct scanned_queue *), compare_queues);
    if (scan->key_count > 0)
        sort_keys(scan->keys, scan->key_count);
}

bool stretch_scan(const struct stretch_plan *plan, struct object_summary *stretch,
                  struct stretch_scan *scan, struct error *err)
{
    struct queue_run planned;
    for (struct bytes rest = buffer_bytes(&plan->queues); run_next(&rest, &planned);)
        add_queue(scan, planned.queue)->plan = (struct queue_plan){
            planned.queue, planned.period_s, planned.end, planned.first, planned.log_first};

    struct object_id *id = &stretch->id;
    stretch->oldest_ms = INT64_MAX;
    stretch->newest_ms = 0;
    struct scanner scanner = {plan, stretch, scan};
    struct fetch_walk walk = {scan_record, &scanner, id->log_first, id->log_end, UINT64_MAX};
    if (!fetch_each(plan->log, &walk, err) || !stretch_goes_on(plan, err))
        return false;
    if (walk.damaged_at != NO_DAMAGE)
        return log_damage_error(plan->log, walk.damaged_at, err);
    if (commitlog_first(plan->log) > id->log_first || walk.offset == id->log_first ||
        (walk.offset < id->log_end && (plan->copies || !is_full(&scanner))))
        return error_set(err, "the log no longer holds offset %" PRIu64, walk.offset);
    id->log_end = MIN_OF(id->log_end, walk.offset);
    stretch->oldest_ms = MIN_OF(stretch->oldest_ms, stretch->newest_ms);
    put_in_order(scan);
    return true;
}

void stretch_scan_free(struct stretch_scan *scan)
{
    table_clear(&scan->by_name, free);
    free(scan->queues);
    free(scan->records);
    free(scan->keys);
}
