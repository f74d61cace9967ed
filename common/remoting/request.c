/* The life of a request after dispatch: keeping it, and answering it. */
#include <stdarg.h>
#include <stdio.h>

#include "common/audit.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/remoting/peer.h"
#include "common/remoting/waiting.h"

#define REMARK_MAX_BYTES 1024

struct request *request_keep(struct request *request)
{
    if (request->kept)
        return request;
    struct request *kept =
        CONTAINER_OF(frame_copy(&request->frame, sizeof *request), struct request, frame);
    kept->to = request->to;
    kept->type = request->type;
    kept->module = request->module;
    kept->is_authenticated = request->is_authenticated;
    kept->has_forwarding_fields = request->has_forwarding_fields;
    kept->kept = true;
    waiting_begin(kept);
    return kept;
}

struct reply_to request_defer(struct request *request)
{
    struct reply_to to = request->to;
    waiting_end(request);
    if (request->kept)
        free(request);
    return to;
}

/* The client never sees the cause of such a refusal, so the log has it. */
static bool restyle(struct reply_to to, struct frame *response)
{
    int code = response->code;
    bool sends = refusal_restyle(to.refusal_style, response);
    if (response->code != code && server_may_warn(to.peer->server)) {
        char address[ADDRESS_MAX_BYTES];
        host_format(&to.peer->host, address);
        log_warn("the client at %s would misread this refusal, so it is left to try again: %.*s",
                 address, BYTES_ARG(response->remark));
    }
    return sends;
}

/* Returns whether the slices are to follow. */
static bool write_reply(struct reply_to to, const struct frame *response, size_t slice_bytes)
{
    struct frame frame = *response;
    if (to.refusal_style != REFUSE_WITH_CODE && !restyle(to, &frame))
        return false;
    frame.language = 0;
    frame.version = REMOTING_VERSION;
    frame.opaque = to.opaque;
    frame.flags = FRAME_RESPONSE;
    frame.binary = to.binary;
    struct buffer *out = connection_output(to.peer->connection);
    if (frame_encode_within_limit(out, &frame, slice_bytes))
        return true;
    frame.code = RES_SYSTEM_ERROR;
    frame.remark = BYTES("the response is larger than the 16 MiB that a frame may hold");
    frame.body = NO_BYTES;
    frame.field_count = 0;
    frame_encode(out, &frame);
    return false;
}

void reply_frame(struct reply_to to, const struct frame *response, struct slice *slices,
                 size_t slice_count)
{
    if (to.audit && response->code == RES_SUCCESS)
        audit_end(to.audit, NO_BYTES);
    else if (to.audit)
        audit_end(to.audit, response->remark.size ? response->remark : BYTES("no cause was given"));
    size_t slice_bytes = 0;
    for (size_t i = 0; i < slice_count; i++)
        slice_bytes += slices[i].bytes.size;
    bool sending = !to.oneway && to.peer->connection && write_reply(to, response, slice_bytes);
    for (size_t i = 0; i < slice_count; i++) {
        if (sending)
            connection_send_slice(to.peer->connection, slices[i]);
        else
            slice_release(&slices[i]);
        slices[i] = (struct slice){0};
    }
    peer_unpin(to.peer);
}

/* The response may borrow from the request, which therefore goes last. */
static void finish(struct request *request, const struct frame *response)
{
    waiting_end(request);
    reply_frame(request->to, response, NULL, 0);
    if (request->kept)
        free(request);
}

void reply(struct request *request, int code, const struct fields *fields, struct bytes body)
{
    struct frame response = outgoing_frame(code, fields, body);
    finish(request, &response);
}

void reply_ok(struct request *request)
{
    reply(request, RES_SUCCESS, NULL, NO_BYTES);
}

void reply_error(struct request *request, int code, const char *format, ...)
{
    char remark[REMARK_MAX_BYTES];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(remark, sizeof remark, format, args);
    va_end(args);
    finish(request, &(struct frame){.code = code, .remark = bytes_of(remark)});
}

bool reply_if_bad_fields(struct request *request, const struct field_reader *reader)
{
    if (!reader->bad_key)
        return false;
    reply_error(request, RES_INVALID_PARAMETER, "field %s %s", reader->bad_key, reader->problem);
    return true;
}
