#include "node/grpc/submission.h"

#include <libdeflate.h>

#include "common/clock.h"
#include "common/unicode.h"
#include "node/grpc/property_names.h"
#include "store/properties.h"

#define ENCODING_GZIP 2
#define GZIP_MIN_BYTES 18
/* Deflate can reach a thousand to one, and the loop must not inflate for long. */
#define GUNZIPPED_MAX_BYTES (16u << 20)

static bool reject(struct bad_message *bad, enum status_code code, const char *what,
                   const char *problem)
{
    bad->code = code;
    return error_set(&bad->why, "%s %s", what, problem);
}

/* The bytes 1 and 2 separate a record's properties. */
static bool check_text(struct bytes text, enum status_code code, const char *what,
                       struct bad_message *bad)
{
    if (bytes_are_within(text, 3, 127))
        return true;
    if (memchr(text.data, 1, text.size) || memchr(text.data, 2, text.size))
        return reject(bad, code, what, "has the control character 1 or 2");
    return utf8_is_valid(text) || reject(bad, code, what, "is not UTF-8");
}

static bool add_optional(struct buffer *out, enum system_property property,
                         ProtobufCBinaryData value, enum status_code code, const char *what,
                         struct bad_message *bad)
{
    if (value.len == 0)
        return true;
    properties_add(out, system_property_name(property), bytes_of_pb(value));
    return check_text(bytes_of_pb(value), code, what, bad);
}

static bool add_user_properties(struct buffer *out, const Pb__Message *message,
                                struct bad_message *bad)
{
    for (size_t i = 0; i < message->n_user_properties; i++) {
        struct bytes name = bytes_of_pb(message->user_properties[i]->key);
        struct bytes value = bytes_of_pb(message->user_properties[i]->value);
        /* No reader of a record sees an empty property, here or on Apache's broker. */
        if (name.size == 0 || value.size == 0)
            continue;
        if (!check_text(name, CODE_ILLEGAL_PROPERTY, "a property's name", bad) ||
            !check_text(value, CODE_ILLEGAL_PROPERTY, "a property's value", bad))
            return false;
        enum system_property property = system_property_named(name);
        if (property != PROPERTY_OF_USER && property != PROPERTY_TRACE_CONTEXT) {
            bad->code = CODE_ILLEGAL_PROPERTY;
            return error_set(&bad->why, "the property %.*s is the system's own", BYTES_ARG(name));
        }
        properties_add(out, name, value);
    }
    return true;
}

static bool add_keys(struct buffer *out, const Pb__SystemProperties *system,
                     struct bad_message *bad)
{
    bool is_first = true;
    for (size_t i = 0; i < system->n_keys; i++) {
        struct bytes key = bytes_of_pb(system->keys[i]);
        if (key.size == 0)
            continue;
        if (!check_text(key, CODE_ILLEGAL_KEY, "a key", bad))
            return false;
        if (is_first)
            buffer_add(out, system_property_name(PROPERTY_KEYS));
        buffer_add_byte(out, is_first ? 1 : ' ');
        buffer_add(out, key);
        is_first = false;
    }
    if (!is_first)
        buffer_add_byte(out, 2);
    return true;
}

static bool add_texts(struct buffer *out, const Pb__SystemProperties *system,
                      struct bad_message *bad)
{
    if (system->tag.len > 0 && memchr(system->tag.data, '|', system->tag.len))
        return reject(bad, CODE_ILLEGAL_TAG, "the tag", "has a \"|\", which filters split at");
    return add_optional(out, PROPERTY_MESSAGE_ID, system->message_id, CODE_ILLEGAL_MESSAGE_ID,
                        "the message id", bad) &&
           add_optional(out, PROPERTY_TAG, system->tag, CODE_ILLEGAL_TAG, "the tag", bad) &&
           add_optional(out, PROPERTY_MESSAGE_GROUP, system->message_group,
                        CODE_ILLEGAL_MESSAGE_GROUP, "the message group", bad) &&
           add_optional(out, PROPERTY_BORN_HOST, system->born_host, CODE_BAD_REQUEST,
                        "the born host", bad) &&
           add_optional(out, PROPERTY_TRACE_CONTEXT, system->trace_context, CODE_BAD_REQUEST,
                        "the trace context", bad) &&
           add_keys(out, system, bad);
}

/* The type follows from what the message asks for, and only a transaction from its label. */
static enum message_type type_of(const Pb__SystemProperties *system)
{
    if (system->message_type == MESSAGE_TRANSACTION)
        return MESSAGE_TRANSACTION;
    if (system->delivery_timestamp)
        return MESSAGE_DELAY;
    if (system->message_group.len > 0)
        return MESSAGE_FIFO;
    return system->has_priority ? MESSAGE_PRIORITY : MESSAGE_NORMAL;
}

static bool add_kind(struct buffer *out, const Pb__SystemProperties *system, struct record *record,
                     struct sent_kind *kind, struct bad_message *bad)
{
    *kind =
        (struct sent_kind){type_of(system), bytes_of_pb(system->message_group), system->priority};
    if (system->lite_topic.len > 0 || system->message_type == MESSAGE_LITE)
        return reject(bad, CODE_NOT_IMPLEMENTED, "lite topics", "are not supported");
    if (system->has_priority && (system->priority < 0 || kind->type != MESSAGE_PRIORITY))
        return reject(bad, CODE_BAD_REQUEST, "a priority",
                      "is 0 or more, and goes with no delay, message group or transaction");
    if (system->has_priority)
        properties_add_int(out, system_property_name(PROPERTY_PRIORITY), system->priority);
    if (system->delivery_timestamp)
        properties_add_int(out, system_property_name(PROPERTY_DELIVER_MS),
                           ms_of_pb(system->delivery_timestamp));
    if (kind->type != MESSAGE_TRANSACTION)
        return true;
    record->sys_flag |= SYS_TRANSACTION_PREPARED;
    properties_add(out, system_property_name(PROPERTY_TRANSACTION), BYTES("true"));
    if (system->orphaned_transaction_recovery_duration)
        properties_add_int(out, system_property_name(PROPERTY_IMMUNITY_SECONDS),
                           ms_of_pb(system->orphaned_transaction_recovery_duration) / 1000);
    return true;
}

static bool gunzip(struct grpc_call *call, struct bytes *body, struct bad_message *bad)
{
    uint32_t size;
    memcpy(&size, body->data + body->size - sizeof size, sizeof size);
    size = le32toh(size);
    if (size > GUNZIPPED_MAX_BYTES || call->arena.chunk_bytes > 2 * GUNZIPPED_MAX_BYTES)
        return reject(bad, CODE_BODY_TOO_LARGE, "the body", "has over 16 MiB once it is inflated");
    uint8_t *plain = grpc_allocate(call, size);
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    INVARIANT(decompressor);
    enum libdeflate_result result =
        libdeflate_gzip_decompress(decompressor, body->data, body->size, plain, size, NULL);
    libdeflate_free_decompressor(decompressor);
    *body = (struct bytes){plain, size};
    return result == LIBDEFLATE_SUCCESS || reject(bad, CODE_BAD_REQUEST, "the body", "is not gzip");
}

/* The one SDK that compresses writes zlib under gzip's name. Remoting clients read only that, so
 * true gzip is stored inflated. */
static bool take_body(struct grpc_call *call, const Pb__Message *message, struct record *record,
                      struct bad_message *bad)
{
    record->body = bytes_of_pb(message->body);
    if (record->body.size == 0)
        return reject(bad, CODE_BODY_EMPTY, "the body", "is empty");
    if (message->system_properties->body_encoding != ENCODING_GZIP)
        return true;
    if (record->body.size >= GZIP_MIN_BYTES && bytes_start_with(record->body, BYTES("\x1f\x8b")))
        return gunzip(call, &record->body, bad);
    record->sys_flag |= SYS_COMPRESSED;
    return true;
}

bool read_submission(struct grpc_call *call, const Pb__Message *message, struct buffer *room,
                     struct record *record, struct sent_kind *kind, struct bad_message *bad)
{
    const Pb__SystemProperties *system = message->system_properties;
    if (!system)
        return reject(bad, CODE_BAD_REQUEST, "the message", "has no system properties");
    *record = (struct record){.born_ms = system->born_timestamp ? ms_of_pb(system->born_timestamp)
                                                                : wall_ms()};
    room->size = 0;
    if (!add_texts(room, system, bad) || !add_kind(room, system, record, kind, bad) ||
        !add_user_properties(room, message, bad) || !take_body(call, message, record, bad))
        return false;
    record->properties = grpc_copy(call, buffer_bytes(room));
    return true;
}
