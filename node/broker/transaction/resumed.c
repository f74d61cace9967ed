/* The saved state is {"version": 1, "offsets": eight bytes for each}. */
#include "node/broker/transaction/resumed.h"

#include "common/pack.h"
#include "node/broker/state/names.h"
#include "store/properties.h"

#define FORMAT_VERSION 1
#define KEY_BYTES 8

static struct bytes key_of(uint64_t offset, uint8_t room[KEY_BYTES])
{
    store_be64(room, offset);
    return (struct bytes){room, KEY_BYTES};
}

bool resumed_has(const struct resumed *resumed, uint64_t offset)
{
    uint8_t room[KEY_BYTES];
    struct bytes key = key_of(offset, room);
    return table_get(&resumed->applied, key) || table_get(&resumed->appended, key);
}

void resumed_note(struct resumed *resumed, uint64_t offset)
{
    uint8_t room[KEY_BYTES];
    table_put(&resumed->appended, key_of(offset, room), resumed);
}

static void apply(void *module, const struct record *record)
{
    struct resumed *resumed = module;
    if (!bytes_equal(record->topic, BYTES(HALF_TOPIC)))
        return;
    int64_t offset = properties_get_int(record->properties, BYTES(RESUMED_FROM), -1);
    uint8_t room[KEY_BYTES];
    if (offset < 0)
        return;
    table_put(&resumed->applied, key_of((uint64_t)offset, room), resumed);
    table_remove(&resumed->appended, key_of((uint64_t)offset, room));
}

static void save(void *module, struct buffer *out)
{
    struct resumed *resumed = module;
    uint64_t first = store_ends(resumed->journal->store).first;
    struct buffer offsets = {0};
    TABLE_FOREACH (at, &resumed->applied) {
        if (load_be64(at.key.data) < first)
            table_remove(&resumed->applied, at.key);
        else
            buffer_add(&offsets, at.key);
    }
    pack_map(out, 2);
    pack_int_field(out, "version", FORMAT_VERSION);
    pack_binary_field(out, "offsets", buffer_bytes(&offsets));
    buffer_free(&offsets);
}

static bool load(void *module, struct bytes saved, struct error *err)
{
    struct resumed *resumed = module;
    msgpack_unpacked map;
    resumed_clear(resumed);
    if (saved.size == 0)
        return true;
    if (!unpack_format(saved, FORMAT_VERSION, &map, err))
        return false;
    for (struct bytes rest = packed_bytes_field(&map.data, "offsets"); rest.size >= KEY_BYTES;
         rest = bytes_after(rest, KEY_BYTES))
        table_put(&resumed->applied, (struct bytes){rest.data, KEY_BYTES}, resumed);
    msgpack_unpacked_destroy(&map);
    return true;
}

static void step_down(void *arg)
{
    struct resumed *resumed = arg;
    table_clear(&resumed->appended, NULL);
}

static const struct leader_calls leader_calls = {.step_down = step_down};
static const struct store_part part = {
    .name = "resumed", .apply = apply, .save = save, .load = load};

void resumed_init(struct resumed *resumed, const struct journal *journal)
{
    *resumed = (struct resumed){.journal = journal};
    store_add_part(journal->store, &part, resumed);
    leader_watch_add(journal->leader_watch, &leader_calls, resumed);
}

void resumed_clear(struct resumed *resumed)
{
    table_clear(&resumed->applied, NULL);
    table_clear(&resumed->appended, NULL);
}
