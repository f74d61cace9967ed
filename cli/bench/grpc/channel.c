#include "cli/bench/grpc/channel.h"

#include <inttypes.h>
#include <nghttp2/nghttp2.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <time.h>

#include "common/auth/credentials.h"
#include "common/grpc/call.h"
#include "common/memory.h"
#include "common/net/connection.h"
#include "common/random.h"

#define WINDOW_BYTES (1 << 30)
#define SHA1_BYTES 20

struct channel_call {
    struct buffer request;
    size_t sent;
    struct buffer answer;
    bool stays_open;
    bool has_succeeded;
    char *status_text;
    channel_callback done; /* NULL once it has run. */
    void *arg;
    LIST_ENTRY(channel_call) link;
};

struct channel {
    struct bench *bench;
    const char *address;
    struct connection *connection;
    nghttp2_session *session;
    bool is_receiving;
    void (*connected)(void *arg);
    void *arg;
    LIST_HEAD(, channel_call) calls;

    char *client_id;
    struct credentials credentials;
    time_t dated;
    char date[sizeof "20260101T000000Z"];
    struct buffer authorization;
};

static void call_free(struct channel_call *call)
{
    LIST_REMOVE(call, link);
    buffer_free(&call->request);
    buffer_free(&call->answer);
    free(call->status_text);
    free(call);
}

static void fail(struct channel *channel, ssize_t code)
{
    struct error err;
    error_set(&err, "%s does not speak gRPC: %s", channel->address, nghttp2_strerror((int)code));
    bench_fail(channel->bench, &err);
}

static void flush(struct channel *channel)
{
    const uint8_t *frame = NULL;
    ssize_t size;
    while ((size = nghttp2_session_mem_send(channel->session, &frame)) > 0)
        buffer_add(connection_output(channel->connection), (struct bytes){frame, (size_t)size});
    if (size < 0 || !nghttp2_session_want_read(channel->session))
        fail(channel, size < 0 ? size : NGHTTP2_ERR_PROTO);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *arg)
{
    (void)flags, (void)arg;
    struct channel_call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    struct bytes key = {name, name_size};
    struct bytes text = {value, value_size};
    if (call && bytes_equal(key, BYTES("grpc-status")))
        call->has_succeeded = bytes_equal(text, BYTES("0"));
    else if (call && !call->status_text && bytes_equal(key, BYTES("grpc-message")))
        call->status_text = bytes_duplicate(text);
    return 0;
}

static bool has_message(struct bytes messages)
{
    return messages.size >= GRPC_PREFIX_BYTES &&
           messages.size - GRPC_PREFIX_BYTES >= load_be32(messages.data + 1);
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *arg)
{
    (void)flags, (void)arg;
    struct channel_call *call = nghttp2_session_get_stream_user_data(session, id);
    if (!call || !call->done)
        return 0;
    if (call->answer.size > WINDOW_BYTES)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    buffer_add(&call->answer, (struct bytes){data, size});
    if (call->stays_open && has_message(buffer_bytes(&call->answer))) {
        call->done(call->arg, buffer_bytes(&call->answer), NULL);
        call->done = NULL;
    }
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t code, void *arg)
{
    const struct channel *channel = arg;
    struct channel_call *call = nghttp2_session_get_stream_user_data(session, id);
    if (!call)
        return 0;
    struct error failure;
    if (!call->has_succeeded)
        error_set(&failure, "%s ended a call: %s", channel->address,
                  call->status_text ? call->status_text : nghttp2_http2_strerror(code));
    if (call->done)
        call->done(call->arg, buffer_bytes(&call->answer), call->has_succeeded ? NULL : &failure);
    call_free(call);
    return 0;
}

static size_t received(void *arg, uint8_t *data, size_t size)
{
    struct channel *channel = arg;
    channel->is_receiving = true;
    ssize_t result = nghttp2_session_mem_recv(channel->session, data, size);
    channel->is_receiving = false;
    if (result < 0)
        fail(channel, result);
    else
        flush(channel);
    return size;
}

static void closed(void *arg, const struct error *why)
{
    const struct channel *channel = arg;
    struct error err = *why;
    error_context(&err, "gRPC at %s", channel->address);
    bench_fail(channel->bench, &err);
}

static void tell_connected(void *arg)
{
    const struct channel *channel = arg;
    if (channel->connected)
        channel->connected(channel->arg);
}

struct channel *channel_open(struct bench *bench, const char *address, void (*connected)(void *arg),
                             void *arg)
{
    static const struct connection_events events = {
        .received = received, .closed = closed, .connected = tell_connected};
    struct channel *channel = NEW(struct channel);
    *channel = (struct channel){.bench = bench,
                                .address = address,
                                .connected = connected,
                                .arg = arg,
                                .client_id = text_format("gantry-bench@%" PRIx64, random_id())};
    credentials_refresh(&channel->credentials);

    nghttp2_session_callbacks *callbacks = NULL;
    INVARIANT(nghttp2_session_callbacks_new(&callbacks) == 0);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    INVARIANT(nghttp2_session_client_new(&channel->session, callbacks, channel) == 0);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_settings_entry window = {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_BYTES};
    INVARIANT(nghttp2_submit_settings(channel->session, NGHTTP2_FLAG_NONE, &window, 1) == 0);
    INVARIANT(nghttp2_session_set_local_window_size(channel->session, NGHTTP2_FLAG_NONE, 0,
                                                    WINDOW_BYTES) == 0);
    channel->connection =
        connection_dial(bench->loop, address, REMOTE_TIMEOUT_MS, &events, channel);
    flush(channel);
    return channel;
}

void channel_close(struct channel *channel)
{
    if (!channel)
        return;
    connection_close(channel->connection);
    nghttp2_session_del(channel->session);
    for (struct channel_call *call = LIST_FIRST(&channel->calls), *next; call; call = next) {
        next = LIST_NEXT(call, link);
        call_free(call);
    }
    credentials_free(&channel->credentials);
    buffer_free(&channel->authorization);
    free(channel->client_id);
    free(channel);
}

/* The signature covers only the date, so it too changes once a second. */
static void renew_date(struct channel *channel)
{
    time_t now = time(NULL);
    if (now == channel->dated)
        return;
    struct tm parts;
    channel->dated = now;
    INVARIANT(strftime(channel->date, sizeof channel->date, "%Y%m%dT%H%M%SZ",
                       gmtime_r(&now, &parts)) > 0);
    if (!channel->credentials.signer)
        return;
    struct seal seal =
        seal_end(seal_begin_signature(channel->credentials.signer), bytes_of(channel->date));
    uint8_t digest[sizeof seal.text];
    INVARIANT(EVP_DecodeBlock(digest, seal.text, (int)seal.size) >= SHA1_BYTES);
    channel->authorization.size = 0;
    buffer_printf(&channel->authorization,
                  "MQv2-HMAC-SHA1 Credential=%s, SignedHeaders=x-mq-date-time, Signature=",
                  channel->credentials.access_key);
    for (size_t i = 0; i < SHA1_BYTES; i++)
        buffer_printf(&channel->authorization, "%02X", digest[i]);
}

static ssize_t read_request(nghttp2_session *session, int32_t id, uint8_t *room, size_t room_size,
                            uint32_t *flags, nghttp2_data_source *source, void *arg)
{
    (void)session, (void)id, (void)arg;
    struct channel_call *call = source->ptr;
    size_t size = MIN_OF(room_size, call->request.size - call->sent);
    memcpy(room, call->request.data + call->sent, size);
    call->sent += size;
    if (call->sent == call->request.size)
        *flags |= NGHTTP2_DATA_FLAG_EOF | (call->stays_open ? NGHTTP2_DATA_FLAG_NO_END_STREAM : 0);
    return (ssize_t)size;
}

static nghttp2_nv header(const char *name, struct bytes value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value.data, strlen(name), value.size,
                        NGHTTP2_NV_FLAG_NO_COPY_NAME};
}

void channel_call(struct channel *channel, const char *method, const ProtobufCMessage *request,
                  channel_callback done, void *arg)
{
    struct channel_call *call = NEW(struct channel_call);
    call->stays_open = request->descriptor == &pb__telemetry_command__descriptor;
    call->done = done;
    call->arg = arg;
    grpc_encode(&call->request, request);
    LIST_INSERT_HEAD(&channel->calls, call, link);

    renew_date(channel);
    char path[128];
    char id[sizeof "00000000-0000-4000-8000-000000000000"];
    (void)snprintf(path, sizeof path, "/apache.rocketmq.v2.MessagingService/%s", method);
    (void)snprintf(id, sizeof id, "6a1f0c52-93be-4d07-8c41-%012" PRIx32,
                   nghttp2_session_get_next_stream_id(channel->session));
    /* A route names only the master to a language that the nameserver does not know. */
    const nghttp2_nv headers[] = {
        header(":method", BYTES("POST")),
        header(":scheme", BYTES("http")),
        header(":authority", bytes_of(channel->address)),
        header(":path", bytes_of(path)),
        header("content-type", BYTES("application/grpc")),
        header("te", BYTES("trailers")),
        header("user-agent", BYTES("gantry-bench")),
        header("grpc-accept-encoding", BYTES("identity")),
        header("grpc-timeout", call->stays_open ? BYTES("8760H") : BYTES("30S")),
        header("x-mq-language", BYTES("OTHER")),
        header("x-mq-protocol", BYTES("v2")),
        header("x-mq-client-version", BYTES("5.0.0")),
        header("x-mq-client-id", bytes_of(channel->client_id)),
        header("x-mq-date-time", bytes_of(channel->date)),
        header("x-mq-request-id", bytes_of(id)),
        header("authorization", buffer_bytes(&channel->authorization)),
    };
    size_t count = COUNT_OF(headers) - (channel->authorization.size == 0);
    nghttp2_data_provider body = {{.ptr = call}, read_request};
    int32_t result = nghttp2_submit_request(channel->session, NULL, headers, count, &body, call);
    if (result < 0)
        fail(channel, result);
    else if (!channel->is_receiving)
        flush(channel);
}

void *channel_next_message(struct bytes *messages, const ProtobufCMessageDescriptor *type,
                           struct error *err)
{
    void *message = NULL;
    if (has_message(*messages) && messages->data[0] == 0) {
        size_t size = load_be32(messages->data + 1);
        message = protobuf_c_message_unpack(type, NULL, size, messages->data + GRPC_PREFIX_BYTES);
        *messages = bytes_after(*messages, GRPC_PREFIX_BYTES + size);
    }
    if (!message)
        error_set(err, "the answer is no %s", type->short_name);
    return message;
}

bool check_status(const Pb__Status *status, struct error *err)
{
    if (!status)
        return error_set(err, "the answer has no status");
    return status->code == CODE_OK ||
           error_set(err, "%.*s (code %d)", BYTES_ARG(bytes_of_pb(status->message)), status->code);
}
