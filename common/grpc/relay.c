#include "common/grpc/relay.h"

#include "common/clock.h"
#include "common/grpc/peer.h"
#include "common/memory.h"
#include "common/remoting/origin.h"

/* Longer than any long poll. */
#define RELAY_MAX_MS 65000
#define ORIGIN_FIELD "origin"

void grpc_relay(struct client *client, const struct grpc_call *call, bool is_forwarded,
                struct forward_id id, response_callback done, void *arg)
{
    char origin[FORWARDED_FOR_MAX_BYTES];
    char digits[FORWARD_ID_MAX_BYTES];
    int64_t left_ms = RELAY_MAX_MS;
    if (call->deadline_ms && call->method->id != GRPC_TELEMETRY)
        left_ms = MAX_OF(1, MIN_OF(call->deadline_ms - steady_ms(), RELAY_MAX_MS));
    struct fields fields;
    fields.count = 0; /* Zeroing all of it would show in a profile. */
    fields_add(&fields, "method", bytes_of(call->method->name));
    fields_add(&fields, ORIGIN_FIELD, format_origin(&call->origin, origin));
    fields_add(&fields, "clientId", call->client_id);
    fields_add_int(&fields, "timeout", left_ms);
    if (call->language.size)
        fields_add(&fields, "language", call->language);
    if (call->version.size)
        fields_add(&fields, "version", call->version);
    if (call->account.size)
        fields_add(&fields, "account", call->account);
    if (call->uses_tls)
        fields_add(&fields, "tls", BYTES("true"));
    if (is_forwarded)
        fields_add(&fields, "forwarded", BYTES("true"));
    if (call->is_made_by_slave)
        fields_add(&fields, "bySlave", BYTES("true"));
    if (id.relay)
        fields_add(&fields, "number", format_forward_id(id, digits));
    /* The binary header carries any bytes, which JSON would not. */
    struct frame frame = {.code = call->method->appends ? REQ_GRPC_APPEND : REQ_GRPC_CALL,
                          .version = REMOTING_VERSION,
                          .binary = true,
                          .body = call->message,
                          .fields = fields.items,
                          .field_count = fields.count};
    client_call_frame(client, &frame, left_ms, done, arg);
}

void grpc_relay_one_way(struct client *master, const struct grpc_call *call)
{
    grpc_relay(master, call, true, (struct forward_id){0}, ignore_answer, NULL);
}

bool grpc_relay_is_unserved(const struct frame *response)
{
    return !response || response->code == RES_SERVICE_NOT_AVAILABLE;
}

void grpc_relay_finish(struct grpc_call *call, const struct frame *response,
                       const struct error *err)
{
    if (response && response->code == RES_SUCCESS) {
        buffer_add(&call->answer, response->body);
        grpc_finish(call);
    } else if (response && response->code == RES_REQUEST_CODE_NOT_SUPPORTED) {
        grpc_refuse(call, CODE_NOT_IMPLEMENTED,
                    "the server that must answer this has no gRPC; upgrade it");
    } else {
        grpc_refuse(call, CODE_HA_NOT_AVAILABLE, "the server that must answer this did not: %.*s",
                    BYTES_ARG(response ? response->remark : bytes_of(err->text)));
    }
}

static void give_back(struct grpc_call *call)
{
    reply(call->relayed, RES_SUCCESS, NULL, buffer_bytes(&call->answer));
    grpc_call_free(call);
}

void grpc_relay_decline(struct grpc_call *call, const char *why)
{
    reply_error(call->relayed, RES_SERVICE_NOT_AVAILABLE, "%s", why);
    grpc_call_free(call);
}

static void handle_relayed(void *module, struct request *request)
{
    const struct grpc_service *service = &((struct grpc_server *)module)->service;
    request = request_keep(request);
    const struct frame *frame = &request->frame;
    struct field_reader reader = {frame};
    struct grpc_call *call = NEW(struct grpc_call);
    *call = (struct grpc_call){.method = grpc_method_named(frame_field(frame, "method")),
                               .message = frame->body,
                               .client_id = need_text(&reader, "clientId"),
                               .language = frame_field(frame, "language"),
                               .version = frame_field(frame, "version"),
                               .account = frame_field(frame, "account"),
                               .deadline_ms =
                                   steady_ms() + need_int(&reader, "timeout", 1, RELAY_MAX_MS),
                               .uses_tls = frame_bool(frame, "tls", false),
                               .is_forwarded = frame_bool(frame, "forwarded", false),
                               .is_made_by_slave = frame_bool(frame, "bySlave", false),
                               .forward_id = parse_forward_id(frame_field(frame, "number")),
                               .give_back = give_back,
                               .relayed = request};
    struct error why;
    if (reader.bad_key || !parse_origin(frame_field(frame, ORIGIN_FIELD), &call->origin) ||
        !call->method || !grpc_call_decode(call)) {
        grpc_call_free(call);
        reply_error(request, RES_INVALID_PARAMETER, "this is no gRPC call that this server knows");
    } else if (!access_admits_machine(service->access, &call->origin, &why)) {
        grpc_refuse(call, CODE_FORBIDDEN, "no permission: %s", why.text);
    } else {
        if (!call->method->appends)
            request_charge(request, call->arena.chunk_bytes);
        service->handle(service->module, call);
    }
}

const struct request_type grpc_relay_requests[] = {
    {REQ_GRPC_CALL, "gRPC call", NEEDS_MEMBER, REQUEST_MEMBERS_ONLY, handle_relayed},
    {REQ_GRPC_APPEND, "gRPC append", NEEDS_MEMBER, REQUEST_MEMBERS_ONLY | REQUEST_APPENDS,
     handle_relayed},
    {0},
};
