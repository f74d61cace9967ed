/* store/record.h: one commitlog record, in Apache RocketMQ's format. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/net/address.h"

/* Before a consumer group's name, these name its retry topic and its dead letters. */
#define RETRY_PREFIX "%RETRY%"
#define DEAD_LETTER_PREFIX "%DLQ%"

#define TOPIC_MAX_BYTES 127
#define RETRY_TOPIC_MAX_BYTES 255
#define PROPERTIES_MAX_BYTES 32767
/* The __CRC32# property that ends every record we write. */
#define RECORD_CRC_BYTES 20
#define MESSAGE_ID_MAX_BYTES 56
/* With IPv4 hosts, and no body, topic or properties. */
#define RECORD_MIN_BYTES 91
#define RECORD_OFFSET_AT 28
#define RECORD_MAGIC_V1 0xDAA320A7u
#define RECORD_MAGIC_V2 0xDAA320ABu
/* Follows the count of bytes left, where a segment's records end. */
#define RECORD_BLANK_MAGIC 0xCBD43194u
#define SCHEDULE_TOPIC "SCHEDULE_TOPIC_XXXX"
#define TIMER_TOPIC "rmq_sys_wheel_timer"
#define HALF_TOPIC "RMQ_SYS_TRANS_HALF_TOPIC"
#define GIVEN_UP_TOPIC "TRANS_CHECK_MAX_TIME_TOPIC"
/* A property of a half message: the log offset of the given-up record that it is a copy of. */
#define RESUMED_FROM "GANTRY_RESUMED_FROM"
/* Its offsets mark how far dead letters are dealt with. Brokers serve a group with this prefix
 * without creating it. */
#define DEAD_LETTER_MARK_GROUP "CID_RMQ_SYS_DEAD_LETTERS"

enum sys_flag {
    SYS_COMPRESSED = 0x1,
    SYS_MULTI_TAGS = 0x2,
    SYS_TRANSACTION_MASK = 0xC,
    SYS_TRANSACTION_PREPARED = 0x4,
    SYS_TRANSACTION_COMMIT = 0x8,
    SYS_TRANSACTION_ROLLBACK = 0xC,
    SYS_BORN_IPV6 = 0x10,
    SYS_STORE_IPV6 = 0x20,
};

/* Borrows every byte it names. */
struct record {
    /* The appender's part. */
    struct bytes topic;
    int32_t queue_id;
    int32_t flag;
    int32_t sys_flag; /* Encoding sets the two IPv6 bits from the hosts. */
    int32_t reconsume_times;
    int64_t born_ms;
    struct host born_host;
    uint64_t prepared_offset;
    struct bytes body;
    /* Without __CRC32#: decoding leaves a final one out, and encoding adds the separator that
     * the last property may lack, then the CRC. */
    struct bytes properties;

    /* The store's part. */
    uint64_t offset;
    uint32_t size;
    uint64_t queue_offset;
    int64_t store_ms;
    struct host store_host;
    bool has_crc; /* Set by decoding. Ours all end with __CRC32#, and Apache's need not. */
};

/* The size of the properties as stored, to compare with PROPERTIES_MAX_BYTES. */
size_t record_stored_properties_size(struct bytes properties);
size_t record_encoded_size(const struct record *record);
/* Writes record_encoded_size bytes, both CRCs included. */
void record_encode(const struct record *record, uint8_t *out);
/* The same, at the end of a buffer. */
void record_add_encoded(struct buffer *out, const struct record *record);
/* Reads the record at the start of input. Checks its structure, but no CRC. */
bool record_decode(struct bytes input, struct record *record, struct error *err);
/* As record_decode, and checks the whole-record CRC (without one, the body's) and the offset. */
bool record_verify(struct bytes input, uint64_t offset, struct record *record, struct error *err);
/* Whether input starts with the end-of-segment marker. */
static inline bool record_is_blank(struct bytes input)
{
    return input.size >= 8 && load_be32(input.data + 4) == RECORD_BLANK_MAGIC;
}
/* A first look: whether input starts like a whole record that names this offset as its own. */
static inline bool record_starts_at(struct bytes input, uint64_t offset)
{
    return input.size >= RECORD_MIN_BYTES && load_be64(input.data + RECORD_OFFSET_AT) == offset &&
           load_be32(input.data) <= input.size &&
           load_be32(input.data + 4) >> 8 == RECORD_MAGIC_V1 >> 8;
}
/* Prepared and rolled-back records belong to no queue. */
static inline bool record_is_queued(const struct record *record)
{
    int32_t state = record->sys_flag & SYS_TRANSACTION_MASK;
    return state != SYS_TRANSACTION_PREPARED && state != SYS_TRANSACTION_ROLLBACK;
}
/* Tells apart two records that different masters wrote at one offset. Never 0. */
static inline uint32_t record_fingerprint(const struct record *record)
{
    const uint64_t odd = 0x9E3779B97F4A7C15;
    const struct host *host = &record->store_host;
    uint64_t writer = (uint64_t)load_be32(host->ip + (host->ipv6 ? 12 : 0)) << 16 | host->port;
    uint64_t mixed = ((uint64_t)record->born_ms * odd + writer) * odd + record->queue_offset;
    return (uint32_t)((mixed * odd + record->size) * odd >> 32) | 1;
}
/* Apache's offset message id. Writes no NUL, and returns the length. */
size_t record_message_id(const struct host *store_host, uint64_t offset,
                         char out[MESSAGE_ID_MAX_BYTES]);

/* Retry and dead-letter topics hold a group's name, and may be longer than others. */
size_t topic_max_bytes(struct bytes topic);
/* Whether the topic is the broker's own: rmq_sys_*, RMQ_SYS_* or SCHEDULE_TOPIC_XXXX. */
bool topic_is_system(struct bytes topic);
/* The same without the traces, which clients send and read as any other messages. */
bool topic_is_internal(struct bytes topic);

/* For a walk that reads each record's head and tail but not its body, which the processor cannot
 * foresee. Guesses that the records to come are as long as this one. */
static inline void record_prefetch_next(const uint8_t *record, size_t size)
{
    const uint8_t *boundary = record + 3 * size;
    for (int at = -192; at <= 64; at += 64)
        __builtin_prefetch(boundary + at);
}
