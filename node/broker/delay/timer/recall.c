#include "node/broker/delay/timer/recall.h"

#include "common/base64.h"
#include "common/clock.h"
#include "common/memory.h"
#include "node/requests.h"
#include "store/properties.h"

#define HANDLE_MAX_BYTES 2048

void recall_handle_write(const struct recall_handle *handle, struct buffer *out)
{
    struct buffer text = {0};
    buffer_printf(&text, "v1 %.*s %.*s %lld %.*s", BYTES_ARG(handle->topic),
                  BYTES_ARG(handle->broker_name), (long long)handle->due_ms,
                  BYTES_ARG(handle->unique_key));
    size_t start = out->size;
    base64_encode(buffer_bytes(&text), out);
    for (uint8_t *at = out->data + start; at < out->data + out->size; at++)
        *at = *at == '+' ? '-' : *at == '/' ? '_' : *at;
    buffer_free(&text);
}

/* Base64 for URLs, with or without its padding. */
static struct bytes decode(struct bytes encoded, struct buffer *room)
{
    uint8_t standard[HANDLE_MAX_BYTES];
    while (encoded.size > 0 && encoded.data[encoded.size - 1] == '=')
        encoded.size--;
    size_t padded = (encoded.size + 3) / 4 * 4;
    if (padded > sizeof standard)
        return NO_BYTES;
    for (size_t i = 0; i < padded; i++) {
        uint8_t digit = i < encoded.size ? encoded.data[i] : '=';
        standard[i] = digit == '-' ? '+' : digit == '_' ? '/' : digit;
    }
    return base64_decode((struct bytes){standard, padded}, room) ? buffer_bytes(room) : NO_BYTES;
}

static bool read_handle(struct bytes text, struct recall_handle *handle)
{
    struct bytes version, due;
    if (!bytes_split(&text, ' ', &version) || !bytes_equal(version, BYTES("v1")) ||
        !bytes_split(&text, ' ', &handle->topic) ||
        !bytes_split(&text, ' ', &handle->broker_name) || !bytes_split(&text, ' ', &due))
        return false;
    handle->unique_key = text;
    /* The key becomes a property's value, so it must not hold their separators. */
    return bytes_to_int(due, &handle->due_ms) && text.size > 0 &&
           !memchr(text.data, 1, text.size) && !memchr(text.data, 2, text.size);
}

static bool check_handle(const struct recalls *recalls, struct bytes topic, struct bytes text,
                         struct recall_handle *handle, struct refusal *refusal)
{
    const struct metadata *metadata = recalls->metadata;
    if (!recalls->settings->recall_enabled)
        return refuse(refusal, RES_NO_PERMISSION, "no permission: recallMessageEnable is false");
    if (!topics_need(metadata->topics, topic, refusal))
        return false;
    if (!read_handle(text, handle))
        return refuse(refusal, RES_ILLEGAL_OPERATION, "the recall handle is invalid");
    if (!bytes_equal(handle->topic, topic))
        return refuse(refusal, RES_ILLEGAL_OPERATION, "the recall handle is for another topic");
    if (!bytes_equal(handle->broker_name, bytes_of(metadata->settings->broker_name)))
        return refuse(refusal, RES_ILLEGAL_OPERATION, "the recall handle is for another broker");
    int64_t now_ms = wall_ms();
    if (handle->due_ms <= now_ms)
        return refuse(refusal, RES_ILLEGAL_OPERATION, "too late to recall: the message is due");
    return handle->due_ms - now_ms <= recalls->settings->max_delay_seconds * 1000 ||
           refuse(refusal, RES_ILLEGAL_OPERATION,
                  "the recall handle's time is further ahead than timerMaxDelaySec");
}

static bool append_recall(const struct recalls *recalls, const struct request *request,
                          const struct recall_handle *handle, struct refusal *refusal)
{
    struct buffer name = {0}, properties = {0};
    buffer_add(&name, handle->topic);
    buffer_add_byte(&name, '+');
    buffer_add(&name, handle->unique_key);
    properties_add(&properties, BYTES("TAGS"), BYTES("_RECALL_TAG_"));
    properties_add(&properties, BYTES("TIMER_DEL_UNIQKEY"), buffer_bytes(&name));
    properties_add(&properties, BYTES("UNIQ_KEY"), handle->unique_key);
    properties_add(&properties, BYTES("REAL_TOPIC"), handle->topic);
    properties_add_int(&properties, BYTES("REAL_QID"), 0);
    timer_add_due(&properties, handle->due_ms);
    struct record record = {.topic = BYTES(TIMER_TOPIC),
                            .born_ms = wall_ms(),
                            .born_host = request_origin(request),
                            .body = BYTES("0"),
                            .properties = buffer_bytes(&properties)};
    bool ok = timers_recall(recalls->timers, &record, refusal);
    buffer_free(&name);
    buffer_free(&properties);
    return ok;
}

struct pending_recall {
    struct request *request;
    size_t key_size;
    uint8_t key[];
};

static void answer(void *arg, const struct refusal *refusal)
{
    struct pending_recall *pending = arg;
    struct fields fields = {0};
    fields_add(&fields, "msgId", (struct bytes){pending->key, pending->key_size});
    if (refusal)
        reply_refusal(pending->request, refusal);
    else
        reply(pending->request, RES_SUCCESS, &fields, NO_BYTES);
    free(pending);
}

static void recall(const struct recalls *recalls, struct request *request, struct bytes text)
{
    struct recall_handle handle = {0};
    struct refusal refusal;
    if (!check_handle(recalls, frame_field(&request->frame, "topic"), text, &handle, &refusal) ||
        !append_recall(recalls, request, &handle, &refusal)) {
        reply_refusal(request, &refusal);
        return;
    }
    struct pending_recall *pending = allocate(sizeof *pending + handle.unique_key.size);
    pending->request = request_keep(request);
    pending->key_size = handle.unique_key.size;
    INVARIANT(handle.unique_key.data);
    memcpy(pending->key, handle.unique_key.data, handle.unique_key.size);
    journal_when_applied(recalls->metadata->journal, answer, pending);
}

static void handle_recall(void *module, struct request *request)
{
    struct buffer room = {0};
    recall(module, request, decode(frame_field(&request->frame, "recallHandle"), &room));
    buffer_free(&room);
}

const struct request_type recall_requests[] = {
    {REQ_RECALL_MESSAGE, "recall", NEEDS_PUB, REQUEST_WRITES, handle_recall},
    {0},
};
