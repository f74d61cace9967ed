#include "store/record.h"

#include <inttypes.h>
#include <libdeflate.h>

#include "common/hex.h"
#include "store/properties.h"

#define PAIR_END 0x02
#define CRC_NAME "__CRC32#\x01"
#define CRC_NAME_BYTES (sizeof CRC_NAME - 1)
#define CRC_DIGITS 10
#define IPV6_EXTRA_BYTES 12
#define BODY_CRC_AT 8

static uint32_t checksum(const uint8_t *data, size_t size)
{
    return size ? libdeflate_crc32(0, data, size) & 0x7FFFFFFF : 0;
}

static bool lacks_separator(struct bytes properties)
{
    return properties.size > 0 && properties.data[properties.size - 1] != PAIR_END;
}

size_t record_stored_properties_size(struct bytes properties)
{
    return properties.size + lacks_separator(properties) + RECORD_CRC_BYTES;
}

size_t record_encoded_size(const struct record *record)
{
    return RECORD_MIN_BYTES +
           (size_t)(record->born_host.ipv6 + record->store_host.ipv6) * IPV6_EXTRA_BYTES +
           record->body.size + (record->topic.size > TOPIC_MAX_BYTES) + record->topic.size +
           record_stored_properties_size(record->properties);
}

static uint8_t *put_16(uint8_t *at, size_t value)
{
    store_be16(at, (uint16_t)value);
    return at + 2;
}

static uint8_t *put_32(uint8_t *at, uint32_t value)
{
    store_be32(at, value);
    return at + 4;
}

static uint8_t *put_64(uint8_t *at, uint64_t value)
{
    store_be64(at, value);
    return at + 8;
}

static uint8_t *put_bytes(uint8_t *at, struct bytes bytes)
{
    if (bytes.size > 0)
        memcpy(at, bytes.data, bytes.size);
    return at + bytes.size;
}

static uint8_t *put_host(uint8_t *at, const struct host *host)
{
    if (host->ipv6)
        return put_32(put_bytes(at, (struct bytes){host->ip, 16}), host->port);
    return put_32(put_bytes(at, (struct bytes){host->ip, 4}), host->port);
}

static void put_crc_property(uint8_t *at, uint32_t crc)
{
    at = put_bytes(at, BYTES(CRC_NAME));
    for (int digit = 0; digit < CRC_DIGITS; digit++, crc /= 10)
        *at++ = (uint8_t)('0' + crc % 10);
    *at = PAIR_END;
}

void record_encode(const struct record *record, uint8_t *out)
{
    bool long_topic = record->topic.size > TOPIC_MAX_BYTES;
    uint32_t sys_flag = (uint32_t)record->sys_flag & ~(uint32_t)(SYS_BORN_IPV6 | SYS_STORE_IPV6);
    sys_flag |= record->born_host.ipv6 ? SYS_BORN_IPV6 : 0;
    sys_flag |= record->store_host.ipv6 ? SYS_STORE_IPV6 : 0;

    uint8_t *at = put_32(out, (uint32_t)record_encoded_size(record));
    at = put_32(at, long_topic ? RECORD_MAGIC_V2 : RECORD_MAGIC_V1);
    at = put_32(at, checksum(record->body.data, record->body.size));
    at = put_32(at, (uint32_t)record->queue_id);
    at = put_32(at, (uint32_t)record->flag);
    at = put_64(at, record->queue_offset);
    at = put_64(at, record->offset);
    at = put_32(at, sys_flag);
    at = put_64(at, (uint64_t)record->born_ms);
    at = put_host(at, &record->born_host);
    at = put_64(at, (uint64_t)record->store_ms);
    at = put_host(at, &record->store_host);
    at = put_32(at, (uint32_t)record->reconsume_times);
    at = put_64(at, record->prepared_offset);
    at = put_32(at, (uint32_t)record->body.size);
    at = put_bytes(at, record->body);
    if (long_topic)
        at = put_16(at, record->topic.size);
    else
        *at++ = (uint8_t)record->topic.size;
    at = put_bytes(at, record->topic);
    at = put_16(at, record_stored_properties_size(record->properties));
    at = put_bytes(at, record->properties);
    if (lacks_separator(record->properties))
        *at++ = PAIR_END;
    put_crc_property(at, checksum(out, (size_t)(at - out)));
}

static const uint8_t *take_host(const uint8_t *at, bool ipv6, struct host *host)
{
    *host = (struct host){.ipv6 = ipv6};
    if (ipv6)
        memcpy(host->ip, at, 16);
    else
        memcpy(host->ip, at, 4);
    at += ipv6 ? 16 : 4;
    host->port = (uint16_t)load_be32(at);
    return at + 4;
}

/* Takes a length of this many bytes, then the bytes that it counts. */
static inline bool take_counted(struct bytes *rest, size_t width, struct bytes *out)
{
    if (rest->size < width)
        return false;
    const uint8_t *at = rest->data;
    size_t size = width == 1 ? *at : width == 2 ? load_be16(at) : load_be32(at);
    if (size > rest->size - width)
        return false;
    *out = (struct bytes){at + width, size};
    *rest = (struct bytes){at + width + size, rest->size - width - size};
    return true;
}

static bool ends_with_crc(struct bytes properties)
{
    if (properties.size < RECORD_CRC_BYTES)
        return false;
    size_t start = properties.size - RECORD_CRC_BYTES;
    return memcmp(properties.data + start, CRC_NAME, CRC_NAME_BYTES) == 0 &&
           (start == 0 || properties.data[start - 1] == PAIR_END);
}

bool record_decode(struct bytes input, struct record *record, struct error *err)
{
    if (input.size < RECORD_MIN_BYTES)
        return error_set(err, "%zu bytes are too few for a record", input.size);
    const uint8_t *at = input.data;
    uint32_t size = load_be32(at), magic = load_be32(at + 4);
    if (magic != RECORD_MAGIC_V1 && magic != RECORD_MAGIC_V2)
        return error_set(err, "0x%08" PRIX32 " is not a record's magic number", magic);
    record->sys_flag = (int32_t)load_be32(at + 36);
    bool born_ipv6 = record->sys_flag & SYS_BORN_IPV6;
    bool store_ipv6 = record->sys_flag & SYS_STORE_IPV6;
    if (size > input.size || size > INT32_MAX ||
        size < RECORD_MIN_BYTES + (uint32_t)(born_ipv6 + store_ipv6) * IPV6_EXTRA_BYTES)
        return error_set(err, "a record claims %" PRIu32 " bytes where there are %zu", size,
                         input.size);

    record->size = size;
    record->queue_id = (int32_t)load_be32(at + 12);
    record->flag = (int32_t)load_be32(at + 16);
    record->queue_offset = load_be64(at + 20);
    record->offset = load_be64(at + 28);
    record->born_ms = (int64_t)load_be64(at + 40);
    at = take_host(at + 48, born_ipv6, &record->born_host);
    record->store_ms = (int64_t)load_be64(at);
    at = take_host(at + 8, store_ipv6, &record->store_host);
    record->reconsume_times = (int32_t)load_be32(at);
    record->prepared_offset = load_be64(at + 4);
    at += 12;

    struct bytes rest = {at, size - (size_t)(at - input.data)};
    if (!take_counted(&rest, 4, &record->body) ||
        !take_counted(&rest, magic == RECORD_MAGIC_V2 ? 2 : 1, &record->topic) ||
        !take_counted(&rest, 2, &record->properties) || rest.size != 0 || record->topic.size == 0)
        return error_set(err, "a record's lengths do not add up to its %" PRIu32 " bytes", size);
    record->has_crc = ends_with_crc(record->properties);
    if (record->has_crc)
        record->properties.size -= RECORD_CRC_BYTES;
    return true;
}

static bool has_right_crc(struct bytes stored)
{
    size_t covered = stored.size - RECORD_CRC_BYTES;
    uint8_t expected[RECORD_CRC_BYTES];
    put_crc_property(expected, checksum(stored.data, covered));
    return memcmp(expected, stored.data + covered, RECORD_CRC_BYTES) == 0;
}

static uint32_t java_map_bucket(struct bytes name)
{
    uint32_t hash = (uint32_t)java_hash(name);
    return (hash ^ hash >> 16) % 128;
}

/* Apache's broker copies a message's __CRC32# into its dead letter like any other property, and
 * writes properties in the order of a HashMap of 128 buckets. The stale CRC is last if no name
 * falls in a later bucket. Its other copies always have such a name, REAL_TOPIC. */
static bool may_end_with_copied_crc(struct bytes properties)
{
    if (!properties_get(properties, BYTES("ORIGIN_MESSAGE_ID")).data)
        return false;
    struct bytes name, value;
    while (properties_next(&properties, &name, &value))
        if (java_map_bucket(name) > java_map_bucket(BYTES("__CRC32#")))
            return false;
    return true;
}

/* A record whose CRC property is torn or damaged must not pass as one that never had it. */
static bool has_broken_tail(struct bytes properties)
{
    if (properties.size > 0 && properties.data[properties.size - 1] == 0)
        return true;
    if (properties.size < RECORD_CRC_BYTES)
        return false;
    const uint8_t *tail = properties.data + properties.size - RECORD_CRC_BYTES;
    size_t alike = 0;
    for (size_t i = 0; i < CRC_NAME_BYTES; i++)
        alike += tail[i] == (uint8_t)CRC_NAME[i];
    return alike >= CRC_NAME_BYTES - 1;
}

static bool verify_body(struct bytes stored, const struct record *record, struct error *err)
{
    if (has_broken_tail(record->properties))
        return error_set(err, "the record's properties are torn");
    uint32_t claimed = load_be32(stored.data + BODY_CRC_AT);
    if (claimed != checksum(record->body.data, record->body.size))
        return error_set(err, "the record's body fails its CRC");
    return true;
}

bool record_verify(struct bytes input, uint64_t offset, struct record *record, struct error *err)
{
    if (!record_decode(input, record, err))
        return false;
    if (record->offset != offset)
        return error_set(err, "the record belongs at offset %" PRIu64, record->offset);
    struct bytes stored = {input.data, record->size};
    if (record->has_crc && has_right_crc(stored))
        return true;
    if (record->has_crc && !may_end_with_copied_crc(record->properties))
        return error_set(err, "the record fails its CRC");
    return verify_body(stored, record, err);
}

size_t record_message_id(const struct host *store_host, uint64_t offset,
                         char out[MESSAGE_ID_MAX_BYTES])
{
    uint8_t *at = (uint8_t *)out;
    for (size_t i = 0; i < (store_host->ipv6 ? 16U : 4U); i += 4)
        at = store_hex32(at, load_be32(store_host->ip + i));
    at = store_hex32(at, store_host->port);
    at = store_hex32(store_hex32(at, (uint32_t)(offset >> 32)), (uint32_t)offset);
    return (size_t)(at - (uint8_t *)out);
}

size_t topic_max_bytes(struct bytes topic)
{
    return bytes_start_with(topic, BYTES("%RETRY%")) || bytes_start_with(topic, BYTES("%DLQ%"))
               ? RETRY_TOPIC_MAX_BYTES
               : TOPIC_MAX_BYTES;
}

bool topic_is_system(struct bytes topic)
{
    return bytes_start_with(topic, BYTES("rmq_sys_")) ||
           bytes_start_with(topic, BYTES("RMQ_SYS_")) || bytes_equal(topic, BYTES(SCHEDULE_TOPIC));
}

bool topic_is_internal(struct bytes topic)
{
    return topic_is_system(topic) && !bytes_start_with(topic, BYTES("RMQ_SYS_TRACE_TOPIC")) &&
           !bytes_start_with(topic, BYTES("rmq_sys_TRACE_DATA_"));
}

void record_add_encoded(struct buffer *out, const struct record *record)
{
    size_t size = record_encoded_size(record);
    record_encode(record, buffer_reserve(out, size));
    out->size += size;
}
