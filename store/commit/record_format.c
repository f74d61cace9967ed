#include "store/commit/record_format.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/pack.h"

#define FORMAT_TOPIC BYTES("rmq_sys_gantry_format")

static void encode(int format, struct buffer *out)
{
    pack_map(out, 2);
    pack_int_field(out, "version", 1);
    pack_int_field(out, "format", format);
}

static bool decode(struct bytes encoded, int *format, struct error *err)
{
    msgpack_unpacked map;
    if (!unpack_format(encoded, 1, &map, err))
        return false;
    int64_t named = packed_int_field(&map.data, "format", 0);
    msgpack_unpacked_destroy(&map);
    if (named < 1 || named > STORE_NEWEST_FORMAT)
        return error_set(err,
                         "the log has record format %" PRId64 ", and this release reads up to %d",
                         named, STORE_NEWEST_FORMAT);
    *format = (int)named;
    return true;
}

static void observe(void *module, const struct record *record)
{
    struct store *store = module;
    struct error reported_when_applied;
    if (bytes_equal(record->topic, FORMAT_TOPIC))
        (void)decode(record->body, &store->appended_format, &reported_when_applied);
}

static void apply(void *module, const struct record *record)
{
    struct store *store = module;
    struct error err;
    if (!bytes_equal(record->topic, FORMAT_TOPIC))
        return;
    if (!decode(record->body, &store->applied_format, &err))
        store_reject_record(store, record, &err);
    /* An older release knows by the checkpoint's version that it must not open this store. */
    store_checkpoint_soon(store);
}

static void save(void *module, struct buffer *out)
{
    const struct store *store = module;
    encode(store->applied_format, out);
}

static bool load(void *module, struct bytes saved, struct error *err)
{
    struct store *store = module;
    store->applied_format = 1;
    bool ok = !saved.data || decode(saved, &store->applied_format, err);
    store->appended_format = store->applied_format;
    return ok;
}

static const struct store_part format_part = {
    .name = "format",
    .only_own_records = true,
    .apply = apply,
    .observe = observe,
    .save = save,
    .load = load,
};

void record_format_attach(struct store *store)
{
    store->applied_format = store->appended_format = 1;
    store_add_part(store, &format_part, store);
}

int store_format(const struct store *store)
{
    return store->appended_format;
}

enum append_result store_raise_format(struct store *store, struct error *err)
{
    struct buffer body = {0};
    encode(STORE_NEWEST_FORMAT, &body);
    struct record record = {
        .topic = FORMAT_TOPIC, .born_ms = wall_ms(), .body = buffer_bytes(&body)};
    enum append_result result = store_append(store, &record, 1, err);
    buffer_free(&body);
    return result;
}
