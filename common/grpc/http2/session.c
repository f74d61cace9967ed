/* A session's life, its window, and its memory against the server's budget. */
#include "common/grpc/http2/state.h"
#include "common/grpc/pool.h"
#include "common/memory.h"

#define WINDOW_BYTES (1 << 20)
/* Past this much of unanswered appends, the window stays shut. */
#define APPENDS_AHEAD_BYTES (8u << 20)
/* Less than this is a trickle, and does not end a stall. */
#define PROGRESS_BYTES (16u << 10)
#define STALL_SECONDS 120
#define STALL_SECONDS_WHEN_TIGHT 3

static void free_stream(struct http2_stream *stream)
{
    struct grpc_call *call;
    LIST_FOREACH (call, &stream->calls, of_stream) {
        call->stream = NULL;
        atomic_store_explicit(&call->is_cancelled, true, memory_order_relaxed);
    }
    request_drop_input(stream);
    response_drop_output(stream);
    LIST_REMOVE(stream, link);
    if (stream->session->latest == stream)
        stream->session->latest = NULL;
    pool_give(stream, pool_round(sizeof *stream));
}

static int on_stream_close(nghttp2_session *nghttp2, int32_t id, uint32_t code, void *arg)
{
    (void)code, (void)arg;
    struct http2_stream *stream = nghttp2_session_get_stream_user_data(nghttp2, id);
    if (stream)
        free_stream(stream);
    return 0;
}

struct http2_session *http2_new(struct loop *loop, struct http2_limits *limits,
                                struct http2_events events)
{
    struct http2_session *session = NEW(struct http2_session);
    *session = (struct http2_session){.loop = loop, .limits = limits, .events = events};
    TAILQ_INIT(&session->large_streams);

    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    INVARIANT(nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0);
    requests_set_callbacks(callbacks);
    responses_set_callbacks(callbacks);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    /* requests.c checks the few headers that it reads, and nothing passes the others on. */
    nghttp2_option_set_no_http_messaging(options, 1);
    nghttp2_mem memory = http2_allocator();
    pool_join();
    INVARIANT(
        nghttp2_session_server_new3(&session->nghttp2, callbacks, session, options, &memory) == 0);
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);

    nghttp2_settings_entry streams = {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, HTTP2_MAX_STREAMS};
    INVARIANT(nghttp2_submit_settings(session->nghttp2, NGHTTP2_FLAG_NONE, &streams, 1) == 0);
    INVARIANT(nghttp2_session_set_local_window_size(session->nghttp2, NGHTTP2_FLAG_NONE, 0,
                                                    WINDOW_BYTES) == 0);
    return session;
}

static void tell_budget(struct http2_session *session, size_t input, size_t output)
{
    if (input != session->counted_input)
        budget_count_input(session->limits->budget, session->counted_input, input);
    if (output != session->counted_output)
        budget_count_output(session->limits->budget, session->counted_output, output);
    session->counted_input = input;
    session->counted_output = output;
}

void http2_close(struct http2_session *session)
{
    nghttp2_session_del(session->nghttp2);
    session->nghttp2 = NULL;
    for (struct http2_stream *stream = LIST_FIRST(&session->streams), *next; stream;
         stream = next) {
        next = LIST_NEXT(stream, link);
        free_stream(stream);
    }
    tell_budget(session, 0, 0);
    pool_leave();
}

void http2_free(struct http2_session *session)
{
    INVARIANT(!session->nghttp2 && session->append_bytes == 0 && session->waiting_bytes == 0);
    free(session);
}

bool http2_receive(struct http2_session *session, struct bytes input, struct error *why)
{
    session->read_ms = 0;
    session->is_receiving = true;
    ssize_t result = nghttp2_session_mem_recv(session->nghttp2, input.data, input.size);
    session->is_receiving = false;
    if (result == NGHTTP2_ERR_BAD_CLIENT_MAGIC)
        return error_set(why, "this is the port for gRPC, and it does not speak HTTP/2");
    session->events.has_output(session->events.arg);
    return result >= 0 || error_set(why, "HTTP/2 failed: %s", nghttp2_strerror((int)result));
}

/* Appends that are out get their answers whatever the client does, so this cannot last. */
static bool pushes_back(const struct http2_session *session)
{
    return session->append_bytes > APPENDS_AHEAD_BYTES ||
           (session->append_bytes > 0 && budget_input_is_tight(session->limits->budget));
}

static bool evict_for_output(struct error *why)
{
    return error_set(why, "it has too many unread answers while maxBufferedBytes is used up");
}

void http2_make_frames(struct http2_session *session, struct buffer *out, size_t room)
{
    if (session->is_receiving)
        return;
    for (size_t end = out->size + room; out->size < end && !session->send_failure;) {
        const uint8_t *frame = NULL;
        ssize_t size = nghttp2_session_mem_send(session->nghttp2, &frame);
        if (size <= 0) {
            session->send_failure = (int)size;
            return;
        }
        buffer_add(out, (struct bytes){frame, (size_t)size});
    }
}

bool http2_send(struct http2_session *session, struct buffer *out, size_t room, struct error *why)
{
    requests_open_windows(session);
    if (session->withheld_window > 0 && !pushes_back(session)) {
        (void)nghttp2_session_consume_connection(session->nghttp2, session->withheld_window);
        session->withheld_window = 0;
    }
    http2_make_frames(session, out, room);
    if (session->send_failure)
        return error_set(why, "HTTP/2 failed: %s", nghttp2_strerror(session->send_failure));
    bool has_grown = session->output_bytes > session->counted_output;
    tell_budget(session, session->partial_bytes + session->append_bytes, session->output_bytes);
    if (has_grown && budget_evicts_output(session->limits->budget, session->output_bytes, true))
        return evict_for_output(why);
    if (nghttp2_session_want_read(session->nghttp2) || nghttp2_session_want_write(session->nghttp2))
        return true;
    *why = (struct error){0};
    return session->violation && error_set(why, "it broke HTTP/2: %s", session->violation);
}

static bool has_stalled(size_t *moved, int *seconds, bool owes_progress, bool tight)
{
    if (owes_progress && *moved < PROGRESS_BYTES)
        return ++*seconds >= (tight ? STALL_SECONDS_WHEN_TIGHT : STALL_SECONDS);
    *moved = 0;
    *seconds = 0;
    return false;
}

bool http2_check_progress(struct http2_session *session, struct error *why)
{
    pool_trim();
    const struct budget *budget = session->limits->budget;
    const struct http2_stream *large = TAILQ_FIRST(&session->large_streams);
    bool owes_input = large ? large->has_window : session->partial_bytes > PROGRESS_BYTES;
    if (has_stalled(&session->received_lately, &session->input_stalled_seconds,
                    owes_input && !pushes_back(session),
                    budget_input_is_tight(budget) || budget_has_waiting_claims(budget)))
        return error_set(why, "it stopped in the middle of a request");
    if (has_stalled(&session->sent_lately, &session->output_stalled_seconds,
                    session->output_bytes > 0, budget_output_is_tight(budget)))
        return error_set(why, "it stopped reading its answers");
    if (session->withheld_window > 0)
        session->events.has_output(session->events.arg);
    return !budget_evicts_output(budget, session->output_bytes, false) || evict_for_output(why);
}

void http2_ping(struct http2_session *session)
{
    if (session->awaits_ping_answer)
        return;
    session->awaits_ping_answer =
        nghttp2_submit_ping(session->nghttp2, NGHTTP2_FLAG_NONE, NULL) == 0;
    session->events.has_output(session->events.arg);
}

void http2_say_goodbye(struct http2_session *session)
{
    (void)nghttp2_session_terminate_session(session->nghttp2, NGHTTP2_NO_ERROR);
}
