#include "node/remoting/adapter.h"

#include "node/remoting/forwarding.h"
#include "node/remoting/handlers.h"

static const struct request_type requests[] = {
    {REQ_SEND_MESSAGE, "send", NEEDS_PUB, REQUEST_WRITES, handle_send},
    {REQ_SEND_MESSAGE_V2, "send", NEEDS_PUB, REQUEST_WRITES, handle_send},
    {REQ_SEND_BATCH_MESSAGE, "send batch", NEEDS_PUB, REQUEST_WRITES, handle_send},
    {REQ_SEND_REPLY_MESSAGE, "reply", NEEDS_PUB, 0, handle_reply},
    {REQ_SEND_REPLY_MESSAGE_V2, "reply", NEEDS_PUB, 0, handle_reply},
    {REQ_END_TRANSACTION, "end transaction", NEEDS_PUB, REQUEST_WRITES, handle_end_transaction},
    {REQ_RESUME_CHECK_HALF_MESSAGE, "check transaction again", NEEDS_ADMIN, REQUEST_WRITES,
     handle_resume_transaction},
    {REQ_RECALL_MESSAGE, "recall", NEEDS_PUB, REQUEST_WRITES, handle_recall},

    {REQ_PULL_MESSAGE, "pull", NEEDS_SUB, 0, handle_pull},
    {REQ_LITE_PULL_MESSAGE, "lite pull", NEEDS_SUB, 0, handle_pull},
    {REQ_UPDATE_CONSUMER_OFFSET, "commit offset", NEEDS_SUB, REQUEST_MASTER_ONLY,
     handle_commit_offset},
    {REQ_QUERY_CONSUMER_OFFSET, "query offset", NEEDS_SUB, REQUEST_MASTER_FIRST,
     handle_query_offset},
    {REQ_CONSUMER_SEND_MSG_BACK, "send back", NEEDS_SUB, REQUEST_WRITES, handle_send_back},
    {REQ_LOCK_BATCH_MQ, "lock queues", NEEDS_SUB, REQUEST_MASTER_ONLY, handle_locks},
    {REQ_UNLOCK_BATCH_MQ, "unlock queues", NEEDS_SUB, REQUEST_MASTER_ONLY, handle_locks},

    {REQ_POP_MESSAGE, "pop", NEEDS_SUB, REQUEST_MASTER_ONLY, handle_pop},
    {REQ_PEEK_MESSAGE, "peek", NEEDS_SUB, REQUEST_MASTER_ONLY, handle_peek},
    {REQ_NOTIFICATION, "notification", NEEDS_SUB, REQUEST_MASTER_ONLY, handle_notification},
    {REQ_POLLING_INFO, "polling info", NEEDS_SUB, REQUEST_MASTER_ONLY, handle_polling_info},
    {REQ_ACK_MESSAGE, "ack", NEEDS_SUB, REQUEST_MASTER_ONLY, handle_ack},
    {REQ_BATCH_ACK_MESSAGE, "batch ack", NEEDS_SUB, REQUEST_MASTER_ONLY, handle_batch_ack},
    {REQ_CHANGE_MESSAGE_INVISIBLETIME, "change invisible time", NEEDS_SUB, REQUEST_MASTER_ONLY,
     handle_change_invisibility},

    {REQ_HEART_BEAT, "heartbeat", NEEDS_ACCOUNT, 0, handle_heartbeat},
    {REQ_UNREGISTER_CLIENT, "unregister client", NEEDS_ACCOUNT, 0, handle_unregister},
    {REQ_GET_CONSUMER_LIST_BY_GROUP, "consumer list", NEEDS_SUB, 0, handle_consumer_list},
    {REQ_CHECK_CLIENT_CONFIG, "check subscription", NEEDS_ACCOUNT, 0, handle_check_subscription},
    {REQ_QUERY_ASSIGNMENT, "query assignment", NEEDS_SUB, 0, handle_query_assignment},
    {0},
};

static void peer_closed(void *arg, struct peer *peer)
{
    const struct remoting *remoting = arg;
    struct client_session *session = *peer_attachment(peer);
    broker_drop_connection(remoting->broker, peer);
    if (session)
        broker_session_closed(remoting->broker, session);
}

void remoting_serve(struct remoting *remoting, struct server *server)
{
    server_add_handlers(server, requests, remoting);
    server_watch_closes(server, peer_closed, remoting);
}

void remoting_release(struct remoting *remoting)
{
    send_free(&remoting->send);
    free_spare_receipts(remoting);
}
