#include "store/commit/apply.h"

#include "common/memory.h"
#include "common/pack.h"
#include "store/index/key_index.h"
#include "store/log/scan.h"
#include "store/queue/queues.h"

#define TOPIC_DROP_VERSION 1

void topic_drop_encode(struct bytes topic, struct buffer *out)
{
    pack_map(out, 2);
    pack_int_field(out, "version", TOPIC_DROP_VERSION);
    pack_text_field(out, "topic", topic);
}

static bool is_topic_drop(const struct record *record)
{
    return bytes_equal(record->topic, BYTES(TOPIC_DROP_TOPIC)) && !record_is_forged(record);
}

bool topic_drop_decode(const struct record *record, struct bytes *topic, struct error *err)
{
    msgpack_unpacked unpacked;
    *topic = NO_BYTES;
    if (!unpack_format(record->body, TOPIC_DROP_VERSION, &unpacked, err))
        return false;
    *topic = packed_bytes_field(&unpacked.data, "topic");
    msgpack_unpacked_destroy(&unpacked);
    return true;
}

static const struct part_slot *parts_for(const struct store *store, const struct record *record,
                                         size_t *count)
{
    bool is_own = bytes_start_with(record->topic, BYTES("rmq_sys_gantry_"));
    *count = is_own ? store->part_count : store->general_part_count;
    return is_own ? store->parts : store->general_parts;
}

void observe_record(struct store *store, const struct record *record)
{
    if (store->stats.earliest_store_ms < 0)
        store->stats.earliest_store_ms = record->store_ms;
    if (!topic_is_system(record->topic))
        return;
    struct bytes dropped;
    struct error reported_when_applied;
    if (is_topic_drop(record) && topic_drop_decode(record, &dropped, &reported_when_applied) &&
        dropped.size > 0)
        queues_note_drop(store->queues, dropped);
    if (record->offset < store->parts_end || record_is_forged(record))
        return;
    size_t count;
    const struct part_slot *parts = parts_for(store, record, &count);
    for (size_t i = 0; i < count; i++)
        if (parts[i].part->observe)
            parts[i].part->observe(parts[i].module, record);
}

/* Until a checkpoint says that such records have begun, a recovery would take them for damage. */
static void admit_without_crc(struct store *store, const struct record *record)
{
    uint64_t crc_from = commitlog_crc_from(store->log);
    if (crc_from < store->ends.applied)
        store_checkpoint_soon(store);
    commitlog_set_crc_from(store->log, MAX_OF(crc_from, record->offset + record->size));
}

void enter_record(struct store *store, const struct record *record)
{
    if (!record->has_crc)
        admit_without_crc(store, record);
    store->last_appended_ms = MAX_OF(store->last_appended_ms, record->store_ms);
    queues_note_appended(store->queues, record);
    observe_record(store, record);
}

bool apply_to_queues(void *arg, const struct record *record, struct error *err)
{
    struct store *store = arg;
    struct bytes dropped = NO_BYTES;
    if (is_topic_drop(record) && !topic_drop_decode(record, &dropped, err))
        store_reject_record(store, record, err);
    if (!all_records_were_read(store, err))
        return false;
    queues_add(store->queues, record);
    if (dropped.size > 0)
        queues_drop_topic(store->queues, dropped, record->offset);
    return true;
}

static bool apply_record(void *arg, const struct record *record, struct error *err)
{
    struct store *store = arg;
    if (!apply_to_queues(store, record, err))
        return false;
    store->ends.applied = record->offset + record->size;
    store->last_applied = record->offset;
    store->last_applied_ms = record->store_ms;
    store->last_fingerprint = record_fingerprint(record);
    if (store->phase == STORE_SERVING && !store->rewind && !topic_is_system(record->topic)) {
        store->stats.messages_applied++;
        store->stats.bytes_applied += record->size;
    }
    if (record->offset < store->parts_end || record_is_forged(record))
        return true;
    size_t count;
    const struct part_slot *parts = parts_for(store, record, &count);
    for (size_t i = 0; i < count; i++)
        if (parts[i].part->apply)
            parts[i].part->apply(parts[i].module, record);
    return all_records_were_read(store, err);
}

bool apply_until(struct store *store, uint64_t stop, struct error *err)
{
    uint64_t offset = store->ends.applied;
    bool ok = log_walk(store->log, &offset, stop, apply_record, store, err);
    store->ends.applied = offset;
    return ok;
}

void apply_publish(struct store *store)
{
    key_index_advance(store->index, store->ends.applied);
    queues_wake(store->queues);
}

static struct content *part_snapshot(const struct part_slot *slot)
{
    if (slot->part->snapshot)
        return slot->part->snapshot(slot->module);
    struct buffer state = {0};
    slot->part->save(slot->module, &state);
    return content_of_buffer(&state);
}

static struct content *snapshot_parts(struct store *store, bool skips_large)
{
    struct buffer heading = {0};
    struct content *states = content_of_buffer(&heading);
    size_t count = 0;
    for (size_t i = 0; i < store->part_count; i++) {
        const struct part_slot *slot = &store->parts[i];
        if ((!slot->part->save && !slot->part->snapshot) || (skips_large && slot->part->begin_load))
            continue;
        struct content *state = part_snapshot(slot);
        pack_text(&heading, bytes_of(slot->part->name));
        pack_binary_heading(&heading, state->size);
        states = content_join(states, content_join(content_of_buffer(&heading), state));
        count++;
    }
    pack_map(&heading, count);
    return content_join(content_of_buffer(&heading), states);
}

struct content *parts_snapshot(struct store *store)
{
    return snapshot_parts(store, false);
}

static void save_parts(struct store *store, bool skips_large, struct buffer *out)
{
    struct content *parts = snapshot_parts(store, skips_large);
    content_append(parts, out);
    content_free(parts);
}

void parts_save(struct store *store, struct buffer *out)
{
    save_parts(store, false, out);
}

void parts_save_small(struct store *store, struct buffer *out)
{
    save_parts(store, true, out);
}

typedef bool (*part_visitor)(const struct part_slot *slot, struct bytes state, void *arg,
                             struct error *err);

static bool visit_states(const struct store *store, struct bytes saved, part_visitor visit,
                         void *arg, struct error *err)
{
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    if (saved.data && !unpack(saved, &unpacked, err))
        return error_context(err, "cannot read the saved state");
    bool ok = true;
    for (size_t i = 0; ok && i < store->part_count; i++) {
        const struct part_slot *slot = &store->parts[i];
        struct bytes state = packed_bytes_field(&unpacked.data, slot->part->name);
        ok = visit(slot, state.size ? state : NO_BYTES, arg, err) ||
             error_context(err, "cannot load the saved state of %s", slot->part->name);
    }
    msgpack_unpacked_destroy(&unpacked);
    return ok;
}

static bool load_part(const struct part_slot *slot, struct bytes state, void *arg,
                      struct error *err)
{
    (void)arg;
    return !slot->part->load || slot->part->load(slot->module, state, err);
}

bool parts_load(struct store *store, struct bytes saved, struct error *err)
{
    return visit_states(store, saved, load_part, NULL, err);
}

static bool load_if_small(const struct part_slot *slot, struct bytes state, void *arg,
                          struct error *err)
{
    return slot->part->begin_load || load_part(slot, state, arg, err);
}

bool parts_load_small(struct store *store, struct bytes saved, struct error *err)
{
    return visit_states(store, saved, load_if_small, NULL, err);
}

static bool begin_if_large(const struct part_slot *slot, struct bytes state, void *arg,
                           struct error *err)
{
    struct part_loads *loads = arg;
    if (!slot->part->begin_load)
        return true;
    struct part_load *load = slot->part->begin_load(slot->module, state, err);
    if (load)
        loads->items[loads->count++] = load;
    return load != NULL;
}

bool part_loads_begin(const struct store *store, struct bytes saved, struct part_loads *loads,
                      struct error *err)
{
    loads->items = allocate_zeroed(store->part_count, sizeof(struct part_load *));
    return visit_states(store, saved, begin_if_large, loads, err);
}

bool part_loads_build_some(struct part_loads *loads)
{
    if (loads->built < loads->count)
        loads->built += loads->items[loads->built]->build_some(loads->items[loads->built]);
    return loads->built == loads->count;
}

void part_loads_install(struct part_loads *loads)
{
    INVARIANT(loads->built == loads->count);
    for (size_t i = 0; i < loads->count; i++)
        loads->items[i]->install(loads->items[i]);
}

bool part_loads_free_some(struct part_loads *loads)
{
    if (loads->count > 0)
        loads->count -= loads->items[loads->count - 1]->free_some(loads->items[loads->count - 1]);
    if (loads->count > 0)
        return false;
    free(loads->items);
    *loads = (struct part_loads){0};
    return true;
}
