#include "node/grpc/spread_polls.h"

#include "common/grpc/relay.h"
#include "common/memory.h"

/* The SDKs that get such assignments share no connection between clients. */
struct spread_poller {
    struct host origin;
    size_t account_size;
    size_t key_size;
    uint8_t key[]; /* As job_client_key makes it. */
};

static struct bytes table_key(struct grpc_peer *const *peer)
{
    return (struct bytes){(const uint8_t *)peer, sizeof(void *)};
}

void spread_polls_note(const struct grpc_job *job)
{
    const struct grpc_call *call = job->call;
    const Pb__ReceiveMessageRequest *request = call->request;
    struct table *pollers = &job->adapter->spread_pollers;
    if (!call->peer || grpc_is_cancelled(call) || !request->auto_renew || !request->message_queue ||
        request->message_queue->id > QUEUE_ID_FIRST_SPREAD ||
        table_get(pollers, table_key(&call->peer)))
        return;
    struct bytes key = job_client_key(job);
    struct spread_poller *poller = allocate(sizeof *poller + key.size);
    *poller = (struct spread_poller){call->origin, call->account.size, key.size};
    memcpy(poller->key, key.data, key.size);
    table_put(pollers, table_key(&call->peer), poller);
    grpc_peer_keep_pinging(call->peer);
}

void spread_polls_ping_answered(struct grpc_adapter *adapter, struct grpc_peer *peer)
{
    const struct spread_poller *poller = table_get(&adapter->spread_pollers, table_key(&peer));
    struct bytes key = {poller->key, poller->key_size};
    if (!adapter->master) {
        broker_hear_lease_connection(adapter->uses.broker, key, &poller->origin);
        return;
    }
    struct grpc_call heartbeat = {.method = grpc_method_named(BYTES("Heartbeat")),
                                  .client_id = bytes_after(key, poller->account_size + 1),
                                  .account = {key.data, poller->account_size},
                                  .origin = poller->origin,
                                  .is_made_by_slave = true};
    grpc_relay_one_way(adapter->master, &heartbeat);
}

void spread_polls_drop_peer(struct grpc_adapter *adapter, struct grpc_peer *peer)
{
    free(table_remove(&adapter->spread_pollers, table_key(&peer)));
}
