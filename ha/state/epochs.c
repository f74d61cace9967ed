#include "ha/state/epochs.h"

#include "common/clock.h"
#include "common/memory.h"
#include "ha/codec.h"

#define EPOCH_TOPIC BYTES("rmq_sys_gantry_epoch")

size_t epoch_table_count_below(const struct epoch_table *table, uint64_t end)
{
    size_t count = table->count;
    while (count > 0 && table->epochs[count - 1].offset >= end)
        count--;
    return count;
}

void epoch_table_trim(struct epoch_table *table, uint64_t end)
{
    table->count = epoch_table_count_below(table, end);
    table->loaded = MIN_OF(table->loaded, table->count);
}

/* A record is seen more than once, and after a reseed the table knows it beforehand. */
static void add(struct epoch_table *table, struct epoch_start start)
{
    size_t place = epoch_table_count_below(table, start.offset);
    if (place < table->count && table->epochs[place].offset == start.offset &&
        epoch_compare(table->epochs[place].epoch, start.epoch) == 0)
        return;
    epoch_table_trim(table, start.offset);
    table->epochs = reallocate(table->epochs, table->count + 1, sizeof start);
    table->epochs[table->count++] = start;
}

static void take_record(void *module, const struct record *record)
{
    struct epoch_table *table = module;
    msgpack_unpacked body;
    struct error err;
    if (!bytes_equal(record->topic, EPOCH_TOPIC))
        return;
    if (!unpack_versioned(record->body, &body, &err)) {
        store_reject_record(table->store, record, &err);
        return;
    }
    add(table, (struct epoch_start){packed_epoch_field(&body.data, "epoch"), record->offset,
                                    packed_bool_field(&body.data, "lossy", false)});
    msgpack_unpacked_destroy(&body);
}

static void save(void *module, struct buffer *out)
{
    struct epoch_table *table = module;
    size_t applied = epoch_table_count_below(table, store_ends(table->store).applied);
    pack_map(out, 2);
    pack_format_version(out);
    pack_epoch_starts_field(out, "epochs", table->epochs, MAX_OF(applied, table->loaded));
}

static bool load(void *module, struct bytes saved, struct error *err)
{
    struct epoch_table *table = module;
    msgpack_unpacked state;
    epoch_table_free(table);
    if (!saved.data)
        return true;
    if (!unpack_versioned(saved, &state, err))
        return error_context(err, "cannot read the epoch table");
    table->epochs = packed_epoch_starts(packed_field(&state.data, "epochs"), &table->count);
    table->loaded = table->count;
    msgpack_unpacked_destroy(&state);
    return true;
}

static const struct store_part epoch_part = {
    .name = "epochs",
    .only_own_records = true,
    .apply = take_record,
    .observe = take_record,
    .save = save,
    .load = load,
};

void epoch_table_attach(struct epoch_table *table, struct store *store)
{
    table->store = store;
    store_add_part(store, &epoch_part, table);
}

void epoch_table_free(struct epoch_table *table)
{
    free(table->epochs);
    *table = (struct epoch_table){.store = table->store};
}

bool append_own_record(struct store *store, struct bytes topic, struct bytes body,
                       struct error *err)
{
    struct record record = {.topic = topic, .born_ms = wall_ms(), .body = body};
    return store_append(store, &record, 1, err) == APPEND_OK;
}

bool epoch_table_append(struct epoch_table *table, struct epoch epoch, bool lossy,
                        struct error *err)
{
    struct buffer body = {0};
    pack_map(&body, 3);
    pack_format_version(&body);
    pack_epoch_field(&body, "epoch", epoch);
    pack_bool_field(&body, "lossy", lossy);
    bool ok = append_own_record(table->store, EPOCH_TOPIC, buffer_bytes(&body), err);
    buffer_free(&body);
    return ok || error_context(err, "cannot append an epoch record");
}
