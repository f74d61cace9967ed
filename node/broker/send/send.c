#include "node/broker/send/send.h"

#include "common/hex.h"
#include "common/memory.h"
#include "common/random.h"
#include "node/broker/state/names.h"
#include "store/properties.h"

/* Compression, its codec, multiple tags and the transaction's state. */
#define SENDER_SYS_FLAGS 0x70F

static bool check_size(struct bytes properties, size_t limit, struct refusal *refusal)
{
    size_t size = record_stored_properties_size(properties);
    return size <= limit ||
           refuse(refusal, REASON_PROPERTIES_TOO_LARGE,
                  "the properties are too long: %zu bytes with those that the broker adds, over "
                  "the limit of %zu",
                  size, limit);
}

bool check_properties_size(struct bytes properties, struct refusal *refusal)
{
    return check_size(properties, PROPERTIES_MAX_BYTES, refusal);
}

static unsigned trait_of(struct bytes name, struct bytes value)
{
    int64_t level = 0;
    if (bytes_equal(name, BYTES("DELAY")))
        return !bytes_to_int(value, &level) || level > 0 ? SEND_DEFERRED : 0;
    if (bytes_equal(name, BYTES("TIMER_DELAY_SEC")) || bytes_equal(name, BYTES("TIMER_DELAY_MS")) ||
        bytes_equal(name, BYTES("TIMER_DELIVER_MS")))
        return SEND_DEFERRED;
    if (bytes_equal(name, BYTES("TRAN_MSG")) && bytes_equal_ignoring_case(value, BYTES("true")))
        return SEND_TRANSACTION;
    return 0;
}

static bool is_not_stored(struct bytes name)
{
    return bytes_equal(name, BYTES("WAIT")) || bytes_equal(name, BYTES("CLUSTER")) ||
           bytes_equal(name, BYTES("MSG_REGION")) || bytes_equal(name, BYTES("TRACE_ON")) ||
           bytes_equal(name, BYTES("POP_CK")) || bytes_equal(name, BYTES("__CRC32#"));
}

static inline void add_pair(struct buffer *out, struct bytes name, struct bytes value)
{
    uint8_t *at = mempcpy(buffer_reserve(out, name.size + value.size + 2), name.data, name.size);
    *at++ = 1;
    *(uint8_t *)mempcpy(at, value.data, value.size) = 2;
    out->size += name.size + value.size + 2;
}

/* In the sender's properties, the separator and the value follow the name. */
static void copy_pair(struct buffer *out, struct bytes name, struct bytes value)
{
    size_t size = name.size + 1 + value.size;
    *(uint8_t *)mempcpy(buffer_reserve(out, size + 1), name.data, size) = 2;
    out->size += size + 1;
}

static void add_unique_key(struct buffer *out)
{
    static uint64_t process_id;
    static uint64_t counter;
    if (!process_id)
        process_id = random_id();
    uint8_t key[32];
    uint8_t *at = store_hex32(store_hex32(key, (uint32_t)(process_id >> 32)), (uint32_t)process_id);
    store_hex32(store_hex32(at, (uint32_t)(counter >> 32)), (uint32_t)counter);
    counter++;
    add_pair(out, BYTES("UNIQ_KEY"), (struct bytes){key, sizeof key});
}

static void copy_properties(struct send *send, struct bytes given,
                            const struct node_settings *settings)
{
    bool has_key = false;
    struct bytes name;
    struct bytes value;
    while (properties_next(&given, &name, &value)) {
        if (is_not_stored(name))
            continue;
        has_key |= bytes_equal(name, BYTES("UNIQ_KEY"));
        send->traits |= trait_of(name, value);
        copy_pair(&send->properties, name, value);
    }
    if (!has_key)
        add_unique_key(&send->properties);
    add_pair(&send->properties, BYTES("CLUSTER"), bytes_of(settings->cluster_name));
    /* Java 5.x consumers trace only messages that name a region. */
    if (settings->trace_on)
        add_pair(&send->properties, BYTES("MSG_REGION"), bytes_of(settings->region));
    else
        add_pair(&send->properties, BYTES("TRACE_ON"), BYTES("false"));
}

bool send_add(struct send *send, const struct record *message, struct refusal *refusal)
{
    if (send->count == BATCH_MAX_MESSAGES)
        return refuse(refusal, REASON_MESSAGE_TOO_LARGE, "the batch has over %d messages",
                      BATCH_MAX_MESSAGES);
    if (send->count == send->capacity) {
        send->capacity = send->capacity ? send->capacity * 2 : 32;
        send->records = reallocate(send->records, send->capacity, sizeof *send->records);
        memory_prefault(send->records + send->count, send->count * sizeof *send->records);
    }
    send->records[send->count++] = *message;
    return true;
}

/* A restored message or a dead letter has had what the room was left for. */
static size_t properties_limit(const struct send *send)
{
    if (send->is_restored || bytes_start_with(send->topic, BYTES(DEAD_LETTER_PREFIX)))
        return PROPERTIES_MAX_BYTES;
    return send->traits & SEND_RETRY ? SENT_RETRY_PROPERTIES_MAX_BYTES : SENT_PROPERTIES_MAX_BYTES;
}

static bool prepare_record(struct send *send, struct record *record, const struct caller *caller,
                           const struct node_settings *settings, struct refusal *refusal)
{
    size_t start = send->properties.size;
    copy_properties(send, record->properties, settings);
    record->properties = bytes_after(buffer_bytes(&send->properties), start);
    record->topic = send->topic;
    record->sys_flag &= SENDER_SYS_FLAGS;
    record->born_host = caller->origin;
    return check_size(record->properties, properties_limit(send), refusal);
}

static bool prepare_batch(struct send *send, const struct caller *caller,
                          const struct node_settings *settings, struct refusal *refusal)
{
    for (size_t i = 0; i < send->count; i++)
        if (!prepare_record(send, &send->records[i], caller, settings, refusal))
            return error_context(&refusal->why, "message %zu of the batch", i + 1);
    if (send->traits)
        return refuse(refusal, REASON_BAD_MESSAGE,
                      "a batch cannot hold retried, delayed or transactional messages");

    /* The buffer may have moved as it grew. */
    const uint8_t *properties = send->properties.data;
    for (size_t i = 0; i < send->count; i++) {
        send->records[i].properties.data = properties;
        properties += send->records[i].properties.size;
    }
    return true;
}

/* A client that sends a consumed message again leaves on it how it was first sent. A retry is no
 * new transaction, though Java's client marks it as one, and a timer that has run is no new delay.
 */
static void drop_leftovers(struct send *send)
{
    struct record *record = &send->records[0];
    struct bytes properties = record->properties;
    struct bytes level = properties_get(properties, BYTES("DELAY"));
    bool has_level = level.data && trait_of(BYTES("DELAY"), level);
    if (!has_level && properties_get(properties, BYTES("TIMER_OUT_MS")).data)
        send->traits &= ~(unsigned)SEND_DEFERRED;
    bool is_retry = send->traits & SEND_RETRY || (record->reconsume_times > 0 && has_level);
    if (!is_retry || !(send->traits & SEND_TRANSACTION))
        return;
    static const char *const marks[] = {"TRAN_MSG", NULL};
    struct buffer rest = {0};
    properties_copy_without(&rest, properties, marks);
    buffer_free(&send->properties);
    send->properties = rest;
    record->properties = buffer_bytes(&rest);
    record->sys_flag &= ~SYS_TRANSACTION_MASK;
    send->traits &= ~(unsigned)SEND_TRANSACTION;
}

/* Such a record gets no queue entry, so acknowledging it would lose it. */
static bool check_transaction_flags(struct send *send, struct refusal *refusal)
{
    int32_t state = send->records[0].sys_flag & SYS_TRANSACTION_MASK;
    if (!(state & SYS_TRANSACTION_PREPARED) || send->traits & SEND_TRANSACTION)
        return true;
    return refuse(refusal, REASON_BAD_MESSAGE,
                  "sysFlag marks a transaction, but the property TRAN_MSG is not true");
}

bool send_prepare(struct send *send, const struct caller *caller, struct send_limits limits,
                  struct refusal *refusal)
{
    INVARIANT(send->count == 1 || (send->batch && send->count > 1));
    if (!check_topic_name(send->topic, refusal))
        return false;
    if (send->body_bytes > limits.max_body_bytes)
        return refuse(refusal, REASON_MESSAGE_TOO_LARGE,
                      "the body is too large: %zu bytes, over maxMessageSize of %zu",
                      send->body_bytes, limits.max_body_bytes);

    send->forward_id = caller->forward_id;
    send->traits = bytes_start_with(send->topic, BYTES(RETRY_PREFIX)) ? SEND_RETRY : 0;
    send->properties.size = 0;
    send->token_kind = TOKEN_NONE;
    send->token = NO_BYTES;
    bool ok = send->batch ? prepare_batch(send, caller, limits.settings, refusal)
                          : prepare_record(send, send->records, caller, limits.settings, refusal);
    if (ok && send->traits)
        drop_leftovers(send);
    return ok && check_transaction_flags(send, refusal);
}

void send_free(struct send *send)
{
    free(send->records);
    buffer_free(&send->properties);
}
