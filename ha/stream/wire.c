#include "ha/stream/wire.h"

#include <errno.h>
#include <inttypes.h>

#include "ha/codec.h"

#define GREETING BYTES("GANTRY")

void wire_put_greeting(struct buffer *out, int version)
{
    buffer_add(out, GREETING);
    buffer_add_byte(out, (uint8_t)version);
}

bool wire_check_greeting(const uint8_t *data, bool is_answer, int *version, struct error *err)
{
    if (!bytes_start_with((struct bytes){data, WIRE_GREETING_BYTES}, GREETING))
        return error_set(err, "it does not speak GantryMQ's replication protocol");
    int theirs = data[GREETING.size];
    *version =
        theirs < WIRE_OLDEST_VERSION ? WIRE_OLDEST_VERSION : MIN_OF(theirs, WIRE_NEWEST_VERSION);
    if (*version == theirs || (*version < theirs && !is_answer))
        return true;
    error_set(
        err, "it speaks version %d of the replication protocol and none %s, and this node %d to %d",
        theirs, theirs < *version ? "newer" : "older", WIRE_OLDEST_VERSION, WIRE_NEWEST_VERSION);
    err->system_code = EPROTONOSUPPORT;
    return false;
}

void wire_put_header(struct buffer *out, const struct wire_header *header)
{
    uint8_t *at = buffer_reserve(out, WIRE_HEADER_BYTES);
    store_be32(at, header->kind);
    store_be32(at + 4, header->size);
    store_be64(at + 8, header->epoch.term);
    store_be64(at + 16, header->epoch.starts);
    store_be64(at + 24, header->epoch.id);
    store_be64(at + 32, header->offset);
    store_be64(at + 40, header->extra);
    out->size += WIRE_HEADER_BYTES;
}

static bool carries_map(uint32_t kind)
{
    return kind == MSG_HELLO || kind == MSG_WELCOME || kind == MSG_REFUSE;
}

static bool carries_incarnation(uint32_t kind)
{
    return kind == MSG_FOLLOW || kind == MSG_ACK;
}

static uint32_t max_payload(uint32_t kind)
{
    if (carries_map(kind))
        return WIRE_MAX_MAP_BYTES;
    if (kind == FRAME_VITALS)
        return WIRE_MAX_VITALS_BYTES;
    if (kind == FRAME_SNAPSHOT)
        return WIRE_MAX_SNAPSHOT_BYTES;
    if (kind == FRAME_CHALLENGE || kind == FRAME_PROOF)
        return WIRE_MAX_ADMISSION_BYTES;
    return kind == MSG_DATA ? UINT32_MAX : 0;
}

bool wire_get_header(const uint8_t *data, struct wire_header *header, struct error *err)
{
    *header = (struct wire_header){
        .kind = load_be32(data),
        .size = load_be32(data + 4),
        .epoch = {load_be64(data + 8), load_be64(data + 16), load_be64(data + 24)},
        .offset = load_be64(data + 32),
        .extra = load_be64(data + 40),
    };
    uint32_t kind = header->kind;
    if (!(kind >= MSG_HELLO && kind <= MSG_STAND) &&
        !(kind >= FRAME_CHALLENGE && kind <= FRAME_TURNED_AWAY) &&
        !(kind >= FRAME_WANT_DIGEST && kind <= FRAME_VITALS))
        return error_set(err, "it sent a frame of the unknown kind %" PRIu32, kind);
    if (header->size > max_payload(kind))
        return error_set(err, "it sent %" PRIu32 " bytes in a frame of kind %" PRIu32, header->size,
                         kind);
    const struct epoch *epoch = &header->epoch;
    if ((epoch->term | epoch->starts | epoch->id | header->offset | header->extra) > INT64_MAX)
        return error_set(err, "it sent a negative number in a frame of kind %" PRIu32, kind);
    return true;
}

static void pack_handshake(struct buffer *out, const struct message *message)
{
    pack_map(out, message->hello ? 6 : 5);
    pack_format_version(out);
    pack_int_field(out, "purpose", message->purpose);
    pack_int_field(out, "verdict", message->verdict);
    pack_int_field(out, "broker_id", message->broker_id);
    pack_text_field(out, "text", bytes_of(message->text));
    if (message->hello)
        pack_hello_field(out, "hello", message->hello);
}

void wire_put_message(struct buffer *out, const struct message *message)
{
    INVARIANT(message->kind != MSG_DATA);
    struct buffer payload = {0};
    if (carries_map(message->kind))
        pack_handshake(&payload, message);
    struct wire_header header = {
        .kind = message->kind,
        .size = (uint32_t)payload.size,
        .epoch = message->epoch,
        .offset = message->offset,
        .extra = carries_incarnation(message->kind) ? message->incarnation : message->confirm,
    };
    wire_put_header(out, &header);
    buffer_add(out, buffer_bytes(&payload));
    buffer_free(&payload);
}

static bool read_handshake(const msgpack_object *map, struct received_message *out,
                           struct error *err)
{
    struct message *message = &out->message;
    uint64_t purpose = packed_unsigned_field(map, "purpose");
    if (purpose > PURPOSE_COPY)
        return error_set(err, "its purpose %" PRIu64 " is unknown", purpose);
    message->purpose = (enum purpose)purpose;
    message->verdict =
        (enum verdict)MIN_OF(packed_unsigned_field(map, "verdict"), VERDICT_PROTOCOL);
    message->broker_id = (int64_t)packed_unsigned_field(map, "broker_id");
    packed_copy_text(map, "text", out->text, sizeof out->text);
    message->text = out->text;
    message->hello = &out->hello;
    return packed_hello(packed_field(map, "hello"), &out->hello, err);
}

bool wire_get_message(const struct wire_header *header, struct bytes payload,
                      struct received_message *out, struct error *err)
{
    out->hello.history = (struct history){0};
    out->message = (struct message){
        .kind = (enum message_kind)header->kind,
        .epoch = header->epoch,
        .offset = header->offset,
        .size = header->size,
    };
    if (carries_incarnation(header->kind))
        out->message.incarnation = header->extra;
    else
        out->message.confirm = header->extra;
    if (!carries_map(header->kind))
        return true;

    msgpack_unpacked map;
    if (!unpack_versioned(payload, &map, err))
        return error_context(err, "cannot read its handshake");
    bool ok = read_handshake(&map.data, out, err);
    msgpack_unpacked_destroy(&map);
    return ok || error_context(err, "cannot read its handshake");
}
