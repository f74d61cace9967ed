/* The calls that name a received message by its handle. */
#include "node/broker/state/names.h"
#include "node/grpc/handlers.h"
#include "node/grpc/tokens.h"

#define ACK_MAX_ENTRIES 1024

static bool read_token(struct grpc_call *call, const Pb__Resource *topic, const Pb__Resource *group,
                       ProtobufCBinaryData text, struct delivery_token *token,
                       struct refusal *refusal)
{
    if (!parse_delivery_token(bytes_of_pb(text), token))
        return refuse(refusal, REASON_STALE_HANDLE, "no receive gave that receipt handle");
    token->handle.position.topic = resource_name(topic);
    token->handle.position.group = resource_name(group);
    if (!token->is_retry)
        return true;
    if (!check_group_name(resource_name(group), refusal))
        return false;
    token->handle.position.topic =
        group_topic(RETRY_PREFIX, resource_name(group), grpc_allocate(call, RETRY_TOPIC_MAX_BYTES));
    return true;
}

struct pending_acks {
    struct grpc_job *job;
    Pb__AckMessageResponse response;
    size_t left;
    struct refusal *not_master;
};

struct pending_ack {
    struct pending_acks *all;
    Pb__AckMessageResultEntry entry;
};

static void answer_acks_if_done(struct pending_acks *acks)
{
    if (--acks->left > 0)
        return;
    if (acks->not_master) {
        job_refuse(acks->job, acks->not_master);
        return;
    }
    Pb__AckMessageResponse *response = &acks->response;
    response->status = response->entries[0]->status;
    for (size_t i = 1; i < response->n_entries; i++)
        if (response->entries[i]->status->code != response->status->code) {
            response->status =
                grpc_status_new(acks->job->call, CODE_MULTIPLE_RESULTS, "see each entry");
            break;
        }
    grpc_reply(acks->job->call, &response->base);
}

static void acked(void *arg, const struct refusal *refusal)
{
    struct pending_ack *ack = arg;
    struct pending_acks *all = ack->all;
    struct grpc_call *call = all->job->call;
    ack->entry.status =
        refusal ? grpc_status_new(call, status_of_reason(refusal->reason), refusal->why.text)
                : pb_status_ok();
    /* Acks can be repeated, so a replica that forwarded them may take them to the next master. */
    if (refusal && !all->not_master &&
        (refusal->reason == REASON_NOT_MASTER || refusal->reason == REASON_IN_DOUBT)) {
        all->not_master = grpc_allocate(call, sizeof *refusal);
        *all->not_master = (struct refusal){REASON_NOT_MASTER, refusal->why};
    }
    answer_acks_if_done(all);
}

static Pb__AckMessageResultEntry *start_ack(struct pending_acks *all,
                                            const Pb__AckMessageEntry *given)
{
    struct grpc_job *job = all->job;
    const Pb__AckMessageRequest *request = job->call->request;
    struct pending_ack *ack = grpc_allocate(job->call, sizeof *ack);
    ack->all = all;
    pb__ack_message_result_entry__init(&ack->entry);
    PB_SET(ack->entry, message_id, grpc_text(job->call, bytes_of_pb(given->message_id)));
    PB_SET(ack->entry, receipt_handle, grpc_text(job->call, bytes_of_pb(given->receipt_handle)));
    struct delivery_token token;
    struct refusal refusal;
    if (read_token(job->call, request->topic, request->group, given->receipt_handle, &token,
                   &refusal))
        broker_ack(job->adapter->uses.broker, &job->caller, &token.handle, acked, ack);
    else
        acked(ack, &refusal);
    return &ack->entry;
}

void grpc_handle_ack(struct grpc_job *job)
{
    const Pb__AckMessageRequest *request = job->call->request;
    size_t count = request->n_entries;
    if (count == 0 || count > ACK_MAX_ENTRIES) {
        grpc_refuse(job->call, CODE_BAD_REQUEST, "an ack takes 1 to %d entries", ACK_MAX_ENTRIES);
        return;
    }
    struct pending_acks *all = grpc_allocate(job->call, sizeof *all);
    /* One more than the entries, so that the call outlasts this loop. */
    *all = (struct pending_acks){job, PB__ACK_MESSAGE_RESPONSE__INIT, count + 1};
    all->response.n_entries = count;
    all->response.entries = grpc_allocate(job->call, count * sizeof(Pb__AckMessageResultEntry *));
    for (size_t i = 0; i < count; i++)
        all->response.entries[i] = start_ack(all, request->entries[i]);
    answer_acks_if_done(all);
}

struct handle_job {
    struct grpc_job *job;
    struct delivery_token token;
};

/* NULL if it has refused the call. */
static struct handle_job *need_handle(struct grpc_job *job, const Pb__Resource *topic,
                                      const Pb__Resource *group, ProtobufCBinaryData text)
{
    struct handle_job *handled = grpc_allocate(job->call, sizeof *handled);
    struct refusal refusal;
    handled->job = job;
    if (read_token(job->call, topic, group, text, &handled->token, &refusal))
        return handled;
    job_refuse(job, &refusal);
    return NULL;
}

static void answer_change(void *arg, struct invisibility now, const struct refusal *refusal)
{
    struct handle_job *change = arg;
    if (refusal) {
        job_refuse(change->job, refusal);
        return;
    }
    char handle[TOKEN_MAX_BYTES];
    change->token.handle.pop_ms = now.pop_ms;
    Pb__ChangeInvisibleDurationResponse response = PB__CHANGE_INVISIBLE_DURATION_RESPONSE__INIT;
    response.status = pb_status_ok();
    PB_SET(response, receipt_handle, pb_bytes(format_delivery_token(&change->token, handle)));
    grpc_reply(change->job->call, &response.base);
}

void grpc_handle_change_invisibility(struct grpc_job *job)
{
    const Pb__ChangeInvisibleDurationRequest *request = job->call->request;
    struct handle_job *change =
        need_handle(job, request->topic, request->group, request->receipt_handle);
    if (!change)
        return;
    /* The message never reached the client, so it must not use up a delivery. */
    if (job->call->is_made_by_slave) {
        broker_take_back(job->adapter->uses.broker, &change->token.handle);
        grpc_reply_ok(job->call);
        return;
    }
    broker_change_invisibility(job->adapter->uses.broker, &job->caller, &change->token.handle,
                               ms_of_pb(request->invisible_duration), answer_change, change);
}

void grpc_handle_dead_letter(struct grpc_job *job)
{
    const Pb__ForwardMessageToDeadLetterQueueRequest *request = job->call->request;
    struct handle_job *burial =
        need_handle(job, request->topic, request->group, request->receipt_handle);
    if (burial)
        broker_bury(job->adapter->uses.broker, &job->caller, &burial->token.handle,
                    burial->token.log_offset, job_answer_status, job);
}
