#include "common/pack.h"

static int add_to_buffer(void *out, const char *data, size_t size)
{
    buffer_add(out, (struct bytes){(const uint8_t *)data, size});
    return 0;
}

#define PACKER(out) (&(msgpack_packer){(out), add_to_buffer})

void pack_map(struct buffer *out, size_t pairs)
{
    msgpack_pack_map(PACKER(out), pairs);
}

void pack_array(struct buffer *out, size_t items)
{
    msgpack_pack_array(PACKER(out), items);
}

void pack_int(struct buffer *out, int64_t value)
{
    msgpack_pack_int64(PACKER(out), value);
}

void pack_bool(struct buffer *out, bool value)
{
    if (value)
        msgpack_pack_true(PACKER(out));
    else
        msgpack_pack_false(PACKER(out));
}

void pack_text(struct buffer *out, struct bytes value)
{
    msgpack_pack_str(PACKER(out), value.size);
    buffer_add(out, value);
}

void pack_binary_heading(struct buffer *out, size_t size)
{
    msgpack_pack_bin(PACKER(out), size);
}

size_t pack_binary_size(size_t size)
{
    return size + (size <= UINT8_MAX ? 2 : size <= UINT16_MAX ? 3 : 5);
}

void pack_binary(struct buffer *out, struct bytes value)
{
    pack_binary_heading(out, value.size);
    buffer_add(out, value);
}

void pack_int_field(struct buffer *out, const char *key, int64_t value)
{
    pack_text(out, bytes_of(key));
    pack_int(out, value);
}

void pack_unsigned_field(struct buffer *out, const char *key, uint64_t value)
{
    pack_int_field(out, key, (int64_t)value);
}

void pack_bool_field(struct buffer *out, const char *key, bool value)
{
    pack_text(out, bytes_of(key));
    pack_bool(out, value);
}

void pack_text_field(struct buffer *out, const char *key, struct bytes value)
{
    pack_text(out, bytes_of(key));
    pack_text(out, value);
}

void pack_binary_field(struct buffer *out, const char *key, struct bytes value)
{
    pack_text(out, bytes_of(key));
    pack_binary(out, value);
}

/* What follows a value's first byte: a length field, which counts bytes or nested values. */
struct shape {
    uint8_t length_bytes;
    uint8_t values_per_unit; /* 0 where the length counts bytes. */
    uint8_t fixed_length;
};

static struct shape shape_of(uint8_t first)
{
    /* Laid out by the format's specification, from 0xc0. */
    static const struct shape tagged[32] = {
        {0, 0, 0},  {0, 0, 0}, {0, 0, 0}, {0, 0, 0}, {1, 0, 0}, {2, 0, 0}, {4, 0, 0}, {1, 0, 1},
        {2, 0, 1},  {4, 0, 1}, {0, 0, 4}, {0, 0, 8}, {0, 0, 1}, {0, 0, 2}, {0, 0, 4}, {0, 0, 8},
        {0, 0, 1},  {0, 0, 2}, {0, 0, 4}, {0, 0, 8}, {0, 0, 2}, {0, 0, 3}, {0, 0, 5}, {0, 0, 9},
        {0, 0, 17}, {1, 0, 0}, {2, 0, 0}, {4, 0, 0}, {2, 1, 0}, {4, 1, 0}, {2, 2, 0}, {4, 2, 0},
    };
    if (first < 0x80 || first >= 0xe0)
        return (struct shape){0, 0, 0};
    if (first < 0xa0)
        return (struct shape){0, first < 0x90 ? 2 : 1, first & 0x0f};
    if (first < 0xc0)
        return (struct shape){0, 0, first & 0x1f};
    return tagged[first - 0xc0];
}

/* Passes a value's first byte and length field. */
static bool take_length(struct bytes *rest, struct shape *shape, uint64_t *length)
{
    *shape = rest->size ? shape_of(rest->data[0]) : (struct shape){0};
    *length = 0;
    if (rest->size <= shape->length_bytes)
        return false;
    for (size_t i = 1; i <= shape->length_bytes; i++)
        *length = *length << 8 | rest->data[i];
    *length += shape->fixed_length;
    *rest = bytes_after(*rest, 1 + (size_t)shape->length_bytes);
    return *length <= rest->size;
}

/* The library allocates for a claimed count before it has seen the items, so walk them first. */
static bool skip_value(struct bytes *rest, int depth, struct error *err)
{
    struct shape shape;
    uint64_t length;
    if (!take_length(rest, &shape, &length))
        return error_set(err, "msgpack is cut short");
    if (shape.values_per_unit == 0) {
        *rest = bytes_after(*rest, length);
        return true;
    }
    if (depth == PACK_MAX_DEPTH)
        return error_set(err, "msgpack is nested more than %d deep", PACK_MAX_DEPTH);
    for (uint64_t i = 0; i < length * shape.values_per_unit; i++)
        if (!skip_value(rest, depth + 1, err))
            return false;
    return true;
}

static bool check_ended(struct bytes rest, struct error *err)
{
    return rest.size == 0 || error_set(err, "%zu bytes follow the msgpack value", rest.size);
}

static bool is_text_or_binary(uint8_t first)
{
    return (first >= 0xa0 && first <= 0xbf) || (first >= 0xc4 && first <= 0xc6) ||
           (first >= 0xd9 && first <= 0xdb);
}

struct bytes packed_take_bytes(struct bytes *items)
{
    struct bytes value = *items;
    struct shape shape;
    uint64_t length;
    struct error unused;
    INVARIANT(skip_value(items, 1, &unused));
    if (!is_text_or_binary(value.data[0]) || !take_length(&value, &shape, &length))
        return NO_BYTES;
    return (struct bytes){value.data, length};
}

bool packed_split_array(struct bytes map, const char *key, struct buffer *rest, struct bytes *items,
                        struct error *err)
{
    struct bytes left = map;
    struct shape shape;
    uint64_t pairs;
    *items = NO_BYTES;
    if (!take_length(&left, &shape, &pairs) || shape.values_per_unit != 2)
        return error_set(err, "not a msgpack map");
    const uint8_t *copied = map.data;
    for (; pairs > 0; pairs--) {
        struct bytes name = left;
        if (!skip_value(&left, 1, err))
            return false;
        struct bytes value = left;
        if (!skip_value(&left, 1, err))
            return false;
        struct bytes inside = {value.data, value.size - left.size};
        uint64_t count;
        if (items->data || !bytes_equal(packed_take_bytes(&name), bytes_of(key)) ||
            !take_length(&inside, &shape, &count) || shape.values_per_unit != 1)
            continue;
        *items = inside;
        buffer_add(rest, (struct bytes){map.data, map.size - value.size});
        pack_array(rest, 0);
        copied = left.data;
    }
    buffer_add(rest, (struct bytes){copied, (size_t)(left.data - copied)});
    return check_ended(left, err);
}

bool unpack(struct bytes input, msgpack_unpacked *out, struct error *err)
{
    msgpack_unpacked_init(out);
    struct bytes rest = input;
    if (!skip_value(&rest, 0, err) || !check_ended(rest, err))
        return false;
    if (msgpack_unpack_next(out, (const char *)input.data, input.size, NULL) ==
        MSGPACK_UNPACK_SUCCESS)
        return true;
    msgpack_unpacked_destroy(out);
    return error_set(err, "not valid msgpack");
}

const msgpack_object *packed_field(const msgpack_object *map, const char *key)
{
    if (!map || map->type != MSGPACK_OBJECT_MAP)
        return NULL;
    struct bytes wanted = bytes_of(key);
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        if (pair->key.type == MSGPACK_OBJECT_STR && bytes_equal(packed_bytes(&pair->key), wanted))
            return &pair->val;
    }
    return NULL;
}

size_t packed_count(const msgpack_object *array)
{
    return array && array->type == MSGPACK_OBJECT_ARRAY ? array->via.array.size : 0;
}

const msgpack_object *packed_item(const msgpack_object *array, size_t index)
{
    return index < packed_count(array) ? &array->via.array.ptr[index] : NULL;
}

int64_t packed_int(const msgpack_object *value, int64_t fallback)
{
    if (value && value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        return value->via.i64;
    if (value && value->type == MSGPACK_OBJECT_POSITIVE_INTEGER && value->via.u64 <= INT64_MAX)
        return (int64_t)value->via.u64;
    return fallback;
}

bool packed_bool(const msgpack_object *value, bool fallback)
{
    return value && value->type == MSGPACK_OBJECT_BOOLEAN ? value->via.boolean : fallback;
}

static struct bytes present(const char *data, size_t size)
{
    return size ? (struct bytes){(const uint8_t *)data, size} : BYTES("");
}

struct bytes packed_bytes(const msgpack_object *value)
{
    if (value && value->type == MSGPACK_OBJECT_STR)
        return present(value->via.str.ptr, value->via.str.size);
    if (value && value->type == MSGPACK_OBJECT_BIN)
        return present(value->via.bin.ptr, value->via.bin.size);
    return NO_BYTES;
}

int64_t packed_int_field(const msgpack_object *map, const char *key, int64_t fallback)
{
    return packed_int(packed_field(map, key), fallback);
}

bool packed_bool_field(const msgpack_object *map, const char *key, bool fallback)
{
    return packed_bool(packed_field(map, key), fallback);
}

struct bytes packed_bytes_field(const msgpack_object *map, const char *key)
{
    return packed_bytes(packed_field(map, key));
}

bool packed_check_format(const msgpack_object *map, const char *key, int64_t version,
                         struct error *err)
{
    int64_t found = packed_int_field(map, key, 0);
    if (found >= version && packed_int_field(map, "oldest", found) <= version)
        return true;
    if (found <= 0)
        return error_set(err, "it has no format version");
    return error_set(err, "it has format version %lld, and this release reads version %lld",
                     (long long)found, (long long)version);
}

bool unpack_format(struct bytes input, int64_t version, msgpack_unpacked *out, struct error *err)
{
    if (!unpack(input, out, err))
        return false;
    if (packed_check_format(&out->data, "version", version, err))
        return true;
    msgpack_unpacked_destroy(out);
    return false;
}
