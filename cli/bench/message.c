#include "cli/bench/message.h"

#include <stdlib.h>

#include "common/hex.h"
#include "common/random.h"
#include "store/record.h"

#define HEADER_MAX_BYTES 1024
/* A batched message's lengths and properties. */
#define ENTRY_MAX_BYTES 128
#define ENTRY_HEAD_BYTES 20
/* A message id ends with the log offset. */
#define OFFSET_DIGITS 16

size_t send_max_bytes(size_t batch, size_t body_size)
{
    return HEADER_MAX_BYTES + batch * (ENTRY_MAX_BYTES + body_size);
}

static void add_quoted(struct buffer *out, const char *text)
{
    struct buffer quoted = {0};
    json_put_text(&quoted, bytes_of(text));
    buffer_add(out, buffer_bytes(&quoted));
    buffer_free(&quoted);
}

void send_template_init(struct send_template *template, const struct bench *bench,
                        const struct target *target)
{
    *template = (struct send_template){.bodies = &bench->bodies,
                                       .batch = (size_t)bench->options.batch,
                                       .run_id = random_id(),
                                       .topic = bench->options.topic,
                                       .broker_name = target->broker_name};
    credentials_refresh(&template->credentials);
    bool batched = template->batch > 1;
    struct buffer *out = &template->before_queue;
    buffer_printf(out, "{\"code\":%d,\"extFields\":{\"a\":\"" BENCH_GROUP "\",\"b\":",
                  batched ? REQ_SEND_BATCH_MESSAGE : REQ_SEND_MESSAGE_V2);
    add_quoted(out, bench->options.topic);
    buffer_add(out, BYTES(",\"c\":\"TBW102\",\"d\":\"4\",\"e\":\""));

    if (bench->options.transactions) {
        template->sys_flag = SYS_TRANSACTION_PREPARED;
        buffer_add(&template->more_properties, BYTES("\2TRAN_MSG\1true\2PGROUP\1" BENCH_GROUP));
    } else if (bench->options.delay_ms) {
        buffer_add(&template->more_properties, BYTES("\2TIMER_DELAY_MS\1"));
        buffer_add_decimal(&template->more_properties, bench->options.delay_ms);
    }

    out = &template->before_opaque;
    for (size_t i = 0; i < template->more_properties.size; i++) {
        uint8_t byte = template->more_properties.data[i];
        buffer_printf(out, byte < ' ' ? "\\u%04x" : "%c", byte);
    }
    buffer_printf(out,
                  "\",\"j\":\"0\",\"k\":\"false\",\"m\":\"%s\",\"n\":", batched ? "true" : "false");
    add_quoted(out, target->broker_name);
    buffer_add(out, BYTES("},\"flag\":0,\"language\":\"JAVA\",\"opaque\":"));
}

void send_template_free(struct send_template *template)
{
    buffer_free(&template->more_properties);
    buffer_free(&template->before_queue);
    buffer_free(&template->before_opaque);
    buffer_free(&template->body);
    credentials_free(&template->credentials);
}

static inline uint8_t *paste(uint8_t *to, struct bytes part)
{
    return (uint8_t *)memcpy(to, part.data, part.size) + part.size;
}

static uint8_t *paste_decimal(uint8_t *to, int64_t value)
{
    return to + format_decimal((char *)to, value);
}

/* is and next are the two separators, raw or escaped. */
static inline uint8_t *paste_properties(uint8_t *to, uint64_t run_id, uint64_t number,
                                        struct bytes is, struct bytes next)
{
    to = paste(paste(to, BYTES("KEYS")), is);
    to = store_hex32(paste(to, BYTES("key-")), (uint32_t)number);
    to = paste(paste(paste(to, next), BYTES("UNIQ_KEY")), is);
    to = store_hex32(store_hex32(to, (uint32_t)(run_id >> 32)), (uint32_t)run_id);
    to = store_hex32(store_hex32(to, 0), (uint32_t)number);
    to = paste(paste(paste(paste(to, next), BYTES("WAIT")), is), BYTES("true"));
    return paste(paste(paste(paste(to, next), BYTES("TAGS")), is), BYTES("TagA"));
}

static uint8_t *paste_entry(uint8_t *start, const struct send_template *template, uint64_t number,
                            int64_t due_ns)
{
    size_t body_size = template->bodies->size;
    memset(start, 0, ENTRY_HEAD_BYTES);
    store_be32(start + ENTRY_HEAD_BYTES - 4, (uint32_t)body_size);
    body_write(template->bodies, number, due_ns, start + ENTRY_HEAD_BYTES);
    uint8_t *properties = start + ENTRY_HEAD_BYTES + body_size + 2;
    uint8_t *end = paste_properties(properties, template->run_id, number, BYTES("\1"), BYTES("\2"));
    store_be16(properties - 2, (uint16_t)(end - properties));
    store_be32(start, (uint32_t)(end - start));
    return end;
}

static uint8_t *paste_body(uint8_t *to, const struct send_template *template,
                           const struct bench_send *send)
{
    if (template->batch == 1) {
        body_write(template->bodies, send->number, send->due_ns, to);
        return to + template->bodies->size;
    }
    for (size_t i = 0; i < template->batch; i++)
        to = paste_entry(to, template, send->number + i, send->due_ns);
    return to;
}

static void write_signed(struct send_template *template, const struct bench_send *send,
                         int32_t opaque, int64_t born_ms, struct buffer *out)
{
    bool batched = template->batch > 1;
    uint8_t properties[2 * ENTRY_MAX_BYTES];
    uint8_t *end = batched ? paste(properties, BYTES("WAIT\1true"))
                           : paste_properties(properties, template->run_id, send->number,
                                              BYTES("\1"), BYTES("\2"));
    if (template->more_properties.size > 0)
        end = paste(end, buffer_bytes(&template->more_properties));
    struct fields fields;
    fields.count = 0;
    fields_add(&fields, "a", BYTES(BENCH_GROUP));
    fields_add(&fields, "b", bytes_of(template->topic));
    fields_add(&fields, "c", BYTES("TBW102"));
    fields_add(&fields, "d", BYTES("4"));
    fields_add_int(&fields, "e", send->queue->id);
    fields_add_int(&fields, "f", template->sys_flag);
    fields_add_int(&fields, "g", born_ms);
    fields_add(&fields, "h", BYTES("0"));
    fields_add(&fields, "i", (struct bytes){properties, (size_t)(end - properties)});
    fields_add(&fields, "j", BYTES("0"));
    fields_add(&fields, "k", BYTES("false"));
    fields_add(&fields, "m", batched ? BYTES("true") : BYTES("false"));
    fields_add(&fields, "n", bytes_of(template->broker_name));

    uint8_t *body =
        buffer_reserve(&template->body, send_max_bytes(template->batch, template->bodies->size));
    struct frame frame = {.code = batched ? REQ_SEND_BATCH_MESSAGE : REQ_SEND_MESSAGE_V2,
                          .version = REMOTING_VERSION,
                          .opaque = opaque,
                          .fields = fields.items,
                          .field_count = fields.count,
                          .body = {body, (size_t)(paste_body(body, template, send) - body)}};
    struct signed_frame room;
    frame_encode(out, credentials_sign(&template->credentials, &frame, &room));
}

bool commit_write(struct send_template *template, const struct frame *answer, int32_t opaque,
                  struct buffer *out)
{
    struct bytes id = frame_field(answer, "msgId");
    if (id.size < OFFSET_DIGITS)
        return false;
    char digits[OFFSET_DIGITS + 1] = "";
    memcpy(digits, id.data + id.size - OFFSET_DIGITS, OFFSET_DIGITS);
    struct fields fields;
    fields.count = 0;
    fields_add(&fields, "producerGroup", BYTES(BENCH_GROUP));
    fields_add(&fields, "topic", bytes_of(template->topic));
    fields_add(&fields, "bname", bytes_of(template->broker_name));
    fields_add(&fields, "tranStateTableOffset", frame_field(answer, "queueOffset"));
    fields_add_int(&fields, "commitLogOffset", strtoll(digits, NULL, 16));
    fields_add_int(&fields, "commitOrRollback", SYS_TRANSACTION_COMMIT);
    fields_add(&fields, "fromTransactionCheck", BYTES("false"));
    fields_add(&fields, "msgId", id);
    fields_add(&fields, "transactionId", frame_field(answer, "transactionId"));
    struct frame frame = {.code = REQ_END_TRANSACTION,
                          .version = REMOTING_VERSION,
                          .opaque = opaque,
                          .fields = fields.items,
                          .field_count = fields.count};
    struct signed_frame room;
    frame_encode(out, credentials_sign(&template->credentials, &frame, &room));
    return true;
}

void send_write(struct send_template *template, const struct bench_send *send, int32_t opaque,
                int64_t born_ms, struct buffer *out)
{
    if (template->credentials.signer) {
        write_signed(template, send, opaque, born_ms, out);
        return;
    }
    uint8_t *start =
        buffer_reserve(out, template->before_queue.size + template->before_opaque.size +
                                send_max_bytes(template->batch, template->bodies->size));
    uint8_t *header = start + FRAME_PREFIX_BYTES;
    uint8_t *to = paste(header, buffer_bytes(&template->before_queue));
    to = paste(paste_decimal(to, send->queue->id), BYTES("\",\"f\":\""));
    to = paste(paste_decimal(to, template->sys_flag), BYTES("\",\"g\":\""));
    to = paste(paste_decimal(to, born_ms), BYTES("\",\"h\":\"0\",\"i\":\""));
    if (template->batch > 1)
        to = paste(to, BYTES("WAIT\\u0001true"));
    else
        to = paste_properties(to, template->run_id, send->number, BYTES("\\u0001"),
                              BYTES("\\u0002"));
    to = paste_decimal(paste(to, buffer_bytes(&template->before_opaque)), opaque);
    to = paste(to, BYTES(",\"serializeTypeCurrentRPC\":\"JSON\",\"version\":"));
    to = paste(paste_decimal(to, REMOTING_VERSION), BYTES("}"));
    store_be32(start + 4, (uint32_t)(to - header));

    to = paste_body(to, template, send);
    store_be32(start, (uint32_t)(to - start - 4));
    out->size += (size_t)(to - start);
}
