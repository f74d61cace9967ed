/* What a gRPC client sends: HTTP/2, and the requests inside it. */
#include "common/grpc/http2/session.h"
#include "common/memory.h"
#include "common/recall_handle.h"
#include "node/grpc/delivery.h"
#include "node/grpc/submission.h"
#include "node/grpc/tokens.h"
#include "tests/fuzz/fuzz.h"

#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
#define HELD_MAX 4

struct fuzzed_client {
    struct http2_session *session;
    struct grpc_call *held[HELD_MAX];
    size_t calls;
};

/* Some are answered at once, and some outlast their streams. */
static void called(void *arg, struct grpc_call *call)
{
    struct fuzzed_client *client = arg;
    grpc_encode(&call->answer, call->request);
    if (client->calls++ % 2) {
        struct grpc_call **place = &client->held[client->calls / 2 % HELD_MAX];
        struct grpc_call *earlier = *place;
        *place = call;
        call = earlier;
    }
    if (call)
        http2_give_back(client->session, call);
}

static void sent_after_each_read(void *arg)
{
    (void)arg;
}

/* The first byte is the size of each read. */
void fuzz_http2(struct bytes input)
{
    if (input.size == 0)
        return;
    size_t step = 1 + 4 * (size_t)input.data[0];
    input = bytes_after(input, 1);
    struct http2_limits limits = {budget_new(1 << 20), 1 << 20};
    struct fuzzed_client client = {0};
    client.session = http2_new(sample_loop(), &limits,
                               (struct http2_events){called, sent_after_each_read, .arg = &client});
    struct buffer out = {0};
    struct error why;
    bool is_open = http2_receive(client.session, BYTES(PREFACE), &why);
    INVARIANT(is_open);
    while (is_open && input.size > 0) {
        struct bytes part = {input.data, MIN_OF(step, input.size)};
        input = bytes_after(input, part.size);
        out.size = 0;
        is_open = http2_receive(client.session, part, &why) &&
                  http2_send(client.session, &out, 1 << 16, &why);
    }
    http2_close(client.session);
    for (size_t i = 0; i < HELD_MAX; i++)
        if (client.held[i])
            http2_give_back(client.session, client.held[i]);
    http2_free(client.session);
    INVARIANT(limits.waiting_bytes == 0 && !budget_input_is_tight(limits.budget));
    budget_free(limits.budget);
    buffer_free(&out);
}

static bool is_same_text(ProtobufCBinaryData a, ProtobufCBinaryData b)
{
    return bytes_equal(bytes_of_pb(a), bytes_of_pb(b));
}

/* What is accepted comes back as it was sent. */
static void store_and_deliver(struct grpc_call *call, const Pb__Message *sent)
{
    static struct body_digester *digester;
    if (!digester)
        digester = body_digester_new();
    struct buffer room = {0};
    struct record record;
    struct sent_kind kind;
    struct bad_message bad;
    if (read_submission(call, sent, &room, &record, &kind, &bad)) {
        struct delivered_message got;
        record.topic = BYTES("Orders");
        delivered_message_init(&got, call, digester, &record);
        const Pb__SystemProperties *system = sent->system_properties;
        INVARIANT(is_same_text(got.system.tag, system->tag));
        INVARIANT(is_same_text(got.system.message_group, system->message_group));
        INVARIANT(got.system.message_type == (int32_t)kind.type);
        INVARIANT(system->body_encoding == 2 || is_same_text(got.message.body, sent->body));
        /* A trace context comes back as a property too. */
        INVARIANT(got.message.n_user_properties <=
                  sent->n_user_properties + (system->trace_context.len > 0));
        grpc_encode(&call->answer, &got.message.base);
        delivered_message_release(&got);
    }
    buffer_free(&room);
}

static void read_tokens(struct bytes text)
{
    char room[TOKEN_MAX_BYTES];
    struct delivery_token token, again;
    if (parse_delivery_token(text, &token))
        INVARIANT(parse_delivery_token(format_delivery_token(&token, room), &again) &&
                  again.log_offset == token.log_offset && token.handle.position.queue_id >= 0);
    struct half_id half;
    (void)parse_transaction_id(text, &half);
    struct buffer decoded = {0};
    struct recall_handle handle;
    (void)recall_handle_read(text, &decoded, &handle);
    buffer_free(&decoded);
}

/* A method's name, a NUL, and its request. */
void fuzz_grpc(struct bytes input)
{
    struct grpc_call *call = NEW(struct grpc_call);
    call->method = grpc_method_named(take_part(&input));
    uint8_t *copy = exact_copy(input);
    call->message = (struct bytes){copy, input.size};
    read_tokens(call->message);
    if (call->method && grpc_call_decode(call) && call->method->id == GRPC_SEND_MESSAGE) {
        const Pb__SendMessageRequest *request = call->request;
        for (size_t i = 0; i < request->n_messages; i++)
            store_and_deliver(call, request->messages[i]);
    }
    grpc_call_free(call);
    free(copy);
}
