/* A remoting connection as a session of the broker, and a request's sender as a caller. */
#include "common/clock.h"
#include "common/memory.h"
#include "common/remoting/origin.h"
#include "common/remoting/signature.h"
#include "node/remoting/adapter.h"
#include "store/properties.h"

#define PUSH_TIMEOUT_MS 10000

/* The peer's attachment, so every request of that peer pins it. */
struct peer_session {
    struct client_session session;
    struct peer *peer;
    const struct remoting *remoting;
};

static const struct peer_session *own(const struct client_session *session)
{
    return (const struct peer_session *)session;
}

static bool is_open(const struct client_session *session)
{
    return peer_is_open(own(session)->peer);
}

static void push_rebalance(struct client_session *session, struct bytes group)
{
    struct fields fields = {0};
    fields_add(&fields, "consumerGroup", group);
    peer_notify(own(session)->peer, REQ_NOTIFY_CONSUMER_IDS_CHANGED, &fields, NO_BYTES);
}

static void push_transaction_check(struct client_session *session, struct half_id half,
                                   const struct record *message)
{
    struct bytes key = properties_get(message->properties, BYTES("UNIQ_KEY"));
    char id[MESSAGE_ID_MAX_BYTES];
    size_t id_size = record_message_id(&message->store_host, half.offset, id);

    struct fields fields = {0};
    fields_add(&fields, "topic", message->topic);
    fields_add_int(&fields, "tranStateTableOffset", (int64_t)half.queue_offset);
    fields_add_int(&fields, "commitLogOffset", (int64_t)half.offset);
    fields_add(&fields, "msgId", key);
    fields_add(&fields, "transactionId", key);
    fields_add(&fields, "offsetMsgId", (struct bytes){(uint8_t *)id, id_size});
    struct buffer body = {0};
    record_add_encoded(&body, message);
    peer_notify(own(session)->peer, REQ_CHECK_TRANSACTION_STATE, &fields, buffer_bytes(&body));
    buffer_free(&body);
}

struct reply_push {
    done_callback done;
    void *arg;
};

static void reply_pushed(void *arg, const struct frame *response, const struct error *err)
{
    struct reply_push *push = arg;
    struct refusal refusal;
    bool taken =
        (response && response->code == RES_SUCCESS) ||
        refuse(&refusal, REASON_CLIENT_UNREACHABLE, "the requester did not take the reply: %.*s",
               BYTES_ARG(response ? response->remark : bytes_of(err->text)));
    push->done(push->arg, taken ? NULL : &refusal);
    free(push);
}

static void push_reply(struct client_session *session, const struct send *reply, done_callback done,
                       void *arg)
{
    const struct record *record = &reply->records[0];
    char born_host[ADDRESS_MAX_BYTES];
    char store_host[ADDRESS_MAX_BYTES];
    host_format(&record->born_host, born_host);
    host_format(&own(session)->remoting->store_host, store_host);
    struct buffer properties = {0};
    buffer_add(&properties, record->properties);
    properties_add_int(&properties, BYTES("PUSH_REPLY_TIME"), wall_ms());

    struct fields fields = {0};
    fields_add(&fields, "producerGroup", reply->producer_group);
    fields_add(&fields, "topic", reply->topic);
    fields_add(&fields, "defaultTopic", reply->template_topic);
    fields_add_int(&fields, "defaultTopicQueueNums", reply->template_queues);
    fields_add_int(&fields, "queueId", reply->queue_id);
    fields_add_int(&fields, "sysFlag", record->sys_flag);
    fields_add_int(&fields, "bornTimestamp", record->born_ms);
    fields_add_int(&fields, "flag", record->flag);
    fields_add(&fields, "properties", buffer_bytes(&properties));
    fields_add_int(&fields, "reconsumeTimes", record->reconsume_times);
    fields_add(&fields, "unitMode", BYTES("false"));
    fields_add(&fields, "bornHost", bytes_of(born_host));
    fields_add(&fields, "storeHost", bytes_of(store_host));
    fields_add_int(&fields, "storeTimestamp", wall_ms());
    struct reply_push *push = NEW(struct reply_push);
    *push = (struct reply_push){done, arg};
    peer_call(own(session)->peer, REQ_PUSH_REPLY_MESSAGE_TO_CLIENT, &fields, record->body,
              PUSH_TIMEOUT_MS, reply_pushed, push);
    buffer_free(&properties);
}

static const struct session_type remoting_session = {is_open, push_rebalance,
                                                     push_transaction_check, push_reply};

struct peer *session_peer(const struct client_session *session)
{
    return session->type == &remoting_session ? own(session)->peer : NULL;
}

static struct client_session *session_of(const struct remoting *remoting, struct peer *peer)
{
    void **attachment = peer_attachment(peer);
    if (!*attachment) {
        struct peer_session *session = NEW(struct peer_session);
        bool is_vip = peer_local_host(peer)->port == remoting->settings->port - 2;
        *session =
            (struct peer_session){{&remoting_session, *peer_host(peer), is_vip}, peer, remoting};
        *attachment = session;
    }
    return *attachment;
}

struct caller caller_of(const struct remoting *remoting, const struct request *request)
{
    struct client_session *session = session_of(remoting, request->to.peer);
    bool is_forwarded = request_was_forwarded(request);
    struct bytes id = request_forward_id(request);
    return (struct caller){.session = session,
                           .origin = is_forwarded ? request_origin(request) : session->host,
                           .account = request->is_authenticated
                                          ? frame_field(&request->frame, ACCESS_KEY_FIELD)
                                          : NO_BYTES,
                           .request_name = request->type->name,
                           .audit = request->to.audit,
                           .is_forwarded = is_forwarded,
                           .forward_id = id.data ? parse_forward_id(id) : (struct forward_id){0}};
}
