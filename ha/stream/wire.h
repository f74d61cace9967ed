/* ha/stream/wire.h: the bytes on the HA port.
 *
 * The dialler sends the greeting and nothing more until the other side has sent its own. Apache
 * RocketMQ's HA port takes any 8 bytes for an acknowledgement, and the greeting has only 7. Its
 * last byte is the dialler's newest version, and in the answer the newest that both speak.
 *
 * Then come frames, big-endian:
 *   u32 kind | u32 payload size | u64 term | u64 starts | u64 epoch id | u64 offset | u64 extra
 * HELLO, WELCOME and REFUSE carry a msgpack map, DATA carries log bytes, and SNAPSHOT the store's
 * snapshot. extra is the confirm offset in DATA and PING, and the incarnation in FOLLOW and ACK. */
#pragma once

#include "common/pack.h"
#include "ha/decide/message.h"

#define WIRE_OLDEST_VERSION 1
#define WIRE_VITALS_VERSION 2
#define WIRE_NEWEST_VERSION 2
#define WIRE_GREETING_BYTES 7
#define WIRE_HEADER_BYTES 48
#define WIRE_MAX_ADMISSION_BYTES 512
#define WIRE_MAX_VITALS_BYTES 4096
#define WIRE_MAX_MAP_BYTES (8u << 20)
#define WIRE_MAX_SNAPSHOT_BYTES (1u << 30)

/* Exchanges that the decider does not see. They share the numbers of enum message_kind. */
enum exchange_kind {
    FRAME_WANT_DIGEST = 32, /* Of the extra bytes at offset. */
    FRAME_DIGEST = 33,      /* extra is their CRC-32. */
    FRAME_WANT_SNAPSHOT = 34,
    FRAME_SNAPSHOT = 35, /* offset is the first that the sender retains. */
    FRAME_VITALS = 36,   /* A msgpack map, both ways, from the WELCOME on. */
    /* See admission.h. */
    FRAME_CHALLENGE = 48,
    FRAME_PROOF = 49,
    FRAME_TURNED_AWAY = 50,
};

struct wire_header {
    uint32_t kind;
    uint32_t size;
    struct epoch epoch;
    uint64_t offset;
    uint64_t extra;
};

void wire_put_greeting(struct buffer *out, int version);
/* data holds the other side's WIRE_GREETING_BYTES. Sets the version to speak. If there is none it
 * fails with system_code EPROTONOSUPPORT, and sets the nearest of ours. */
bool wire_check_greeting(const uint8_t *data, bool is_answer, int *version, struct error *err);

void wire_put_header(struct buffer *out, const struct wire_header *header);
/* data holds WIRE_HEADER_BYTES. Refuses an unknown kind, and a size that the kind cannot have. */
bool wire_get_header(const uint8_t *data, struct wire_header *header, struct error *err);

/* Any message but DATA, whose sender writes the header and the bytes itself. */
void wire_put_message(struct buffer *out, const struct message *message);

/* A message with room for all that it points to. Do not copy it. */
struct received_message {
    struct message message;
    struct hello hello;
    char text[512];
};
/* On success the caller ends with hello_free(&out->hello). */
bool wire_get_message(const struct wire_header *header, struct bytes payload,
                      struct received_message *out, struct error *err);
