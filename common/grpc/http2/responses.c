/* From an answer to a stream's headers, data and trailers. */
#include "common/grpc/http2/state.h"
#include "common/grpc/pool.h"

#define STATIC_TEXT (NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE)

static nghttp2_nv header(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
                        STATIC_TEXT};
}

static size_t add_trailers(const struct http2_stream *stream, nghttp2_nv out[2])
{
    static const char *const numbers[] = {[GRPC_STATUS_OK] = "0",
                                          [GRPC_STATUS_INVALID_ARGUMENT] = "3",
                                          [GRPC_STATUS_RESOURCE_EXHAUSTED] = "8",
                                          [GRPC_STATUS_UNIMPLEMENTED] = "12",
                                          [GRPC_STATUS_UNAUTHENTICATED] = "16"};
    out[0] = header("grpc-status", numbers[stream->status]);
    if (stream->status_text)
        out[1] = header("grpc-message", stream->status_text);
    return stream->status_text ? 2 : 1;
}

void response_drop_output(struct http2_stream *stream)
{
    stream->session->output_bytes -= stream->output.size;
    stream->output_sent = 0;
    pool_give(stream->output.data, stream->output.capacity);
    stream->output = (struct buffer){0};
}

static ssize_t read_output(nghttp2_session *nghttp2, int32_t id, uint8_t *room, size_t room_size,
                           uint32_t *flags, nghttp2_data_source *source, void *arg)
{
    struct http2_session *session = arg;
    struct http2_stream *stream = source->ptr;
    size_t size = MIN_OF(room_size, stream->output.size - stream->output_sent);
    if (size > 0)
        memcpy(room, stream->output.data + stream->output_sent, size);
    stream->output_sent += size;
    session->sent_lately += size;
    if (stream->output_sent < stream->output.size)
        return (ssize_t)size;
    response_drop_output(stream);
    if (!stream->is_ending)
        return size > 0 ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;
    nghttp2_nv trailers[2];
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return nghttp2_submit_trailer(nghttp2, id, trailers, add_trailers(stream, trailers)) == 0
               ? (ssize_t)size
               : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

/* nghttp2 refuses these calls only for a stream that is closing, or that is being sent already. */
static void respond(struct http2_stream *stream)
{
    struct http2_session *session = stream->session;
    nghttp2_nv headers[4] = {header(":status", "200"), header("content-type", "application/grpc")};
    nghttp2_data_provider provider = {{.ptr = stream}, read_output};
    if (stream->has_responded)
        (void)nghttp2_session_resume_data(session->nghttp2, stream->id);
    else if (stream->output.size > 0 || !stream->is_ending)
        (void)nghttp2_submit_response(session->nghttp2, stream->id, headers, 2, &provider);
    else
        (void)nghttp2_submit_response(session->nghttp2, stream->id, headers,
                                      2 + add_trailers(stream, headers + 2), NULL);
    stream->has_responded = true;
}

void response_end(struct http2_stream *stream, enum grpc_status status, const char *text)
{
    stream->is_ending = true;
    stream->status = status;
    stream->status_text = text;
    request_drop_input(stream);
    respond(stream);
}

void response_refuse_http(struct http2_stream *stream, const char *status)
{
    nghttp2_nv headers[] = {header(":status", status)};
    stream->is_ending = true;
    request_drop_input(stream);
    (void)nghttp2_submit_response(stream->session->nghttp2, stream->id, headers, 1, NULL);
}

static void take_output(struct http2_stream *stream, struct buffer *messages)
{
    stream->session->output_bytes += messages->size;
    if (stream->output.data) {
        buffer_add(&stream->output, buffer_bytes(messages));
    } else {
        stream->output = *messages;
        *messages = (struct buffer){0};
    }
}

void http2_push(struct http2_session *session, const struct grpc_call *call,
                struct buffer *messages)
{
    if (call->stream && !call->stream->is_ending) {
        take_output(call->stream, messages);
        respond(call->stream);
        session->events.has_output(session->events.arg);
    }
    buffer_free(messages);
}

void http2_give_back(struct http2_session *session, struct grpc_call *call)
{
    if (call->method->appends) {
        session->append_bytes -= call->counted_bytes;
    } else {
        session->waiting_bytes -= call->counted_bytes;
        session->limits->waiting_bytes -= call->counted_bytes + call->charged_bytes;
    }
    struct http2_stream *stream = call->stream;
    if (stream)
        LIST_REMOVE(call, of_stream);
    if (stream && !stream->is_ending) {
        take_output(stream, &call->answer);
        if (call->method->id != GRPC_TELEMETRY || call->ends_stream != GRPC_STATUS_OK)
            response_end(stream, call->ends_stream, NULL);
        else
            respond(stream);
    }
    if (session->nghttp2)
        session->events.has_output(session->events.arg);
    grpc_call_free(call);
}

static int on_frame_sent(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *arg)
{
    struct http2_session *session = arg;
    if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR)
        session->violation = nghttp2_http2_strerror(frame->goaway.error_code);
    /* A client that was refused early need not send the rest. */
    if (frame->hd.type == NGHTTP2_HEADERS && frame->hd.flags & NGHTTP2_FLAG_END_STREAM &&
        nghttp2_session_get_stream_remote_close(nghttp2, frame->hd.stream_id) == 0)
        (void)nghttp2_submit_rst_stream(nghttp2, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
                                        NGHTTP2_NO_ERROR);
    return 0;
}

void responses_set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
}
