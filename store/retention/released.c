#include "store/retention/released.h"

#include "common/clock.h"
#include "common/pack.h"
#include "store/retention/retention.h"
#include "store/space.h"

static void encode(struct released released, struct buffer *out)
{
    pack_map(out, 3);
    pack_int_field(out, "version", 1);
    pack_unsigned_field(out, "end", released.end);
    pack_unsigned_field(out, "early_end", released.early_end);
}

static bool decode(struct bytes encoded, struct released *released, struct error *err)
{
    msgpack_unpacked map;
    if (!unpack_format(encoded, 1, &map, err))
        return false;
    released->end = (uint64_t)MAX_OF(packed_int_field(&map.data, "end", 0), 0);
    released->early_end = (uint64_t)MAX_OF(packed_int_field(&map.data, "early_end", 0), 0);
    msgpack_unpacked_destroy(&map);
    return true;
}

static void apply(void *module, const struct record *record)
{
    struct store *store = module;
    struct released named;
    struct error err;
    if (!bytes_equal(record->topic, BYTES(RELEASED_TOPIC)))
        return;
    if (!decode(record->body, &named, &err)) {
        store_reject_record(store, record, &err);
        return;
    }
    store->released.end = MAX_OF(store->released.end, MIN_OF(named.end, record->offset));
    store->released.early_end = MAX_OF(store->released.early_end, named.early_end);
    retention_look_soon(store);
}

static void save(void *module, struct buffer *out)
{
    const struct store *store = module;
    encode(store->released, out);
}

static bool load(void *module, struct bytes saved, struct error *err)
{
    struct store *store = module;
    store->released = (struct released){0};
    store->released_unrecorded = store->release_pending_until = 0;
    return !saved.data || decode(saved, &store->released, err);
}

static const struct store_part released_part = {
    .name = "released", .only_own_records = true, .apply = apply, .save = save, .load = load};

void released_attach(struct store *store)
{
    store_add_part(store, &released_part, store);
}

bool released_append(struct store *store, uint64_t end, bool is_early, struct error *err)
{
    struct buffer body = {0};
    encode((struct released){end, is_early ? end : 0}, &body);
    struct record record = {
        .topic = BYTES(RELEASED_TOPIC), .born_ms = wall_ms(), .body = buffer_bytes(&body)};
    bool ok = store_append(store, &record, 1, err) == APPEND_OK;
    buffer_free(&body);
    if (ok)
        store->release_pending_until = store->ends.appended;
    return ok;
}

uint64_t store_released(const struct store *store)
{
    return MAX_OF(store->released.end, store->released_unrecorded);
}

void store_release(struct store *store, uint64_t end)
{
    /* Should this node lead next, what it appends is not what its master gave up. */
    end = MIN_OF(end, store->ends.applied);
    store->released_unrecorded = MAX_OF(store->released_unrecorded, end);
}
