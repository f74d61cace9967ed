#include "node/grpc/delivery.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include "common/inflate.h"
#include "common/memory.h"
#include "common/message_type.h"
#include "node/broker/state/names.h"
#include "node/grpc/property_names.h"
#include "store/properties.h"

#define ENCODING_PLAIN 1
#define ENCODING_GZIP 2
/* The only digest that every SDK spells alike, apart from the slower MD5. */
#define DIGEST_SHA1 3
#define CODEC_BITS 0x700
#define ZLIB_BY_NAME 0x300

/* Made on first use, as loading the algorithm takes memory that an idle node can spare. */
struct body_digester {
    EVP_MD *sha1;
    EVP_MD_CTX *context;
};

struct body_digester *body_digester_new(void)
{
    return NEW(struct body_digester);
}

void body_digester_free(struct body_digester *digester)
{
    EVP_MD_CTX_free(digester->context);
    EVP_MD_free(digester->sha1);
    free(digester);
}

static void add_digest(struct delivered_message *out, struct body_digester *digester,
                       struct bytes body)
{
    static const char hex_digits[] = "0123456789ABCDEF";
    if (!digester->sha1) {
        digester->sha1 = EVP_MD_fetch(NULL, "SHA1", NULL);
        digester->context = EVP_MD_CTX_new();
    }
    uint8_t sum[SHA_DIGEST_LENGTH];
    INVARIANT(EVP_DigestInit_ex(digester->context, digester->sha1, NULL) &&
              EVP_DigestUpdate(digester->context, body.data, body.size) &&
              EVP_DigestFinal_ex(digester->context, sum, NULL));
    for (size_t i = 0; i < sizeof sum; i++) {
        out->checksum[2 * i] = hex_digits[sum[i] >> 4];
        out->checksum[2 * i + 1] = hex_digits[sum[i] & 15];
    }
    pb__digest__init(&out->digest);
    PB_SET(out->digest, type, DIGEST_SHA1);
    PB_SET(out->digest, checksum,
           pb_bytes((struct bytes){(uint8_t *)out->checksum, 2 * sizeof sum}));
    out->system.body_digest = &out->digest;
}

/* These SDKs take zlib under gzip's name. No other codec is read by every version of any. */
static bool reads_as_stored(struct bytes language, int32_t sys_flag)
{
    static const char *const zlib_readers[] = {"JAVA", "PYTHON", "GO", "GOLANG", "CPP", "DOTNET"};
    int32_t codec = sys_flag & CODEC_BITS;
    for (size_t i = 0; i < COUNT_OF(zlib_readers); i++)
        if (bytes_equal(language, bytes_of(zlib_readers[i])))
            return codec == CODEC_ZLIB || codec == ZLIB_BY_NAME;
    return false;
}

static struct bytes add_body(struct delivered_message *out, const struct grpc_call *call,
                             const struct record *record)
{
    struct bytes body = record->body;
    bool is_compressed = record->sys_flag & SYS_COMPRESSED;
    struct error left_to_the_client;
    if (is_compressed && !reads_as_stored(call->language, record->sys_flag) &&
        inflate_body(record->sys_flag, body, &out->inflated, &left_to_the_client) &&
        out->inflated.size <= DELIVERED_MAX_BYTES) {
        body = buffer_bytes(&out->inflated);
        is_compressed = false;
    }
    PB_SET(out->message, body, pb_bytes(body));
    PB_SET(out->system, body_encoding, is_compressed ? ENCODING_GZIP : ENCODING_PLAIN);
    return body;
}

static size_t count_of_byte(struct bytes text, uint8_t byte)
{
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] == byte;
    return count;
}

static void sort_properties(struct delivered_message *out, struct grpc_call *call,
                            struct bytes rest, struct bytes system[SYSTEM_PROPERTY_COUNT])
{
    Pb__Message *message = &out->message;
    for (struct bytes name, value; properties_next(&rest, &name, &value);) {
        enum system_property kind = system_property_named(name);
        system[kind] = value;
        /* A producer may have set the trace context as a property of its own. */
        if (kind != PROPERTY_OF_USER && kind != PROPERTY_TRACE_CONTEXT)
            continue;
        if (!message->user_properties)
            message->user_properties =
                grpc_allocate(call, (count_of_byte(rest, 1) + 1) * sizeof(Pb__Property *));
        Pb__Property *property = grpc_allocate(call, sizeof *property);
        pb__property__init(property);
        PB_SET(*property, key, grpc_text(call, name));
        PB_SET(*property, value, grpc_text(call, value));
        message->user_properties[message->n_user_properties++] = property;
    }
}

static void add_keys(Pb__SystemProperties *system, struct grpc_call *call, struct bytes keys)
{
    system->keys = grpc_allocate(call, (count_of_byte(keys, ' ') + 1) * sizeof *system->keys);
    for (struct bytes key; bytes_split(&keys, ' ', &key);)
        if (key.size > 0)
            system->keys[system->n_keys++] = grpc_text(call, key);
}

static void add_kind(struct delivered_message *out, const struct bytes *values)
{
    enum message_type type = values[PROPERTY_MESSAGE_GROUP].size ? MESSAGE_FIFO : MESSAGE_NORMAL;
    int64_t number = 0;
    if (bytes_to_int(values[PROPERTY_PRIORITY], &number) && number >= 0 && number <= INT32_MAX) {
        PB_SET(out->system, priority, (int32_t)number);
        type = MESSAGE_PRIORITY;
    }
    if (bytes_to_int(values[PROPERTY_DELAY_LEVEL], &number) && number > 0)
        type = MESSAGE_DELAY;
    if (bytes_to_int(values[PROPERTY_DELIVER_MS], &number)) {
        out->due = pb_time(number);
        out->system.delivery_timestamp = &out->due;
        type = MESSAGE_DELAY;
    }
    if (bytes_equal(values[PROPERTY_TRANSACTION], BYTES("true")))
        type = MESSAGE_TRANSACTION;
    PB_SET(out->system, message_type, (int32_t)type);
}

static void add_texts(struct delivered_message *out, struct grpc_call *call,
                      const struct record *record, struct bytes *values)
{
    Pb__SystemProperties *system = &out->system;
    if (!values[PROPERTY_MESSAGE_ID].size)
        values[PROPERTY_MESSAGE_ID] =
            (struct bytes){(uint8_t *)out->offset_id,
                           record_message_id(&record->store_host, record->offset, out->offset_id)};
    if (!values[PROPERTY_BORN_HOST].size) {
        host_format(&record->born_host, out->born_host);
        values[PROPERTY_BORN_HOST] = bytes_of(out->born_host);
    }
    host_format(&record->store_host, out->store_host);
    PB_SET(*system, store_host, pb_bytes(bytes_of(out->store_host)));
    PB_SET(*system, message_id, grpc_text(call, values[PROPERTY_MESSAGE_ID]));
    PB_SET(*system, born_host, grpc_text(call, values[PROPERTY_BORN_HOST]));
    if (values[PROPERTY_TAG].size)
        PB_SET(*system, tag, grpc_text(call, values[PROPERTY_TAG]));
    if (values[PROPERTY_KEYS].size)
        add_keys(system, call, values[PROPERTY_KEYS]);
    if (values[PROPERTY_MESSAGE_GROUP].size)
        PB_SET(*system, message_group, grpc_text(call, values[PROPERTY_MESSAGE_GROUP]));
    if (values[PROPERTY_TRACE_CONTEXT].size)
        PB_SET(*system, trace_context, grpc_text(call, values[PROPERTY_TRACE_CONTEXT]));
    if (values[PROPERTY_ORIGIN_TOPIC].size &&
        bytes_start_with(record->topic, BYTES(DEAD_LETTER_PREFIX))) {
        pb__dead_letter_queue__init(&out->dead_letter);
        PB_SET(out->dead_letter, topic, grpc_text(call, values[PROPERTY_ORIGIN_TOPIC]));
        PB_SET(out->dead_letter, message_id, system->message_id);
        system->dead_letter_queue = &out->dead_letter;
    }
}

void delivered_message_init(struct delivered_message *out, struct grpc_call *call,
                            struct body_digester *digester, const struct record *record)
{
    pb__message__init(&out->message);
    pb__system_properties__init(&out->system);
    out->inflated = (struct buffer){0};
    out->topic = pb_resource(record->topic);
    out->born = pb_time(record->born_ms);
    out->stored = pb_time(record->store_ms);
    out->message.topic = &out->topic;
    out->message.system_properties = &out->system;
    out->system.born_timestamp = &out->born;
    out->system.store_timestamp = &out->stored;
    PB_SET(out->system, queue_id, record->queue_id);
    PB_SET(out->system, queue_offset, (int64_t)record->queue_offset);
    PB_SET(out->system, delivery_attempt,
           MAX_OF(0, MIN_OF(record->reconsume_times, INT32_MAX - 1)) + 1);

    struct bytes values[SYSTEM_PROPERTY_COUNT] = {0};
    sort_properties(out, call, record->properties, values);
    add_texts(out, call, record, values);
    add_kind(out, values);
    add_digest(out, digester, add_body(out, call, record));
}

void delivered_message_release(struct delivered_message *delivered)
{
    buffer_free(&delivered->inflated);
}
