#include "store/commit/intake.h"

#include <errno.h>
#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/commit/apply.h"
#include "store/commit/committer.h"
#include "store/commit/reserve.h"
#include "store/log/scan.h"
#include "store/queue/queues.h"
#include "store/replicate.h"

/* A long pass starts the disk on what it has so far. */
#define EARLY_SUBMIT_BYTES (1U << 20)

void intake_submit(struct store *store)
{
    struct intake *intake = store->intake;
    log_writer_submit(intake->writer, &intake->batch);
}

static void submit_at_end_of_pass(void *arg)
{
    intake_submit(arg);
    committer_check_pressure(arg);
}

void intake_new(struct store *store)
{
    store->intake = NEW(struct intake);
    store->intake->submit = (struct task){.run = submit_at_end_of_pass, .arg = store};
}

void intake_free(struct store *store)
{
    struct intake *intake = store->intake;
    loop_cancel(store->loop, &intake->submit);
    log_writer_free(intake->writer);
    buffer_free(&intake->batch);
    buffer_free(&intake->partial);
    free(intake);
}

static uint64_t kept_from(const struct store *store, enum append_rank rank)
{
    return reserve_kept_from(rank, store->ends.appended - store->ends.first,
                             commitlog_segment_bytes(store->log));
}

uint64_t intake_reserve_end(const struct store *store)
{
    /* A full log has used some of it, and must not take another segment for that at each start. */
    return store->ends.written + kept_from(store, RANK_DELIVERY);
}

uint64_t intake_allocated_for_sends(const struct store *store)
{
    uint64_t reserved = store->intake->status.reserved;
    return reserved - MIN_OF(store->ends.appended + kept_from(store, RANK_SEND), reserved);
}

void intake_start(struct store *store, struct wakeup *progress)
{
    struct intake *intake = store->intake;
    struct writer_options options = {
        .sync_every_write = store->settings->flush_mode == SYNC_FLUSH,
        .reserve_end = intake_reserve_end(store),
        .progress = progress,
        .only_syncs_matter = &intake->only_syncs_matter,
        .writes_may_wait = &intake->writes_may_wait,
    };
    log_writer_free(intake->writer);
    intake->writer = log_writer_new(store->log, options);
    intake_refresh(store);
}

static void log_stall(struct intake *intake, bool stalled)
{
    struct error why;
    log_writer_explain(intake->writer, &why);
    if (stalled)
        log_warn("cannot allocate the log ahead: %s", why.text);
    else
        log_info("the log is being allocated ahead again");
}

bool intake_refresh(struct store *store)
{
    struct intake *intake = store->intake;
    struct store_ends *ends = &store->ends;
    struct writer_status status = log_writer_status(intake->writer);
    bool moved = status.written != ends->written || status.synced != ends->synced;
    if (status.stalled != intake->status.stalled)
        log_stall(intake, status.stalled);
    intake->status = status;
    ends->written = status.written;
    ends->synced = status.synced;
    ends->durable = store->settings->flush_mode == SYNC_FLUSH ? status.synced : status.written;
    return moved;
}

void intake_tick(struct store *store, bool disk_is_full)
{
    struct intake *intake = store->intake;
    intake->disk_is_full = disk_is_full;
    struct error why;
    bool refuses_sends = !store_is_writable(store, &why) && why.system_code == ENOSPC;
    if (refuses_sends && !intake->refuses_sends)
        log_error("refusing sends: %s", why.text);
    else if (!refuses_sends && intake->refuses_sends)
        log_info("the disk has room again: taking sends");
    intake->refuses_sends = refuses_sends;

    if (store->ends.appended != store->ends.written || intake->partial.size > 0)
        return;
    log_writer_trim(intake->writer);
    buffer_free(&intake->batch);
    buffer_free(&intake->partial);
}

static bool refuse_for_space(const struct store *store, struct error *why)
{
    const struct intake *intake = store->intake;
    /* A quick sender fills a disk between two surveys, and the writer has looked since. */
    uint64_t free_bytes = intake->status.stalled
                              ? MIN_OF(intake->status.free_bytes, store->stats.disk_free_bytes)
                              : store->stats.disk_free_bytes;
    error_set(why, "the disk is full, with %" PRIu64 " bytes free", free_bytes);
    bool has_bytes = !intake->disk_is_full && free_bytes > store->stats.disk_total_bytes / 2;
    error_hint(why, has_bytes ? "it may be out of inodes or quota, or too small for a segment"
                              : "free disk space, lower fileReservedTime, or purge a kept topic");
    why->system_code = ENOSPC;
    return false;
}

/* While allocation is merely behind, the writer waits for it. An append that it cannot catch up
 * with would block those behind it, even the deletion that makes room. */
static bool may_grow_to(const struct store *store, uint64_t end, enum append_rank rank,
                        struct error *why)
{
    const struct intake *intake = store->intake;
    if (store->failed) {
        *why = store->failure;
        return error_context(why, "the store has failed");
    }
    if (store->phase != STORE_SERVING)
        return error_set(why, "the store is not open");
    if (store->rewind)
        return error_set(why, "the log is being cut");
    if (intake->disk_is_full && rank == RANK_SEND)
        return refuse_for_space(store, why);
    if (end + kept_from(store, rank) <= intake->status.room_end)
        return true;
    if (!intake->status.stalled)
        return refuse_for_space(store, why);
    log_writer_explain(intake->writer, why);
    return why->system_code == ENOSPC || why->system_code == EDQUOT ? refuse_for_space(store, why)
                                                                    : false;
}

bool store_is_writable(const struct store *store, struct error *why)
{
    return may_grow_to(store, store->ends.appended + RECORD_MIN_BYTES, RANK_SEND, why);
}

bool store_takes_own_records(const struct store *store, struct error *why)
{
    return may_grow_to(store, store->ends.appended + RECORD_MIN_BYTES, RANK_RESCUE, why);
}

static enum append_rank rank_of(struct bytes topic, size_t count)
{
    /* A delivery comes with the record of its progress, and a rollback is that record alone. */
    if (!bytes_start_with(topic, BYTES("rmq_sys_gantry_")))
        return count > 1 || bytes_start_with(topic, BYTES("RMQ_SYS_TRANS_OP")) ? RANK_DELIVERY
                                                                               : RANK_RETRY;
    /* Lowering fileReservedTime is how an operator makes room. */
    static const char *const rescuing[] = {RELEASED_TOPIC, "rmq_sys_gantry_archive",
                                           "rmq_sys_gantry_epoch", "rmq_sys_gantry_format",
                                           "rmq_sys_gantry_settings"};
    for (size_t i = 0; i < COUNT_OF(rescuing); i++)
        if (bytes_equal(topic, bytes_of(rescuing[i])))
            return RANK_RESCUE;
    return RANK_STATE;
}

void store_set_peers(struct store *store, enum store_peers peers)
{
    struct intake *intake = store->intake;
    bool only_syncs_matter = peers != PEERS_ARE_SLAVES, writes_may_wait = peers == PEERS_ARE_NONE;
    /* This runs at every step of replication, and a store would take the writer's cache line. */
    if (intake->only_syncs_matter != only_syncs_matter)
        intake->only_syncs_matter = only_syncs_matter;
    if (intake->writes_may_wait != writes_may_wait)
        intake->writes_may_wait = writes_may_wait;
}

struct durations store_sync_times(const struct store *store)
{
    return log_writer_sync_times(store->intake->writer);
}

static void note_growth(struct store *store, uint64_t end)
{
    store->ends.appended = end;
    if (store->intake->batch.size >= EARLY_SUBMIT_BYTES)
        intake_submit(store);
    loop_defer(store->loop, &store->intake->submit);
}

static bool check_record(const struct record *record, struct error *err)
{
    size_t topic_max = topic_max_bytes(record->topic);
    if (record->topic.size == 0 || record->topic.size > topic_max)
        return error_set(err, "the topic has %zu bytes, and must have 1 to %zu", record->topic.size,
                         topic_max);
    size_t properties_size = record_stored_properties_size(record->properties);
    if (properties_size > PROPERTIES_MAX_BYTES)
        return error_set(err,
                         "the properties have %zu bytes with the broker's own, and the limit is %d",
                         properties_size, PROPERTIES_MAX_BYTES);
    return true;
}

static bool measure_batch(const struct store *store, struct record *records, size_t count,
                          uint64_t *size, struct error *err)
{
    *size = 0;
    for (size_t i = 0; i < count; i++) {
        if (!check_record(&records[i], err))
            return false;
        records[i].store_host = store->host;
        size_t record_size = record_encoded_size(&records[i]);
        records[i].size = (uint32_t)record_size;
        *size += record_size;
    }
    if (count > 1 && records[0].prepared_offset != 0 &&
        (records[0].sys_flag & SYS_TRANSACTION_MASK) == SYS_TRANSACTION_COMMIT)
        return error_set(err, "a batch cannot start with a transaction's commit");
    uint64_t segment_bytes = commitlog_segment_bytes(store->log);
    if (*size + SEGMENT_END_BYTES > segment_bytes)
        return error_set(err, "%" PRIu64 " bytes do not fit in a commitlog segment of %" PRIu64,
                         *size, segment_bytes);
    return true;
}

static void add_end_marker(struct buffer *batch, size_t left)
{
    uint8_t *at = buffer_reserve(batch, left);
    memset(at, 0, left);
    store_be32(at, (uint32_t)left);
    store_be32(at + 4, RECORD_BLANK_MAGIC);
    batch->size += left;
}

static void encode_batch(struct store *store, struct record *records, size_t count, uint64_t offset,
                         uint64_t size)
{
    struct buffer *batch = &store->intake->batch;
    uint8_t *at = buffer_reserve(batch, size);
    memory_prefault(at, size);
    int64_t now_ms = wall_ms();
    store->last_appended_ms = MAX_OF(store->last_appended_ms, now_ms);
    for (size_t i = 0; i < count; i++) {
        struct record *record = &records[i];
        if (i == 0 && count > 1)
            record->prepared_offset = offset + size;
        else if (record->prepared_offset > offset)
            record->prepared_offset = 0; /* It would read as a batch's mark. */
        record->offset = offset;
        record->store_ms = store->last_appended_ms;
        record->queue_offset = queues_take_offset(store->queues, record);
        record_encode(record, at);
        at += record->size;
        offset += record->size;
    }
    batch->size += size;
}

enum append_result store_append(struct store *store, struct record *records, size_t count,
                                struct error *err)
{
    uint64_t size;
    INVARIANT(count > 0);
    if (!measure_batch(store, records, count, &size, err))
        return APPEND_ILLEGAL;
    uint64_t start = store->ends.appended;
    uint64_t segment_bytes = commitlog_segment_bytes(store->log);
    uint64_t left = segment_bytes - start % segment_bytes;
    uint64_t padding = size + SEGMENT_END_BYTES > left ? left : 0;
    enum append_rank rank = rank_of(records[0].topic, count);
    if (!may_grow_to(store, start + padding + size, rank, err))
        return APPEND_NOT_WRITABLE;
    if (rank <= RANK_DELIVERY && committer_is_overloaded(store, err))
        return APPEND_OVERLOADED;

    store_drop_partial(store);
    /* After a reseed that never caught up, the parts must not skip what is new. */
    store->parts_end = MIN_OF(store->parts_end, start);
    if (padding > 0)
        add_end_marker(&store->intake->batch, padding);
    encode_batch(store, records, count, start + padding, size);
    note_growth(store, start + padding + size);
    for (size_t i = 0; i < count; i++)
        observe_record(store, &records[i]);
    return APPEND_OK;
}

enum append_result store_append_topic_drop(struct store *store, struct bytes topic,
                                           struct error *err)
{
    struct buffer body = {0};
    topic_drop_encode(topic, &body);
    struct record record = {.topic = BYTES(TOPIC_DROP_TOPIC),
                            .born_ms = wall_ms(),
                            .born_host = store->host,
                            .body = buffer_bytes(&body)};
    enum append_result result = store_append(store, &record, 1, err);
    buffer_free(&body);
    return result;
}

/* Measures the whole units at the start of input, up to one that is short or bad. */
static bool check_units(struct store *store, struct bytes input, size_t *whole, struct error *err)
{
    uint64_t segment_bytes = commitlog_segment_bytes(store->log);
    for (*whole = 0;;) {
        uint64_t offset = store->ends.appended + *whole;
        size_t size;
        enum unit_status status =
            unit_check(bytes_after(input, *whole), offset, segment_bytes, &size, err);
        if (status == UNIT_BAD) {
            error_context(err, "bad bytes for log offset %" PRIu64, offset);
            err->system_code = CAUSE_DAMAGED;
            return false;
        }
        if (status == UNIT_SHORT) {
            store->intake->partial_wanted = size;
            return true;
        }
        *whole += size;
    }
}

static void enter_units(struct store *store, struct bytes units)
{
    buffer_add(&store->intake->batch, units);
    note_growth(store, store->ends.appended + units.size);
    for (; units.size > 0; units = bytes_after(units, load_be32(units.data))) {
        struct record record;
        struct error ignored;
        if (record_is_blank(units))
            continue;
        INVARIANT(record_decode(units, &record, &ignored));
        enter_record(store, &record);
    }
}

/* Takes the whole units off the front of *input. */
static bool take_units(struct store *store, struct bytes *input, struct error *err)
{
    size_t whole;
    bool ok = check_units(store, *input, &whole, err);
    if (whole > 0)
        enter_units(store, (struct bytes){input->data, whole});
    *input = bytes_after(*input, whole);
    return ok;
}

/* Copies only as much as the waiting unit lacks, so the rest is checked where it lies. */
static bool complete_partial(struct store *store, struct bytes *input, struct error *err)
{
    struct intake *intake = store->intake;
    while (intake->partial.size > 0 && input->size > 0) {
        size_t step = MIN_OF(intake->partial_wanted - intake->partial.size, input->size);
        buffer_add(&intake->partial, (struct bytes){input->data, step});
        *input = bytes_after(*input, step);
        if (intake->partial.size < intake->partial_wanted)
            break;
        struct bytes waiting = buffer_bytes(&intake->partial);
        if (!take_units(store, &waiting, err))
            return false;
        buffer_consume(&intake->partial, intake->partial.size - waiting.size);
    }
    return true;
}

bool store_append_raw(struct store *store, struct bytes bytes, struct error *err)
{
    bool ok = may_grow_to(store, store_received_end(store) + bytes.size, RANK_COPY, err) &&
              complete_partial(store, &bytes, err) &&
              (bytes.size == 0 || take_units(store, &bytes, err));
    if (ok)
        buffer_add(&store->intake->partial, bytes);
    else
        store_drop_partial(store);
    return ok;
}

uint64_t store_received_end(const struct store *store)
{
    return store->ends.appended + store->intake->partial.size;
}

void store_drop_partial(struct store *store)
{
    store->intake->partial.size = 0;
}
