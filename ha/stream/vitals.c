#include "ha/stream/vitals.h"

#include "ha/codec.h"

/* Far enough off for any clock, and near enough that differences cannot overflow. */
#define LATEST_MS (1ULL << 60)

void vitals_encode(const struct vitals *vitals, struct buffer *out)
{
    pack_map(out, 15);
    pack_format_version(out);
    pack_int_field(out, "machine_ms", vitals->machine_ms);
    pack_int_field(out, "group_ms", vitals->group_ms);
    pack_bool_field(out, "time_is_agreed", vitals->time_is_agreed);
    pack_bool_field(out, "time_was_agreed", vitals->time_was_agreed);
    pack_unsigned_field(out, "disk_total", vitals->disk_total_bytes);
    pack_unsigned_field(out, "disk_free", vitals->disk_free_bytes);
    pack_unsigned_field(out, "disk_first", vitals->disk_measured_first);
    pack_unsigned_field(out, "released", vitals->released);
    pack_unsigned_field(out, "archived", vitals->archived);
    pack_bool_field(out, "has_room", vitals->has_room);
    pack_bool_field(out, "has_lease", vitals->has_lease);
    pack_unsigned_field(out, "fresh_end", vitals->fresh_end);
    pack_unsigned_field(out, "first", vitals->first);
    pack_unsigned_field(out, "damages", vitals->unrepaired_damages);
}

static int64_t time_field(const msgpack_object *map, const char *key)
{
    return (int64_t)MIN_OF(packed_unsigned_field(map, key), LATEST_MS);
}

bool vitals_decode(struct bytes input, struct vitals *vitals, struct error *err)
{
    msgpack_unpacked unpacked;
    if (!unpack_versioned(input, &unpacked, err))
        return error_context(err, "cannot read its vitals");
    const msgpack_object *map = &unpacked.data;
    *vitals = (struct vitals){
        .machine_ms = time_field(map, "machine_ms"),
        .group_ms = time_field(map, "group_ms"),
        .time_is_agreed = packed_bool_field(map, "time_is_agreed", false),
        .time_was_agreed = packed_bool_field(map, "time_was_agreed", false),
        .disk_total_bytes = packed_unsigned_field(map, "disk_total"),
        .disk_free_bytes = packed_unsigned_field(map, "disk_free"),
        .disk_measured_first = packed_unsigned_field(map, "disk_first"),
        .released = packed_unsigned_field(map, "released"),
        .archived = packed_unsigned_field(map, "archived"),
        .has_room = packed_bool_field(map, "has_room", true),
        .has_lease = packed_bool_field(map, "has_lease", true),
        .fresh_end = packed_unsigned_field(map, "fresh_end"),
        .first = packed_unsigned_field(map, "first"),
        .unrepaired_damages = packed_unsigned_field(map, "damages"),
    };
    msgpack_unpacked_destroy(&unpacked);
    return true;
}
