#include "nameserver/grpc/forwarding.h"

#include "common/clock.h"
#include "common/grpc/relay.h"
#include "common/memory.h"
#include "common/recall_handle.h"
#include "nameserver/grpc/endpoints.h"

/* Within the 3 s that clients give a call. */
#define HOLD_MS 2500
#define RETRY_MS 50

struct forwarded_call {
    struct forwarder *forwarder;
    struct grpc_call *call;
    struct bytes group;
    int64_t deadline_ms;
    STAILQ_ENTRY(forwarded_call) link;
};

STAILQ_HEAD(forwarded_calls, forwarded_call);

struct forwarder {
    struct loop *loop;
    const struct registry *registry;
    struct table clients; /* By replica group. */
    struct forwarded_calls held;
    struct timer *retry_timer;
    bool is_closing;
};

static void answered(void *arg, const struct frame *response, const struct error *err)
{
    struct forwarded_call *forwarded = arg;
    struct forwarder *forwarder = forwarded->forwarder;
    if (!grpc_relay_is_unserved(response) || forwarder->is_closing ||
        steady_ms() >= forwarded->deadline_ms) {
        grpc_relay_finish(forwarded->call, response, err);
        return;
    }
    if (STAILQ_EMPTY(&forwarder->held))
        timer_once(forwarder->retry_timer, RETRY_MS);
    STAILQ_INSERT_TAIL(&forwarder->held, forwarded, link);
}

static struct client *client_for(struct forwarder *forwarder, struct bytes group,
                                 const char *address)
{
    struct client *old = table_get(&forwarder->clients, group);
    if (old && strcmp(client_address(old), address) == 0)
        return old;
    struct client *client = client_new(forwarder->loop, address);
    table_put(&forwarder->clients, group, client);
    if (old)
        client_free(old);
    return client;
}

struct client *forwarder_client(struct forwarder *forwarder, struct bytes group)
{
    const struct registered_group *found = registry_group(forwarder->registry, group);
    const struct registered_broker *node =
        found && !forwarder->is_closing ? grpc_first_choice(forwarder->registry, found) : NULL;
    return node ? client_for(forwarder, group, node->address) : NULL;
}

static void pass_on(struct forwarded_call *forwarded)
{
    struct client *client = forwarder_client(forwarded->forwarder, forwarded->group);
    if (client)
        grpc_relay(client, forwarded->call, false, (struct forward_id){0}, answered, forwarded);
    else
        grpc_refuse(forwarded->call, CODE_HA_NOT_AVAILABLE,
                    "no node of %.*s, which has the message, serves gRPC",
                    BYTES_ARG(forwarded->group));
}

static void retry_held(void *arg)
{
    struct forwarder *forwarder = arg;
    struct forwarded_call *next = STAILQ_FIRST(&forwarder->held);
    STAILQ_INIT(&forwarder->held);
    for (struct forwarded_call *forwarded; (forwarded = next);) {
        next = STAILQ_NEXT(forwarded, link);
        pass_on(forwarded);
    }
}

static void forward_to(struct forwarder *forwarder, struct grpc_call *call, struct bytes group)
{
    struct forwarded_call *forwarded = grpc_allocate(call, sizeof *forwarded);
    *forwarded =
        (struct forwarded_call){forwarder, call, grpc_copy(call, group), steady_ms() + HOLD_MS};
    pass_on(forwarded);
}

void forwarder_take_recall(struct forwarder *forwarder, struct grpc_call *call)
{
    const Pb__RecallMessageRequest *request = call->request;
    struct buffer text = {0};
    struct recall_handle handle;
    if (recall_handle_read(bytes_of_pb(request->recall_handle), &text, &handle))
        forward_to(forwarder, call, handle.broker_name);
    else
        grpc_refuse(call, CODE_BAD_REQUEST, "the recall handle is invalid");
    buffer_free(&text);
}

/* A transaction id ends with "@" and its replica group. */
void forwarder_take_decision(struct forwarder *forwarder, struct grpc_call *call)
{
    const Pb__EndTransactionRequest *request = call->request;
    struct bytes group = bytes_of_pb(request->transaction_id);
    struct bytes place;
    if (bytes_split(&group, '@', &place) && group.size > 0)
        forward_to(forwarder, call, group);
    else
        grpc_refuse(call, CODE_INVALID_TRANSACTION_ID, "no send gave that transaction id");
}

struct forwarder *forwarder_new(struct loop *loop, const struct registry *registry)
{
    struct forwarder *forwarder = NEW(struct forwarder);
    *forwarder = (struct forwarder){loop, registry};
    STAILQ_INIT(&forwarder->held);
    forwarder->retry_timer = timer_new(loop, retry_held, forwarder);
    return forwarder;
}

static void free_client(void *client)
{
    client_free(client);
}

void forwarder_free(struct forwarder *forwarder)
{
    forwarder->is_closing = true;
    table_clear(&forwarder->clients, free_client);
    retry_held(forwarder);
    timer_free(forwarder->retry_timer);
    free(forwarder);
}
