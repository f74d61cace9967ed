#include "node/broker/send/reply.h"

#include "common/clock.h"
#include "node/broker/send/send.h"
#include "store/properties.h"

#define PUSH_TIMEOUT_MS 10000

static void pushed(void *arg, const struct frame *response, const struct error *err)
{
    if (!response || response->code != RES_SUCCESS) {
        reply_error(arg, RES_SYSTEM_ERROR, "the requester did not take the reply: %.*s",
                    BYTES_ARG(response ? response->remark : bytes_of(err->text)));
        return;
    }
    /* Clients demand these of any send. */
    struct fields fields = {0};
    fields_add(&fields, "msgId", BYTES("0"));
    fields_add_int(&fields, "queueId", 0);
    fields_add_int(&fields, "queueOffset", 0);
    reply(arg, RES_SUCCESS, &fields, NO_BYTES);
}

static void push(const struct replies *replies, struct send *send, struct peer *requester)
{
    const struct record *record = &send->records[0];
    char born_host[ADDRESS_MAX_BYTES];
    char store_host[ADDRESS_MAX_BYTES];
    host_format(&record->born_host, born_host);
    host_format(&replies->config->store_host, store_host);
    properties_add_int(&send->properties, BYTES("PUSH_REPLY_TIME"), wall_ms());

    struct fields fields = {0};
    fields_add(&fields, "producerGroup", send->producer_group);
    fields_add(&fields, "topic", send->topic);
    fields_add(&fields, "defaultTopic", send->template_topic);
    fields_add_int(&fields, "defaultTopicQueueNums", send->template_queues);
    fields_add_int(&fields, "queueId", send->queue_id);
    fields_add_int(&fields, "sysFlag", record->sys_flag);
    fields_add_int(&fields, "bornTimestamp", record->born_ms);
    fields_add_int(&fields, "flag", record->flag);
    fields_add(&fields, "properties", buffer_bytes(&send->properties));
    fields_add_int(&fields, "reconsumeTimes", record->reconsume_times);
    fields_add(&fields, "unitMode", BYTES("false"));
    fields_add(&fields, "bornHost", bytes_of(born_host));
    fields_add(&fields, "storeHost", bytes_of(store_host));
    fields_add_int(&fields, "storeTimestamp", wall_ms());
    peer_call(requester, REQ_PUSH_REPLY_MESSAGE_TO_CLIENT, &fields, record->body, PUSH_TIMEOUT_MS,
              pushed, request_keep(send->request));
}

static const struct group_member *find_requester(const struct replies *replies,
                                                 const struct send *send, struct refusal *refusal)
{
    struct bytes id = properties_get(send->records[0].properties, BYTES("REPLY_TO_CLIENT"));
    const struct group_member *requester = client_registry_find_client(replies->producers, id);
    if (send->batch)
        refuse(refusal, RES_MESSAGE_ILLEGAL, "a reply cannot be a batch");
    else if (!requester)
        refuse(refusal, RES_SYSTEM_ERROR,
               "the requester \"%.*s\" that REPLY_TO_CLIENT names is not connected", BYTES_ARG(id));
    return send->batch ? NULL : requester;
}

static void handle_reply(void *module, struct request *request)
{
    const struct replies *replies = module;
    struct send_limits limits = {&replies->config->node,
                                 (size_t)replies->config->store.max_message_bytes};
    struct send send = {0};
    struct refusal refusal;
    const struct group_member *requester = send_read(&send, request, limits, &refusal)
                                               ? find_requester(replies, &send, &refusal)
                                               : NULL;
    if (requester)
        push(replies, &send, requester->peer);
    else
        reply_refusal(request, &refusal);
    send_free(&send);
}

const struct request_type reply_requests[] = {
    {REQ_SEND_REPLY_MESSAGE, "reply", NEEDS_PUB, 0, handle_reply},
    {REQ_SEND_REPLY_MESSAGE_V2, "reply", NEEDS_PUB, 0, handle_reply},
    {0},
};
