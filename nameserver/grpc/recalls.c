#include "nameserver/grpc/recalls.h"

#include "common/clock.h"
#include "common/grpc/relay.h"
#include "common/memory.h"
#include "common/recall_handle.h"
#include "nameserver/grpc/endpoints.h"

/* Within the 3 s that clients give a call. */
#define HOLD_MS 2500
#define RETRY_MS 50

struct relayed_recall {
    struct recall_relay *relay;
    struct grpc_call *call;
    struct bytes group;
    int64_t deadline_ms;
    STAILQ_ENTRY(relayed_recall) link;
};

STAILQ_HEAD(relayed_recalls, relayed_recall);

struct recall_relay {
    struct loop *loop;
    const struct registry *registry;
    struct table clients; /* By replica group. */
    struct relayed_recalls held;
    struct timer *retry_timer;
    bool is_closing;
};

static void answered(void *arg, const struct frame *response, const struct error *err)
{
    struct relayed_recall *recall = arg;
    struct recall_relay *relay = recall->relay;
    if (!grpc_relay_is_unserved(response) || relay->is_closing ||
        steady_ms() >= recall->deadline_ms) {
        grpc_relay_finish(recall->call, response, err);
        return;
    }
    if (STAILQ_EMPTY(&relay->held))
        timer_once(relay->retry_timer, RETRY_MS);
    STAILQ_INSERT_TAIL(&relay->held, recall, link);
}

static struct client *client_for(struct recall_relay *relay, struct bytes group,
                                 const char *address)
{
    struct client *old = table_get(&relay->clients, group);
    if (old && strcmp(client_address(old), address) == 0)
        return old;
    struct client *client = client_new(relay->loop, address);
    table_put(&relay->clients, group, client);
    if (old)
        client_free(old);
    return client;
}

static void pass_on(struct relayed_recall *recall)
{
    struct recall_relay *relay = recall->relay;
    const struct registered_group *group = registry_group(relay->registry, recall->group);
    const struct registered_broker *node =
        group && !relay->is_closing ? grpc_first_choice(relay->registry, group) : NULL;
    if (node)
        grpc_relay(client_for(relay, recall->group, node->address), recall->call, false,
                   (struct forward_id){0}, answered, recall);
    else
        grpc_refuse(recall->call, CODE_HA_NOT_AVAILABLE,
                    "no node of %.*s, which the recall handle names, serves gRPC",
                    BYTES_ARG(recall->group));
}

static void retry_held(void *arg)
{
    struct recall_relay *relay = arg;
    struct relayed_recall *next = STAILQ_FIRST(&relay->held);
    STAILQ_INIT(&relay->held);
    for (struct relayed_recall *recall; (recall = next);) {
        next = STAILQ_NEXT(recall, link);
        pass_on(recall);
    }
}

void recall_relay_take(struct recall_relay *relay, struct grpc_call *call)
{
    const Pb__RecallMessageRequest *request = call->request;
    struct buffer text = {0};
    struct recall_handle handle;
    if (recall_handle_read(bytes_of_pb(request->recall_handle), &text, &handle)) {
        struct relayed_recall *recall = grpc_allocate(call, sizeof *recall);
        *recall = (struct relayed_recall){relay, call, grpc_copy(call, handle.broker_name),
                                          steady_ms() + HOLD_MS};
        pass_on(recall);
    } else {
        grpc_refuse(call, CODE_BAD_REQUEST, "the recall handle is invalid");
    }
    buffer_free(&text);
}

struct recall_relay *recall_relay_new(struct loop *loop, const struct registry *registry)
{
    struct recall_relay *relay = NEW(struct recall_relay);
    *relay = (struct recall_relay){loop, registry};
    STAILQ_INIT(&relay->held);
    relay->retry_timer = timer_new(loop, retry_held, relay);
    return relay;
}

static void free_client(void *client)
{
    client_free(client);
}

void recall_relay_free(struct recall_relay *relay)
{
    relay->is_closing = true;
    table_clear(&relay->clients, free_client);
    retry_held(relay);
    timer_free(relay->retry_timer);
    free(relay);
}
