#include "nameserver/grpc/routes.h"

#include <stdlib.h>

#include "common/clock.h"
#include "common/message_type.h"
#include "nameserver/grpc/endpoints.h"

#define ROUTED_WRITE 2
#define ROUTED_READ 4
/* Nodes choose the queue themselves, so a client loses nothing by seeing only so many. */
#define LISTED_QUEUES_MAX 1024

enum queue_permission {
    QUEUE_NONE = 1,
    QUEUE_READ = 2,
    QUEUE_WRITE = 3,
    QUEUE_BOTH = 4,
};

/* One replica group's part of a topic. */
struct routed_share {
    Pb__MessageQueue queue; /* Without its id and permission. */
    int64_t readable;
    int64_t writable;
    const struct registered_group *group;
};

static void add_message_types(struct grpc_call *call, Pb__MessageQueue *queue,
                              enum message_type topic_type)
{
    queue->accept_message_types = grpc_allocate(call, MESSAGE_PRIORITY * sizeof(int32_t));
    for (enum message_type type = MESSAGE_NORMAL; type <= MESSAGE_PRIORITY; type++)
        if (topic_type_accepts(topic_type, type))
            queue->accept_message_types[queue->n_accept_message_types++] = (int32_t)type;
}

static int compare_shares(const void *left, const void *right)
{
    const Pb__Broker *a = ((const struct routed_share *)left)->queue.broker;
    const Pb__Broker *b = ((const struct routed_share *)right)->queue.broker;
    int order = memcmp(a->name.data, b->name.data, MIN_OF(a->name.len, b->name.len));
    return order ? order : (int)a->name.len - (int)b->name.len;
}

/* In order of name, since producers hash a message group to a place in the list. Returns 0 if it
 * has refused the call. */
static size_t find_shares(const struct registry *registry, struct grpc_call *call,
                          const Pb__Resource *asked, struct routed_share **out)
{
    /* Without the fields that we do not know, which each queue would repeat. */
    Pb__Resource *name = grpc_allocate(call, sizeof *name);
    *name = pb_resource(resource_name(asked));
    if (asked && asked->resource_namespace.len <= NAME_MAX_BYTES)
        PB_SET(*name, resource_namespace, asked->resource_namespace);
    struct routed_share *shares = *out =
        grpc_allocate(call, registry->groups.count * sizeof *shares);
    size_t count = 0;
    bool is_routed = false;
    TABLE_FOREACH (entry, &registry->groups) {
        const struct registered_group *group = entry.value;
        const struct registered_topic *topic = table_get(&group->topics, resource_name(name));
        Pb__Broker *broker = topic ? grpc_broker_of(call, registry, group) : NULL;
        is_routed |= topic != NULL;
        if (!broker)
            continue;
        struct routed_share *share = &shares[count++];
        *share = (struct routed_share){
            PB__MESSAGE_QUEUE__INIT, topic->perm & ROUTED_READ ? topic->registered.read_count : 0,
            topic->perm & ROUTED_WRITE ? topic->registered.write_count : 0, group};
        share->queue.topic = name;
        share->queue.broker = broker;
        add_message_types(call, &share->queue, (enum message_type)topic->registered.message_type);
    }
    qsort(shares, count, sizeof *shares, compare_shares);
    if (count > 0)
        return count;
    if (is_routed)
        grpc_refuse(call, CODE_HA_NOT_AVAILABLE, "no node with the topic %.*s serves gRPC",
                    BYTES_ARG(resource_name(name)));
    else if (registry_is_filling(registry, steady_ms()))
        grpc_refuse(call, CODE_HA_NOT_AVAILABLE,
                    "this nameserver has just started and still awaits registrations");
    else
        grpc_refuse(call, CODE_TOPIC_NOT_FOUND, "no broker has the topic %.*s",
                    BYTES_ARG(resource_name(name)));
    return 0;
}

static Pb__MessageQueue *queue_of(struct grpc_call *call, const struct routed_share *share,
                                  int32_t id)
{
    static const enum queue_permission permissions[2][2] = {{QUEUE_NONE, QUEUE_WRITE},
                                                            {QUEUE_READ, QUEUE_BOTH}};
    Pb__MessageQueue *queue = grpc_allocate(call, sizeof *queue);
    *queue = share->queue;
    PB_SET(*queue, id, id);
    PB_SET(*queue, permission,
           (int32_t)permissions[MAX_OF(id, 0) < share->readable][MAX_OF(id, 0) < share->writable]);
    return queue;
}

static int32_t listed_count(const struct routed_share *share)
{
    return (int32_t)MAX_OF(1, MIN_OF(MAX_OF(share->readable, share->writable), LISTED_QUEUES_MAX));
}

void grpc_answer_route(const struct registry *registry, struct grpc_call *call)
{
    const Pb__QueryRouteRequest *request = call->request;
    struct routed_share *shares = NULL;
    size_t count = find_shares(registry, call, request->topic, &shares);
    if (count == 0)
        return;
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += (size_t)listed_count(&shares[i]);
    Pb__QueryRouteResponse response = PB__QUERY_ROUTE_RESPONSE__INIT;
    response.status = pb_status_ok();
    response.message_queues = grpc_allocate(call, total * sizeof(Pb__MessageQueue *));
    for (size_t i = 0; i < count; i++)
        for (int32_t id = 0; id < listed_count(&shares[i]); id++)
            response.message_queues[response.n_message_queues++] = queue_of(call, &shares[i], id);
    grpc_reply(call, &response.base);
}

static Pb__Assignment *assignment_of(struct grpc_call *call, const struct routed_share *share,
                                     int32_t id, Pb__Broker *broker)
{
    Pb__Assignment *assignment = grpc_allocate(call, sizeof *assignment);
    pb__assignment__init(assignment);
    assignment->message_queue = queue_of(call, share, id);
    assignment->message_queue->broker = broker;
    return assignment;
}

static void add_assignments(struct grpc_call *call, Pb__QueryAssignmentResponse *response,
                            const struct routed_share *share)
{
    Pb__Broker *whole = share->queue.broker;
    if (!grpc_spreads_polls(call, share->group, whole)) {
        response->assignments[response->n_assignments++] =
            assignment_of(call, share, QUEUE_ID_ALL, whole);
        return;
    }
    for (size_t part = 0; part < SPREAD_ASSIGNMENTS; part++)
        response->assignments[response->n_assignments++] =
            assignment_of(call, share, QUEUE_ID_FIRST_SPREAD - (int32_t)part,
                          grpc_broker_without(call, whole, part));
}

/* Every consumer pops all queues of every replica group. The nodes keep a FIFO group's order. */
void grpc_answer_assignment(const struct registry *registry, struct grpc_call *call)
{
    const Pb__QueryAssignmentRequest *request = call->request;
    struct routed_share *shares = NULL;
    size_t count = find_shares(registry, call, request->topic, &shares);
    if (count == 0)
        return;
    Pb__QueryAssignmentResponse response = PB__QUERY_ASSIGNMENT_RESPONSE__INIT;
    response.status = pb_status_ok();
    response.assignments =
        grpc_allocate(call, count * SPREAD_ASSIGNMENTS * sizeof(Pb__Assignment *));
    for (size_t i = 0; i < count; i++)
        if (shares[i].readable > 0)
            add_assignments(call, &response, &shares[i]);
    grpc_reply(call, &response.base);
}
