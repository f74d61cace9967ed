#include "common/remoting/waiting.h"

#include "common/remoting/peer.h"

/* For the handler's own state and timer. */
#define OVERHEAD_BYTES 384

void request_charge(struct request *request, size_t bytes)
{
    INVARIANT(request->kept);
    request->charged_bytes += bytes;
    request->to.peer->waiting_bytes += bytes;
    request->to.peer->server->waiting_bytes += bytes;
}

void waiting_begin(struct request *request)
{
    request->charged_bytes = 0;
    if (!(request->type->flags & REQUEST_APPENDS))
        request_charge(request, OVERHEAD_BYTES + frame_copy_size(&request->frame));
}

void waiting_end(struct request *request)
{
    if (!request->kept)
        return;
    request->to.peer->waiting_bytes -= request->charged_bytes;
    request->to.peer->server->waiting_bytes -= request->charged_bytes;
}

bool reply_if_too_much_waits(struct request *request)
{
    const struct peer *peer = request->to.peer;
    if (request->type->flags & REQUEST_APPENDS)
        return false;
    bool own = peer->waiting_bytes >= WAITING_MAX_BYTES_A_PEER;
    if (!own && (peer->server->waiting_bytes < WAITING_MAX_BYTES ||
                 peer->waiting_bytes + frame_copy_size(&request->frame) <= WAITING_RESERVE_BYTES))
        return false;
    reply_error(request, RES_SERVICE_NOT_AVAILABLE,
                "overloaded: %s has its limit of %zu MiB of waiting requests",
                own ? "this connection" : "this server",
                (own ? WAITING_MAX_BYTES_A_PEER : WAITING_MAX_BYTES) >> 20);
    return true;
}
