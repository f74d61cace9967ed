#include "common/grpc/relay.h"
#include "common/memory.h"
#include "node/grpc/clients.h"
#include "node/grpc/spread_polls.h"

/* For the properties and names beside the largest body. */
#define SEND_EXTRA_BYTES (256u << 10)
#define NEEDS_MASTER (CALL_MASTER_ONLY | CALL_ALWAYS_FORWARDED | CALL_FROM_CLIENT)

static void relayed(void *call, const struct frame *response, const struct error *err)
{
    grpc_relay_finish(call, response, err);
}

static void ask_nameserver(struct grpc_job *job)
{
    struct client *nameserver = registration_nameserver(job->adapter->uses.registration);
    if (nameserver)
        grpc_relay(nameserver, job->call, false, (struct forward_id){0}, relayed, job->call);
    else
        grpc_refuse(job->call, CODE_HA_NOT_AVAILABLE, "this node reaches no nameserver");
}

static const struct {
    void (*handle)(struct grpc_job *job);
    unsigned traits;
} handlers[GRPC_METHOD_COUNT] = {
    [GRPC_SEND_MESSAGE] = {grpc_handle_send, NEEDS_MASTER | CALL_APPENDS | CALL_FROM_PRODUCER},
    [GRPC_END_TRANSACTION] = {grpc_handle_end_transaction, NEEDS_MASTER | CALL_APPENDS},
    [GRPC_RECALL_MESSAGE] = {grpc_handle_recall, NEEDS_MASTER | CALL_APPENDS},
    [GRPC_RECEIVE_MESSAGE] = {grpc_handle_receive, NEEDS_MASTER},
    [GRPC_ACK_MESSAGE] = {grpc_handle_ack, NEEDS_MASTER},
    [GRPC_CHANGE_INVISIBLE_DURATION] = {grpc_handle_change_invisibility, NEEDS_MASTER},
    [GRPC_FORWARD_TO_DEAD_LETTERS] = {grpc_handle_dead_letter, NEEDS_MASTER | CALL_APPENDS},
    [GRPC_QUERY_ROUTE] = {ask_nameserver},
    [GRPC_QUERY_ASSIGNMENT] = {ask_nameserver},
    [GRPC_HEARTBEAT] = {grpc_handle_heartbeat},
    [GRPC_NOTIFY_TERMINATION] = {grpc_handle_termination},
    [GRPC_TELEMETRY] = {grpc_handle_telemetry},
};

void job_refuse(struct grpc_job *job, const struct refusal *refusal)
{
    bool may_try_another =
        refusal->reason == REASON_NOT_MASTER || refusal->reason == REASON_STOPPING;
    if (may_try_another && job->call->relayed)
        grpc_relay_decline(job->call, refusal->why.text);
    else
        grpc_refuse(job->call, status_of_reason(refusal->reason), "%s", refusal->why.text);
}

void job_answer_status(void *arg, const struct refusal *refusal)
{
    struct grpc_job *job = arg;
    if (refusal)
        job_refuse(job, refusal);
    else
        grpc_reply_ok(job->call);
}

struct bytes job_client_key(const struct grpc_job *job)
{
    struct grpc_call *call = job->call;
    size_t size = call->account.size + 1 + call->client_id.size;
    uint8_t *key = grpc_allocate(call, size);
    if (call->account.size > 0)
        memcpy(key, call->account.data, call->account.size);
    memcpy(key + call->account.size + 1, call->client_id.data, call->client_id.size);
    return (struct bytes){key, size};
}

static struct grpc_job *job_of(struct waiting_call *waiting)
{
    return CONTAINER_OF(waiting, struct grpc_job, waiting);
}

static void serve_here(struct waiting_call *waiting, struct forward_id id)
{
    struct grpc_job *job = job_of(waiting);
    if (id.relay)
        job->caller.forward_id = id;
    handlers[job->call->method->id].handle(job);
}

static void refuse_held(struct waiting_call *waiting, const struct refusal *refusal)
{
    job_refuse(job_of(waiting), refusal);
}

static void master_answered(void *arg, const struct frame *response, const struct error *err)
{
    struct grpc_job *job = arg;
    struct admission *admission = job->adapter->uses.admission;
    bool is_unserved = grpc_relay_is_unserved(response);
    if (is_unserved && !grpc_is_cancelled(job->call) && admission_retry(admission, &job->waiting))
        return;
    admission_finish(admission, &job->waiting);
    bool is_receive = job->call->method->id == GRPC_RECEIVE_MESSAGE;
    if (is_receive && response && response->code == RES_SUCCESS && grpc_is_cancelled(job->call))
        grpc_undo_forwarded_receive(job, response->body);
    /* After an error, consumers would rest for a second. Their next poll is held for the master. */
    if (is_unserved && is_receive)
        grpc_refuse(job->call, CODE_MESSAGE_NOT_FOUND, "the master has gone; poll again");
    else
        grpc_relay_finish(job->call, response, err);
}

static void forward(struct waiting_call *waiting, struct forward_id id)
{
    struct grpc_job *job = job_of(waiting);
    grpc_relay(job->adapter->master, job->call, true, id, master_answered, job);
}

static bool call_is_wanted(const struct client_session *session)
{
    return !grpc_is_cancelled(CONTAINER_OF(session, struct grpc_job, session)->call);
}

static struct grpc_job *job_new(struct grpc_adapter *adapter, struct grpc_call *call)
{
    static const struct session_type session_type = {.is_open = call_is_wanted};
    struct grpc_job *job = grpc_allocate_lasting(call, sizeof *job);
    job->adapter = adapter;
    job->call = call;
    job->session = (struct client_session){&session_type, call->origin};
    job->caller = (struct caller){.session = &job->session,
                                  .account = call->account,
                                  .origin = call->origin,
                                  .request_name = call->method->name,
                                  .is_forwarded = call->is_forwarded,
                                  .forward_id = call->forward_id};
    return job;
}

static size_t *share_of(const struct grpc_job *job)
{
    const Pb__SendMessageRequest *send = job->call->request;
    if (job->call->method->id != GRPC_SEND_MESSAGE || send->n_messages == 0)
        return NULL;
    return broker_forwarding_share(job->adapter->uses.broker, &job->caller,
                                   resource_name(send->messages[0]->topic));
}

static void wait_for_master(struct grpc_job *job, unsigned traits)
{
    static const struct waiting_call_type type = {serve_here, refuse_held, forward};
    struct refusal refusal;
    job->waiting = (struct waiting_call){&type, traits, job->call->message.size, share_of(job)};
    if (admission_check_share(job->waiting.share, &refusal))
        admission_wait(job->adapter->uses.admission, &job->waiting);
    else
        job_refuse(job, &refusal);
}

static void handle(void *module, struct grpc_call *call)
{
    struct grpc_adapter *adapter = module;
    enum grpc_method_id id = call->method->id;
    if (!handlers[id].handle) {
        grpc_refuse(call, CODE_NOT_IMPLEMENTED, "%s is not supported", call->method->name);
        return;
    }
    struct grpc_job *job = job_new(adapter, call);
    struct refusal refusal;
    if (call->peer &&
        !broker_admit_connection(adapter->uses.broker, call->peer, &job->caller, &refusal)) {
        job_refuse(job, &refusal);
        return;
    }
    if (id == GRPC_SEND_MESSAGE)
        grpc_clients_note_send(job);
    if (id == GRPC_RECEIVE_MESSAGE)
        spread_polls_note(job);
    unsigned traits = handlers[id].traits | (call->is_forwarded ? CALL_WAS_FORWARDED : 0);
    switch (admission_check(adapter->uses.admission, traits, &refusal)) {
    case ADMISSION_SERVE:
        handlers[id].handle(job);
        break;
    case ADMISSION_WAIT:
        wait_for_master(job, traits);
        break;
    case ADMISSION_REFUSE:
        job_refuse(job, &refusal);
        break;
    }
}

static void peer_closed(void *module, struct grpc_peer *peer)
{
    struct grpc_adapter *adapter = module;
    grpc_clients_drop_peer(adapter->clients, peer);
    spread_polls_drop_peer(adapter, peer);
    broker_drop_connection(adapter->uses.broker, peer);
}

static void ping_answered(void *module, struct grpc_peer *peer)
{
    spread_polls_ping_answered(module, peer);
}

static void master_changed(void *arg, const char *address)
{
    struct grpc_adapter *adapter = arg;
    client_point_at(&adapter->master, adapter->uses.loop, address);
}

static void hold_appends(void *arg, bool held)
{
    grpc_server_hold_appends(((struct grpc_adapter *)arg)->server, held);
}

struct grpc_adapter *grpc_adapter_new(const struct grpc_sources *sources)
{
    struct grpc_adapter *adapter = NEW(struct grpc_adapter);
    size_t send_max_bytes = (size_t)*sources->max_body_bytes + SEND_EXTRA_BYTES;
    adapter->uses = *sources;
    adapter->server = grpc_server_new(sources->server,
                                      (struct grpc_service){sources->access, send_max_bytes, handle,
                                                            peer_closed, ping_answered, adapter});
    adapter->clients = grpc_clients_new(adapter);
    adapter->digester = body_digester_new();
    const Pb__Status *ok = pb_status_ok();
    uint8_t *room = buffer_reserve(&adapter->encoded_ok, pb__status__get_packed_size(ok));
    adapter->encoded_ok.size = pb__status__pack(ok, room);
    admission_watch(sources->admission,
                    (struct admission_watcher){master_changed, hold_appends, adapter});
    return adapter;
}

struct grpc_server *grpc_adapter_server(const struct grpc_adapter *adapter)
{
    return adapter->server;
}

void grpc_adapter_free(struct grpc_adapter *adapter)
{
    INVARIANT(!adapter->master);
    grpc_server_close(adapter->server);
    grpc_clients_free(adapter->clients);
    table_clear(&adapter->spread_pollers, free);
    grpc_server_free(adapter->server);
    body_digester_free(adapter->digester);
    send_free(&adapter->send);
    buffer_free(&adapter->properties);
    buffer_free(&adapter->encoded_ok);
    free(adapter);
}
