/* What clients and brokers send: frames, sends and batches, and registrations. */
#include "common/memory.h"
#include "common/remoting/codes.h"
#include "common/remoting/signature.h"
#include "nameserver/routes/register_request.h"
#include "node/config.h"
#include "node/remoting/send_frame.h"
#include "tests/fuzz/fuzz.h"

static void check_reads_back(const struct frame *frame)
{
    struct buffer out = {0};
    struct frame again;
    struct field room[FRAME_MAX_FIELDS];
    struct error err;
    size_t used;
    frame_encode(&out, frame);
    INVARIANT(frame_decode(out.data, out.size, &again, room, &used, &err) && used == out.size);
    INVARIANT(again.code == frame->code && again.opaque == frame->opaque);
    INVARIANT(bytes_equal(again.body, frame->body) && again.field_count == frame->field_count);
    for (size_t i = 0; i < frame->field_count; i++)
        INVARIANT(bytes_equal(again.fields[i].key, frame->fields[i].key) &&
                  bytes_equal(again.fields[i].value, frame->fields[i].value));
    buffer_free(&out);
}

static void check_signature(const struct frame *frame)
{
    static struct signer *signer;
    if (!signer)
        signer = signer_new(BYTES("a secret that no seed is signed with"));
    INVARIANT(!frame_is_signed_by(signer, frame));
}

void fuzz_frame(struct bytes input)
{
    uint8_t *data = exact_copy(input);
    struct frame frame;
    struct field room[FRAME_MAX_FIELDS];
    struct error err;
    size_t at = 0;
    size_t used;
    while (frame_decode(data + at, input.size - at, &frame, room, &used, &err) && used > 0) {
        INVARIANT(used <= input.size - at);
        check_reads_back(&frame);
        check_signature(&frame);
        at += used;
    }
    free(data);
}

static void check_can_be_stored(const struct record *record)
{
    struct buffer out = {0};
    struct record stored;
    struct error err;
    record_add_encoded(&out, record);
    INVARIANT(record_verify(buffer_bytes(&out), record->offset, &stored, &err));
    INVARIANT(bytes_equal(stored.body, record->body) && bytes_equal(stored.topic, record->topic));
    INVARIANT(bytes_equal(stored.properties, record->properties));
    buffer_free(&out);
}

/* The input is the topic, sysFlag, "true" for a batch, the properties and the body, between NULs.
 */
void fuzz_batch(struct bytes input)
{
    static const char *const keys[] = {"b", "f", "m", "i"};
    struct fields fields = {0};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        fields_add(&fields, keys[i], take_part(&input));
    struct frame frame = {.code = REQ_SEND_MESSAGE_V2,
                          .body = input,
                          .fields = fields.items,
                          .field_count = fields.count};
    static struct node_config config;
    if (!config.table)
        node_config_init(&config);
    struct send_limits limits = {.settings = &config.node, .max_body_bytes = 1 << 20};
    struct send send = {0};
    struct refusal refusal;
    if (send_read_frame(&send, &frame, &refusal) &&
        send_prepare(&send, &(struct caller){0}, limits, &refusal))
        for (size_t i = 0; i < send.count; i++)
            check_can_be_stored(&send.records[i]);
    send_free(&send);
}

void fuzz_registration(struct bytes input)
{
    static const char *const keys[] = {"clusterName", "brokerName", "brokerAddr", "brokerId"};
    struct fields fields = {0};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        fields_add(&fields, keys[i], take_part(&input));
    struct frame frame = {.body = input, .fields = fields.items, .field_count = fields.count};
    struct register_request registration;
    struct error err;
    if (register_request_decode(&frame, &registration, &err))
        for (size_t i = 0; i < registration.topic_count; i++)
            free(exact_copy(registration.topics[i].name));
    register_request_free(&registration);
}
