/* The map's values are the two stamps and then the part's value, so the greater bytes win. */
#include "common/parts.h"

#include "common/clock.h"

#define SIZES_BYTES 8
#define STAMP_BYTES 8
#define STAMPS_BYTES 16
/* Leaves room to count on from any stamp that is taken. */
#define STAMP_MAX (INT64_MAX / 2)
#define REMOVED_MAX_BYTES 16384

static void put_stamped(struct parts *parts, struct bytes key, struct bytes stamped)
{
    uint64_t latest = MAX_OF(load_be64(stamped.data), load_be64(stamped.data + STAMP_BYTES));
    parts->newest = MAX_OF(parts->newest, latest);
    sorted_put(&parts->map, sorted_entry_new(key, stamped, 0));
}

static struct bytes value_of(const struct sorted_entry *entry)
{
    return entry && entry->value_size > STAMPS_BYTES
               ? bytes_after(sorted_value(entry), STAMPS_BYTES)
               : NO_BYTES;
}

bool parts_read(struct bytes value, struct parts *parts)
{
    if (value.size < STAMP_BYTES)
        return value.size == 0;
    parts->floor = parts->newest = load_be64(value.data);
    for (struct bytes rest = bytes_after(value, STAMP_BYTES); rest.size;) {
        if (rest.size < SIZES_BYTES)
            return false;
        size_t key_size = load_be32(rest.data), size = load_be32(rest.data + sizeof(uint32_t));
        rest = bytes_after(rest, SIZES_BYTES);
        if (!key_size || key_size > rest.size || size < STAMPS_BYTES || size > rest.size - key_size)
            return false;
        put_stamped(parts, (struct bytes){rest.data, key_size},
                    (struct bytes){rest.data + key_size, size});
        rest = bytes_after(rest, key_size + size);
    }
    return parts->newest <= STAMP_MAX;
}

static bool is_removed_after(const struct sorted_entry *entry, uint64_t floor)
{
    return !value_of(entry).data && load_be64(sorted_value(entry).data) > floor;
}

static size_t removed_bytes_after(const struct parts *parts, uint64_t floor)
{
    size_t size = 0;
    SORTED_FOREACH (entry, &parts->map.view)
        if (is_removed_after(entry, floor))
            size += SIZES_BYTES + entry->key_size + STAMPS_BYTES;
    return size;
}

/* Removed parts must not fill the value, so past a limit the floor rises to stand for the older
 * half. It stays below the recent ones, or it would outrank a denial that is still on its way. */
static uint64_t floor_to_write(const struct parts *parts)
{
    uint64_t low = parts->floor, high = parts->newest;
    if (removed_bytes_after(parts, low) <= REMOVED_MAX_BYTES)
        return low;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (removed_bytes_after(parts, middle) <= REMOVED_MAX_BYTES / 2)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void parts_write(const struct parts *parts, struct buffer *out)
{
    uint64_t floor = floor_to_write(parts);
    uint8_t room[STAMP_BYTES];
    store_be64(room, floor);
    buffer_add(out, (struct bytes){room, STAMP_BYTES});
    SORTED_FOREACH (entry, &parts->map.view) {
        if (!value_of(entry).data && !is_removed_after(entry, floor))
            continue;
        store_be32(room, entry->key_size);
        store_be32(room + sizeof(uint32_t), entry->value_size);
        buffer_add(out, (struct bytes){room, SIZES_BYTES});
        buffer_add(out, sorted_key(entry));
        buffer_add(out, sorted_value(entry));
    }
}

void parts_free(struct parts *parts)
{
    sorted_clear(&parts->map);
}

struct bytes parts_get(const struct parts *parts, struct bytes key)
{
    return value_of(sorted_get(&parts->map.view, key));
}

void parts_each(const struct parts *parts,
                void (*visit)(void *arg, struct bytes key, struct bytes value), void *arg)
{
    SORTED_FOREACH (entry, &parts->map.view)
        if (value_of(entry).data)
            visit(arg, sorted_key(entry), value_of(entry));
}

static uint64_t next_stamp(const struct parts *parts)
{
    int64_t now_ms = wall_ms();
    return MAX_OF((uint64_t)MAX_OF(now_ms, 0), parts->newest + 1);
}

void parts_put(struct parts *parts, struct bytes key, struct bytes value, enum part_change change)
{
    const struct sorted_entry *old = sorted_get(&parts->map.view, key);
    if (bytes_equal(value_of(old), value))
        return;
    uint64_t changed = change == PART_SEED ? 0 : next_stamp(parts);
    uint64_t revoked = old ? load_be64(sorted_value(old).data) : parts->floor;
    uint8_t stamps[STAMPS_BYTES];
    store_be64(stamps, change == PART_REVOCATION ? changed : revoked);
    store_be64(stamps + STAMP_BYTES, changed);
    struct buffer stamped = {0};
    buffer_add(&stamped, (struct bytes){stamps, sizeof stamps});
    buffer_add(&stamped, value);
    put_stamped(parts, key, buffer_bytes(&stamped));
    buffer_free(&stamped);
}

void parts_remove_all(struct parts *parts)
{
    parts->floor = parts->newest = next_stamp(parts);
    sorted_clear(&parts->map);
}

static void take_winners(const struct parts *from, const struct parts *other, struct parts *merged)
{
    uint8_t unlisted[STAMPS_BYTES];
    store_be64(unlisted, other->floor);
    store_be64(unlisted + STAMP_BYTES, other->floor);
    SORTED_FOREACH (entry, &from->map.view) {
        const struct sorted_entry *rival = sorted_get(&other->map.view, sorted_key(entry));
        struct bytes theirs = rival ? sorted_value(rival) : (struct bytes){unlisted, STAMPS_BYTES};
        int order = bytes_compare(sorted_value(entry), theirs);
        if (order > 0 || (order == 0 && rival))
            put_stamped(merged, sorted_key(entry), sorted_value(entry));
    }
}

bool parts_merge(struct bytes a, struct bytes b, size_t max_bytes, struct buffer *out)
{
    struct parts first = {0}, second = {0}, merged = {0};
    bool ok = parts_read(a, &first) && parts_read(b, &second);
    if (ok) {
        merged.floor = MAX_OF(first.floor, second.floor);
        take_winners(&first, &second, &merged);
        take_winners(&second, &first, &merged);
        parts_write(&merged, out);
    }
    if (out->size > max_bytes) {
        out->size = 0;
        parts_write(&(struct parts){.floor = MAX_OF(first.newest, second.newest) + 1}, out);
    }
    parts_free(&first);
    parts_free(&second);
    parts_free(&merged);
    return ok;
}
