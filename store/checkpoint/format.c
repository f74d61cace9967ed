#include "store/checkpoint/format.h"

#include <inttypes.h>
#include <libdeflate.h>

#include "common/memory.h"
#include "common/pack.h"
#include "store/store.h"

#define MAGIC "GANTRYCP"
#define CRC_AT 8
#define VERSION_AT 12
#define HEADER_BYTES 16

/* Covers the version too, so that damage to it is not taken for a newer release. */
static uint32_t checksum(struct bytes encoded)
{
    return libdeflate_crc32(0, encoded.data + VERSION_AT, encoded.size - VERSION_AT);
}

struct encoded_checkpoint {
    struct content content;
    struct buffer start; /* All but the parts, with no checksum yet. */
    struct content *parts;
};

static void encode_start(const struct checkpoint *checkpoint, size_t parts_size, struct buffer *out)
{
    const struct checkpoint_place *place = &checkpoint->place;
    uint8_t header[HEADER_BYTES] = MAGIC;
    store_be32(header + VERSION_AT, (uint32_t)MAX_OF(checkpoint->record_format, 1));
    buffer_add(out, (struct bytes){header, sizeof header});

    pack_map(out, 9);
    pack_int_field(out, "applied", (int64_t)place->applied);
    pack_int_field(out, "parts_end", (int64_t)place->parts_end);
    pack_int_field(out, "synced", (int64_t)place->synced);
    pack_int_field(out, "last_offset", (int64_t)place->last_offset);
    pack_int_field(out, "last_ms", place->last_ms);
    pack_int_field(out, "last_fingerprint", place->last_fingerprint);
    pack_int_field(out, "crc_from", (int64_t)place->crc_from);
    pack_binary_field(out, "queues", checkpoint->queues);
    pack_text(out, BYTES("parts"));
    pack_binary_heading(out, parts_size);
}

void checkpoint_encode(const struct checkpoint *checkpoint, struct buffer *out)
{
    size_t start = out->size;
    encode_start(checkpoint, checkpoint->parts.size, out);
    buffer_add(out, checkpoint->parts);
    store_be32(out->data + start + CRC_AT, checksum(bytes_after(buffer_bytes(out), start)));
}

struct running_sum {
    uint32_t crc;
    size_t size;
};

static bool add_to_sum(void *arg, struct bytes piece)
{
    struct running_sum *sum = arg;
    sum->crc = libdeflate_crc32(sum->crc, piece.data, piece.size);
    sum->size += piece.size;
    return true;
}

/* The checksum comes first, so the parts are produced twice. */
static void write_encoded(const struct content *content, struct stream *out)
{
    const struct encoded_checkpoint *encoded = (const struct encoded_checkpoint *)content;
    struct bytes start = buffer_bytes(&encoded->start);
    struct running_sum sum = {checksum(start)};
    content_drain(encoded->parts, add_to_sum, &sum);
    INVARIANT(sum.size == encoded->parts->size);
    uint8_t header[VERSION_AT] = MAGIC;
    store_be32(header + CRC_AT, sum.crc);
    stream_add(out, (struct bytes){header, sizeof header});
    stream_add(out, bytes_after(start, sizeof header));
    encoded->parts->write(encoded->parts, out);
}

static void free_encoded(struct content *content)
{
    struct encoded_checkpoint *encoded = (struct encoded_checkpoint *)content;
    buffer_free(&encoded->start);
    content_free(encoded->parts);
    free(encoded);
}

struct content *checkpoint_content(const struct checkpoint *checkpoint, struct content *parts)
{
    struct encoded_checkpoint *encoded = NEW(struct encoded_checkpoint);
    encode_start(checkpoint, parts->size, &encoded->start);
    encoded->content =
        (struct content){write_encoded, free_encoded, encoded->start.size + parts->size};
    encoded->parts = parts;
    return &encoded->content;
}

static bool damaged(struct error *err, const char *why)
{
    error_set(err, "the checkpoint %s", why);
    err->system_code = CAUSE_DAMAGED;
    return false;
}

static bool read_fields(const msgpack_object *map, struct checkpoint *checkpoint)
{
    int64_t applied = packed_int_field(map, "applied", -1);
    int64_t parts_end = packed_int_field(map, "parts_end", -1);
    int64_t synced = packed_int_field(map, "synced", -1);
    int64_t fingerprint = packed_int_field(map, "last_fingerprint", -1);
    *checkpoint = (struct checkpoint){
        .place = {.applied = (uint64_t)applied,
                  .parts_end = (uint64_t)parts_end,
                  .synced = (uint64_t)synced,
                  .last_offset = (uint64_t)packed_int_field(map, "last_offset", -1),
                  .last_ms = packed_int_field(map, "last_ms", 0),
                  .last_fingerprint = (uint32_t)fingerprint,
                  .crc_from = (uint64_t)packed_int_field(map, "crc_from", 0)},
        .queues = packed_bytes_field(map, "queues"),
        .parts = packed_bytes_field(map, "parts"),
    };
    return applied >= 0 && parts_end >= applied && synced >= applied && fingerprint >= 0 &&
           packed_field(map, "crc_from") && checkpoint->queues.size > 0 &&
           checkpoint->parts.size > 0;
}

bool checkpoint_decode(struct bytes input, struct checkpoint *checkpoint, struct error *err)
{
    if (input.size < HEADER_BYTES || !bytes_start_with(input, BYTES(MAGIC)))
        return damaged(err, "has no header");
    if (load_be32(input.data + CRC_AT) != checksum(input))
        return damaged(err, "fails its CRC");
    uint32_t version = load_be32(input.data + VERSION_AT);
    if (version == 0 || version > STORE_NEWEST_FORMAT) {
        error_set(err, "the checkpoint has version %" PRIu32 ", and this release reads up to %d",
                  version, STORE_NEWEST_FORMAT);
        error_hint(err, "use the release that wrote it");
        err->system_code = CAUSE_NEWER_FORMAT;
        return false;
    }
    msgpack_unpacked unpacked;
    if (!unpack(bytes_after(input, HEADER_BYTES), &unpacked, err))
        return damaged(err, "is not msgpack");
    bool ok = read_fields(&unpacked.data, checkpoint);
    checkpoint->record_format = (int)version;
    msgpack_unpacked_destroy(&unpacked);
    return ok || damaged(err, "lacks a field");
}
