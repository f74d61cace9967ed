/* From a stream's headers and data to a decoded call. */
#include "common/clock.h"
#include "common/grpc/http2/state.h"
#include "common/grpc/pool.h"
#include "common/memory.h"

#define SERVICE_PATH "/apache.rocketmq.v2.MessagingService/"
#define HEADER_MAX_BYTES 1024
/* Holds a call, an SDK's headers, and a send's lasting state. */
#define FIRST_HEAD_BYTES POOL_SMALL_MAX_BYTES
/* Holds a 1 KiB message, encoded and decoded. */
#define FIRST_INPUT_BYTES POOL_LARGE_BYTES
/* Holds the answer to a send. */
#define FIRST_ANSWER_BYTES 128
/* Leaves room for padding in a stream's first window. */
#define SMALL_MESSAGE_MAX_BYTES (60u << 10)
#define CLAIMED_MAX_BYTES (8u << 20)
#define PARTIAL_MAX_BYTES (64u << 20)
#define PARTIAL_MAX_BYTES_WHEN_TIGHT (256u << 10)
/* Of unanswered calls. A call that is reset still counts, as its handler still has it. */
#define UNANSWERED_MAX_BYTES ((size_t)64 << 20)
#define SERVER_WAITING_MAX_BYTES ((size_t)160 << 20)
#define WAITING_RESERVE_BYTES (32u << 10)

static const char overloaded[] = "overloaded: too many requests are unfinished or unanswered";

static struct http2_stream *stream_of(struct http2_session *session, int32_t id)
{
    if (!session->latest || session->latest->id != id)
        session->latest = nghttp2_session_get_stream_user_data(session->nghttp2, id);
    struct http2_stream *stream = session->latest;
    return stream && !stream->is_ending ? stream : NULL;
}

static void recount(struct http2_stream *stream)
{
    size_t held = stream->head.capacity + (stream->has_window ? 0 : stream->input.capacity);
    stream->session->partial_bytes += held - stream->counted_bytes;
    stream->counted_bytes = held;
}

static void leave_large_streams(struct http2_stream *stream)
{
    if (!stream->is_large)
        return;
    TAILQ_REMOVE(&stream->session->large_streams, stream, large_link);
    if (stream->claim)
        stream->session->claimed_bytes -= stream->message_end;
    claim_free(stream->claim);
    stream->claim = NULL;
    stream->is_large = stream->has_window = false;
}

void request_drop_input(struct http2_stream *stream)
{
    leave_large_streams(stream);
    buffer_free(&stream->head);
    buffer_free(&stream->input);
    recount(stream);
}

void requests_open_windows(struct http2_session *session)
{
    struct http2_stream *stream;
    TAILQ_FOREACH (stream, &session->large_streams, large_link) {
        if (!stream->claim && session->claimed_bytes >= CLAIMED_MAX_BYTES)
            return;
        if (!stream->claim) {
            session->claimed_bytes += stream->message_end;
            stream->claim =
                claim_new(session->limits->budget, stream->message_end, session->has_called,
                          session->loop, session->events.has_output, session->events.arg);
        }
        if (stream->has_window || claim_granted_bytes(stream->claim) == 0)
            continue;
        stream->has_window = true;
        recount(stream);
        (void)nghttp2_submit_window_update(session->nghttp2, NGHTTP2_FLAG_NONE, stream->id,
                                           (int32_t)stream->message_end);
    }
}

static int on_begin_headers(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *arg)
{
    struct http2_session *session = arg;
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct http2_stream *stream = pool_take(pool_round(sizeof *stream));
    *stream = (struct http2_stream){
        .session = session,
        .id = frame->hd.stream_id,
        .head = {pool_take(FIRST_HEAD_BYTES), sizeof(struct grpc_call), FIRST_HEAD_BYTES}};
    recount(stream);
    LIST_INSERT_HEAD(&session->streams, stream, link);
    session->latest = stream;
    return nghttp2_session_set_stream_user_data(nghttp2, stream->id, stream);
}

/* Up to eight digits and a unit. 0 if it cannot be read. */
static int64_t deadline_of(struct http2_session *session, struct bytes timeout)
{
    static const char units[] = "HMSmun";
    static const double unit_ms[] = {3600e3, 60e3, 1e3, 1, 1e-3, 1e-6};
    int64_t count = 0;
    if (timeout.size < 2 || timeout.size > 9)
        return 0;
    const char *unit = memchr(units, timeout.data[--timeout.size], COUNT_OF(unit_ms));
    if (!unit || !bytes_to_int(timeout, &count) || count < 0)
        return 0;
    if (!session->read_ms)
        session->read_ms = steady_ms();
    return session->read_ms + (int64_t)((double)count * unit_ms[unit - units]);
}

/* These values reach logs and listings, and nghttp2 has not checked them. */
static void keep_header(struct http2_stream *stream, enum kept_header header, struct bytes value)
{
    if (value.size > HEADER_MAX_BYTES)
        stream->header_problem = "a header has over 1024 bytes";
    else if (!bytes_are_within(value, ' ', '~') &&
             !nghttp2_check_header_value(value.data, value.size))
        stream->header_problem = "a header has a control character";
    if (stream->headers[header].at || stream->header_problem)
        return;
    stream->headers[header].at = (uint16_t)stream->head.size;
    stream->headers[header].size = (uint16_t)value.size;
    buffer_add(&stream->head, value);
}

/* With the literal's size, the compiler compares whole words and calls nothing. */
#define IS(text, literal)                                                                          \
    ((text).size == sizeof(literal) - 1 && memcmp((text).data, literal, sizeof(literal) - 1) == 0)

static void take_header(struct http2_stream *stream, struct bytes name, struct bytes value)
{
    if (IS(name, ":path") && bytes_start_with(value, BYTES(SERVICE_PATH)))
        stream->method = grpc_method_named(bytes_after(value, sizeof SERVICE_PATH - 1));
    else if (IS(name, ":method"))
        stream->is_post = IS(value, "POST");
    else if (IS(name, ":scheme"))
        stream->is_https = IS(value, "https");
    else if (IS(name, "content-type"))
        stream->is_grpc = IS(value, "application/grpc") || IS(value, "application/grpc+proto");
    else if (IS(name, "grpc-timeout"))
        stream->deadline_ms = deadline_of(stream->session, value);
    else if (IS(name, "x-mq-client-id"))
        keep_header(stream, HEADER_CLIENT_ID, value);
    else if (IS(name, "x-mq-language"))
        keep_header(stream, HEADER_LANGUAGE, value);
    else if (IS(name, "x-mq-client-version"))
        keep_header(stream, HEADER_VERSION, value);
    else if (IS(name, "x-mq-date-time"))
        keep_header(stream, HEADER_DATE, value);
    else if (IS(name, "authorization"))
        keep_header(stream, HEADER_AUTHORIZATION, value);
}

static int on_header(nghttp2_session *nghttp2, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *arg)
{
    (void)nghttp2, (void)flags;
    struct http2_stream *stream = stream_of(arg, frame->hd.stream_id);
    if (stream && !stream->has_headers)
        take_header(stream, (struct bytes){name, name_size}, (struct bytes){value, value_size});
    return 0;
}

static void check_partial_bytes(struct http2_stream *stream)
{
    const struct http2_session *session = stream->session;
    recount(stream);
    if (session->partial_bytes > PARTIAL_MAX_BYTES_WHEN_TIGHT && !stream->has_window &&
        (session->partial_bytes > PARTIAL_MAX_BYTES ||
         budget_input_is_tight(session->limits->budget)))
        response_end(stream, GRPC_STATUS_RESOURCE_EXHAUSTED, overloaded);
}

static void end_headers(struct http2_stream *stream)
{
    stream->has_headers = true;
    if (!stream->is_post)
        response_refuse_http(stream, "405");
    else if (!stream->is_grpc)
        response_refuse_http(stream, "415");
    else if (!stream->method)
        response_end(stream, GRPC_STATUS_UNIMPLEMENTED, "this server has no such method");
    else if (stream->header_problem)
        response_end(stream, GRPC_STATUS_INVALID_ARGUMENT, stream->header_problem);
    else
        check_partial_bytes(stream);
}

static bool has_room_for(const struct http2_session *session, const struct grpc_call *call)
{
    if (call->method->appends)
        return session->append_bytes < UNANSWERED_MAX_BYTES;
    return session->waiting_bytes + call->counted_bytes <= WAITING_RESERVE_BYTES ||
           (session->waiting_bytes < UNANSWERED_MAX_BYTES &&
            session->limits->waiting_bytes < SERVER_WAITING_MAX_BYTES);
}

static struct bytes header_in(const struct http2_stream *stream, enum kept_header header)
{
    return (struct bytes){stream->head.data + stream->headers[header].at,
                          stream->headers[header].size};
}

/* Takes the stream's input. */
static struct grpc_call *make_call(struct http2_stream *stream)
{
    const struct buffer *input = &stream->input;
    struct bytes head = buffer_bytes(&stream->head);
    /* Field by field, as a compound literal is built on the stack, and its copy stalls. */
    struct grpc_call *call = memset(stream->head.data, 0, sizeof *call);
    call->method = stream->method;
    call->message = bytes_after(buffer_bytes(input), GRPC_PREFIX_BYTES);
    call->client_id = header_in(stream, HEADER_CLIENT_ID);
    call->language = header_in(stream, HEADER_LANGUAGE);
    call->version = header_in(stream, HEADER_VERSION);
    call->date = header_in(stream, HEADER_DATE);
    call->authorization = header_in(stream, HEADER_AUTHORIZATION);
    call->uses_tls = stream->is_https;
    call->deadline_ms = stream->deadline_ms;
    call->answer = (struct buffer){pool_take(FIRST_ANSWER_BYTES), 0, FIRST_ANSWER_BYTES};
    call->block_bytes = stream->head.capacity;
    arena_start_after(&call->lasting, &stream->head);
    arena_start_after(&call->arena, input);
    call->counted_bytes = stream->head.capacity + input->capacity;
    call->all_waiting_bytes = &stream->session->limits->waiting_bytes;
    call->stream = stream;
    call->input = *input;
    leave_large_streams(stream);
    stream->head = stream->input = (struct buffer){0};
    stream->message_end = 0;
    if (stream->method->id == GRPC_TELEMETRY)
        buffer_add(&stream->head, head);
    recount(stream);
    return call;
}

static void hand_out(struct http2_stream *stream)
{
    struct http2_session *session = stream->session;
    struct grpc_call *call = make_call(stream);
    if (!has_room_for(session, call))
        response_end(stream, GRPC_STATUS_RESOURCE_EXHAUSTED, overloaded);
    else if (!grpc_call_decode(call))
        response_end(
            stream, GRPC_STATUS_INVALID_ARGUMENT,
            "the request is not the protobuf message of this method, or has too many parts");
    if (stream->is_ending) {
        grpc_call_free(call);
        return;
    }
    call->counted_bytes += call->arena.chunk_bytes;
    if (call->method->appends) {
        session->append_bytes += call->counted_bytes;
    } else {
        session->waiting_bytes += call->counted_bytes;
        session->limits->waiting_bytes += call->counted_bytes;
    }
    session->has_called = true;
    LIST_INSERT_HEAD(&stream->calls, call, of_stream);
    session->events.called(session->events.arg, call);
}

static void read_prefix(struct http2_stream *stream)
{
    struct http2_session *session = stream->session;
    const uint8_t *prefix = stream->input.data;
    size_t size = load_be32(prefix + 1);
    bool is_send = stream->method->id == GRPC_SEND_MESSAGE;
    stream->message_end = stream->input.size + size;
    if (prefix[0] != 0) {
        response_end(stream, GRPC_STATUS_UNIMPLEMENTED, "compressed requests are not supported");
    } else if (size > (is_send ? session->limits->send_max_bytes : HTTP2_REQUEST_MAX_BYTES)) {
        response_end(stream, GRPC_STATUS_RESOURCE_EXHAUSTED,
                     is_send ? "the request is larger than maxMessageSize allows"
                             : "the request has over 1 MiB");
    } else if (size > SMALL_MESSAGE_MAX_BYTES && stream->method->id != GRPC_TELEMETRY) {
        stream->is_large = true;
        TAILQ_INSERT_TAIL(&session->large_streams, stream, large_link);
    }
}

/* Doubles, but not past the end of the message. */
static void add_input(struct http2_stream *stream, struct bytes part)
{
    struct buffer *input = &stream->input;
    if (!input->data)
        *input = (struct buffer){pool_take(FIRST_INPUT_BYTES), 0, FIRST_INPUT_BYTES};
    if (stream->message_end && input->capacity - input->size < part.size) {
        input->capacity =
            MIN_OF(stream->message_end, MAX_OF(2 * input->capacity, input->size + part.size));
        input->data = reallocate(input->data, input->capacity, 1);
    }
    buffer_add(input, part);
}

static void take_data(struct http2_stream *stream, struct bytes data)
{
    while (data.size > 0 && !stream->is_ending) {
        size_t end = stream->message_end ? stream->message_end : GRPC_PREFIX_BYTES;
        size_t size = MIN_OF(data.size, end - stream->input.size);
        if (size == 0) {
            response_end(stream, GRPC_STATUS_INVALID_ARGUMENT, "this method takes one message");
            return;
        }
        add_input(stream, (struct bytes){data.data, size});
        data = bytes_after(data, size);
        if (stream->input.size == end && !stream->message_end)
            read_prefix(stream);
        if (stream->is_ending)
            return;
        if (stream->input.size != stream->message_end)
            check_partial_bytes(stream);
        else if (stream->method->id == GRPC_TELEMETRY)
            hand_out(stream);
        else
            recount(stream);
    }
}

static int on_data(nghttp2_session *nghttp2, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *arg)
{
    (void)flags;
    struct http2_session *session = arg;
    struct http2_stream *stream = stream_of(session, id);
    session->withheld_window += size;
    if (!stream)
        return 0;
    /* Small requests must not hide that a large one sits on its claim. */
    if (stream->has_window || session->claimed_bytes == 0)
        session->received_lately += size;
    if (stream->method->id == GRPC_TELEMETRY)
        (void)nghttp2_session_consume_stream(nghttp2, id, size);
    take_data(stream, (struct bytes){data, size});
    return 0;
}

static void end_request(struct http2_stream *stream)
{
    if (stream->message_end && stream->input.size == stream->message_end)
        hand_out(stream);
    else if (stream->method->id == GRPC_TELEMETRY && stream->input.size == 0)
        response_end(stream, GRPC_STATUS_OK, NULL);
    else
        response_end(stream, GRPC_STATUS_INVALID_ARGUMENT, "the request ends before its message");
}

static int on_frame(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *arg)
{
    (void)nghttp2;
    struct http2_session *session = arg;
    if (frame->hd.type == NGHTTP2_PING && frame->hd.flags & NGHTTP2_FLAG_ACK &&
        session->awaits_ping_answer) {
        session->awaits_ping_answer = false;
        session->events.ping_answered(session->events.arg);
    }
    if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)
        return 0;
    struct http2_stream *stream = stream_of(session, frame->hd.stream_id);
    if (stream && !stream->has_headers)
        end_headers(stream);
    if (stream && !stream->is_ending && frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
        end_request(stream);
    return 0;
}

void requests_set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
}
