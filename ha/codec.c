#include "ha/codec.h"

#include <stdio.h>

#include "common/memory.h"

void pack_format_version(struct buffer *out)
{
    pack_int_field(out, "version", HA_FORMAT_VERSION);
}

bool unpack_versioned(struct bytes input, msgpack_unpacked *out, struct error *err)
{
    return unpack_format(input, HA_FORMAT_VERSION, out, err);
}

static uint64_t packed_unsigned(const msgpack_object *value)
{
    int64_t number = packed_int(value, 0);
    return number < 0 ? 0 : (uint64_t)number;
}

uint64_t packed_unsigned_field(const msgpack_object *map, const char *key)
{
    return packed_unsigned(packed_field(map, key));
}

void packed_copy_text(const msgpack_object *map, const char *key, char *out, size_t room)
{
    struct bytes text = packed_bytes_field(map, key);
    snprintf(out, room, "%.*s", BYTES_ARG(text));
}

void pack_array_field(struct buffer *out, const char *key, size_t items)
{
    pack_text(out, bytes_of(key));
    pack_array(out, items);
}

static void pack_epoch_items(struct buffer *out, struct epoch epoch)
{
    pack_int(out, (int64_t)epoch.term);
    pack_int(out, (int64_t)epoch.starts);
    pack_int(out, (int64_t)epoch.id);
}

static struct epoch packed_epoch_items(const msgpack_object *array)
{
    return (struct epoch){packed_unsigned(packed_item(array, 0)),
                          packed_unsigned(packed_item(array, 1)),
                          packed_unsigned(packed_item(array, 2))};
}

void pack_epoch_field(struct buffer *out, const char *key, struct epoch epoch)
{
    pack_array_field(out, key, 3);
    pack_epoch_items(out, epoch);
}

struct epoch packed_epoch_field(const msgpack_object *map, const char *key)
{
    return packed_epoch_items(packed_field(map, key));
}

void pack_mark_field(struct buffer *out, const char *key, struct log_mark mark)
{
    pack_array_field(out, key, 4);
    pack_epoch_items(out, mark.epoch);
    pack_int(out, (int64_t)mark.end);
}

struct log_mark packed_mark_field(const msgpack_object *map, const char *key)
{
    const msgpack_object *array = packed_field(map, key);
    return (struct log_mark){packed_epoch_items(array), packed_unsigned(packed_item(array, 3))};
}

void pack_epoch_starts_field(struct buffer *out, const char *key, const struct epoch_start *epochs,
                             size_t count)
{
    pack_array_field(out, key, count);
    for (size_t i = 0; i < count; i++) {
        pack_array(out, 5);
        pack_epoch_items(out, epochs[i].epoch);
        pack_int(out, (int64_t)epochs[i].offset);
        pack_bool(out, epochs[i].lossy);
    }
}

struct epoch_start *packed_epoch_starts(const msgpack_object *array, size_t *count)
{
    *count = packed_count(array);
    struct epoch_start *epochs = allocate_zeroed(*count + 1, sizeof *epochs);
    for (size_t i = 0; i < *count; i++) {
        const msgpack_object *item = packed_item(array, i);
        epochs[i].epoch = packed_epoch_items(item);
        epochs[i].offset = packed_unsigned(packed_item(item, 3));
        epochs[i].lossy = packed_bool(packed_item(item, 4), false);
    }
    return epochs;
}

void pack_member(struct buffer *out, const struct member *member)
{
    pack_map(out, 4);
    pack_unsigned_field(out, "node_id", member->node_id);
    pack_unsigned_field(out, "incarnation", member->incarnation);
    pack_text_field(out, "address", bytes_of(member->address));
    pack_text_field(out, "ha_address", bytes_of(member->ha_address));
}

struct member packed_member(const msgpack_object *map)
{
    struct member member = {
        .node_id = packed_unsigned_field(map, "node_id"),
        .incarnation = packed_unsigned_field(map, "incarnation"),
    };
    packed_copy_text(map, "address", member.address, sizeof member.address);
    packed_copy_text(map, "ha_address", member.ha_address, sizeof member.ha_address);
    return member;
}

void pack_hello_field(struct buffer *out, const char *key, const struct hello *hello)
{
    pack_text(out, bytes_of(key));
    pack_map(out, 19);
    pack_unsigned_field(out, "writes_format", hello->formats.written);
    pack_unsigned_field(out, "reads_format", hello->formats.newest);
    pack_text_field(out, "cluster_name", bytes_of(hello->cluster_name));
    pack_text_field(out, "broker_name", bytes_of(hello->broker_name));
    pack_unsigned_field(out, "segment_bytes", hello->segment_bytes);
    pack_bool_field(out, "controller_mode", hello->controller_mode);
    pack_bool_field(out, "sync_flush", hello->sync_flush);
    pack_unsigned_field(out, "copies", hello->copies);
    pack_text(out, BYTES("member"));
    pack_member(out, &hello->member);
    pack_unsigned_field(out, "group_id", hello->group_id);
    pack_unsigned_field(out, "boot_nonce", hello->boot_nonce);
    pack_epoch_field(out, "promised", hello->promised);
    pack_epoch_starts_field(out, "epochs", hello->history.epochs, hello->history.count);
    pack_mark_field(out, "confirmed", hello->confirmed);
    pack_unsigned_field(out, "first", hello->history.first);
    pack_unsigned_field(out, "end", hello->history.end);
    pack_bool_field(out, "full", hello->condition.full);
    pack_bool_field(out, "damaged", hello->condition.damaged);
    pack_bool_field(out, "follows", hello->follows);
}

bool packed_hello(const msgpack_object *map, struct hello *hello, struct error *err)
{
    if (!map)
        return error_set(err, "it does not describe the node");
    *hello = (struct hello){
        .segment_bytes = packed_unsigned_field(map, "segment_bytes"),
        .formats = {MAX_OF(1, packed_unsigned_field(map, "writes_format")),
                    MAX_OF(1, packed_unsigned_field(map, "reads_format"))},
        .controller_mode = packed_bool_field(map, "controller_mode", false),
        .sync_flush = packed_bool_field(map, "sync_flush", false),
        .copies = (uint32_t)packed_unsigned_field(map, "copies"),
        .member = packed_member(packed_field(map, "member")),
        .group_id = packed_unsigned_field(map, "group_id"),
        .boot_nonce = packed_unsigned_field(map, "boot_nonce"),
        .promised = packed_epoch_field(map, "promised"),
        .confirmed = packed_mark_field(map, "confirmed"),
        .history.first = packed_unsigned_field(map, "first"),
        .history.end = packed_unsigned_field(map, "end"),
        .condition.full = packed_bool_field(map, "full", false),
        .condition.damaged = packed_bool_field(map, "damaged", false),
        .condition.first = packed_unsigned_field(map, "first"),
        .follows = packed_bool_field(map, "follows", false),
    };
    packed_copy_text(map, "cluster_name", hello->cluster_name, sizeof hello->cluster_name);
    packed_copy_text(map, "broker_name", hello->broker_name, sizeof hello->broker_name);
    hello->history.epochs = packed_epoch_starts(packed_field(map, "epochs"), &hello->history.count);
    if (history_is_valid(&hello->history))
        return true;
    hello_free(hello);
    return error_set(err, "its epochs are out of order");
}

void hello_free(struct hello *hello)
{
    free((void *)hello->history.epochs);
    hello->history = (struct history){0};
}
