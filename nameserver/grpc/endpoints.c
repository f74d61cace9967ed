#include "nameserver/grpc/endpoints.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "nameserver/routes/audience.h"

enum address_scheme {
    SCHEME_IPV4 = 1,
    SCHEME_IPV6 = 2,
    SCHEME_NAME = 3,
};

struct named_host {
    char host[ADDRESS_MAX_BYTES];
    uint16_t remoting_port;
    int32_t grpc_port; /* Of a node only. */
    enum address_scheme scheme;
};

static bool read_endpoint(const char *address, struct named_host *out)
{
    struct error unusable;
    uint8_t ip[16];
    if (!address_split(address, out->host, &out->remoting_port, &unusable))
        return false;
    if (inet_pton(AF_INET, out->host, ip) == 1)
        out->scheme = SCHEME_IPV4;
    else
        out->scheme = inet_pton(AF_INET6, out->host, ip) == 1 ? SCHEME_IPV6 : SCHEME_NAME;
    return true;
}

static bool read_node(const struct registered_broker *broker, bool is_inside,
                      struct named_host *out)
{
    if (!broker || !broker->grpc_port || !read_endpoint(broker->address, out))
        return false;
    int32_t distance = broker->grpc_port - out->remoting_port;
    if (!is_inside && !read_endpoint(broker->outside_address, out))
        return false;
    out->grpc_port = !is_inside && broker->outside_grpc_port ? broker->outside_grpc_port
                                                             : out->remoting_port + distance;
    return true;
}

static void add_address(struct grpc_call *call, Pb__Endpoints *endpoints, const char *host,
                        int32_t port)
{
    Pb__Address *address = grpc_allocate(call, sizeof *address);
    pb__address__init(address);
    PB_SET(*address, host, pb_bytes(grpc_copy(call, bytes_of(host))));
    PB_SET(*address, port, port);
    endpoints->addresses[endpoints->n_addresses++] = address;
}

static int compare_addresses(const void *left, const void *right)
{
    const Pb__Address *a = *(Pb__Address *const *)left;
    const Pb__Address *b = *(Pb__Address *const *)right;
    if (a->host.len != b->host.len)
        return a->host.len < b->host.len ? -1 : 1;
    int order = memcmp(a->host.data, b->host.data, a->host.len);
    return order ? order : a->port - b->port;
}

/* Node.js's SDK joins the addresses with commas, which is a target for its gRPC library only behind
 * a scheme. That is a quirk, so it is relied on only in the versions that are known to have it. */
static bool needs_scheme_in_host(const struct grpc_call *call)
{
    return bytes_equal(call->language, BYTES("HTTP")) &&
           bytes_start_with(call->version, BYTES("1.0."));
}

/* Rust's SDK spreads its calls over all addresses, dead ones too, and C#'s uses only the first.
 * Python's and Node.js's check every node's certificate against one name for the whole list. */
static bool moves_between_addresses(const struct grpc_call *call, enum address_scheme scheme)
{
    static const char *const languages[] = {"JAVA", "GO", "CPP"};
    for (size_t i = 0; i < COUNT_OF(languages); i++)
        if (bytes_start_with(call->language, bytes_of(languages[i])))
            return scheme != SCHEME_NAME;
    if (call->uses_tls)
        return false;
    if (bytes_equal(call->language, BYTES("PYTHON")))
        return scheme != SCHEME_NAME;
    return needs_scheme_in_host(call) && scheme == SCHEME_IPV4;
}

static void add_replicas(struct grpc_call *call, Pb__Endpoints *endpoints,
                         const struct registered_group *group, bool is_inside)
{
    const struct registered_broker *broker;
    struct named_host endpoint;
    LIST_FOREACH (broker, &group->brokers, link)
        if (endpoints->n_addresses < MAX_GROUP_BROKERS && read_node(broker, is_inside, &endpoint) &&
            (int32_t)endpoint.scheme == endpoints->scheme)
            add_address(call, endpoints, endpoint.host, endpoint.grpc_port);
    qsort(endpoints->addresses, endpoints->n_addresses, sizeof(Pb__Address *), compare_addresses);
    if (endpoints->n_addresses < 2 || !needs_scheme_in_host(call))
        return;
    char host[ADDRESS_MAX_BYTES + sizeof "ipv4:"];
    ProtobufCBinaryData *first = &endpoints->addresses[0]->host;
    snprintf(host, sizeof host, "ipv4:%.*s", BYTES_ARG(bytes_of_pb(*first)));
    *first = pb_bytes(grpc_copy(call, bytes_of(host)));
}

const struct registered_broker *grpc_first_choice(const struct registry *registry,
                                                  const struct registered_group *group)
{
    const char *master = registry_leadership(registry, bytes_of(group->name), steady_ms()).address;
    const struct registered_broker *broker = master ? group_broker(group, bytes_of(master)) : NULL;
    if (broker && broker->grpc_port)
        return broker;
    LIST_FOREACH (broker, &group->brokers, link)
        if (broker->grpc_port)
            break;
    return broker;
}

static Pb__Endpoints *endpoints_of(struct grpc_call *call, const struct registered_group *group,
                                   const struct registered_broker *first, bool is_inside)
{
    struct named_host own, balancer;
    if (!read_node(first, is_inside, &own))
        return NULL;
    Pb__Endpoints *endpoints = grpc_allocate(call, sizeof *endpoints);
    pb__endpoints__init(endpoints);
    endpoints->addresses = grpc_allocate(call, MAX_GROUP_BROKERS * sizeof(Pb__Address *));
    PB_SET(*endpoints, scheme, (int32_t)own.scheme);
    if (!is_inside && *group->group_address && read_endpoint(group->group_address, &balancer)) {
        endpoints->scheme = (int32_t)balancer.scheme;
        add_address(call, endpoints, balancer.host,
                    own.grpc_port + balancer.remoting_port - own.remoting_port);
    } else if (moves_between_addresses(call, own.scheme)) {
        add_replicas(call, endpoints, group, is_inside);
    } else {
        add_address(call, endpoints, own.host, own.grpc_port);
    }
    return endpoints;
}

Pb__Broker *grpc_broker_of(struct grpc_call *call, const struct registry *registry,
                           const struct registered_group *group)
{
    Pb__Broker *broker = grpc_allocate(call, sizeof *broker);
    pb__broker__init(broker);
    PB_SET(*broker, name, pb_bytes(bytes_of(group->name)));
    broker->endpoints = endpoints_of(call, group, grpc_first_choice(registry, group),
                                     client_is_inside(registry, &call->origin));
    return broker->endpoints ? broker : NULL;
}

/* Only for the SDKs that were run so. C++'s simple consumer, for one, asks for assignments too. */
bool grpc_spreads_polls(const struct grpc_call *call, const struct registered_group *group,
                        const Pb__Broker *whole)
{
    const struct registered_broker *broker;
    LIST_FOREACH (broker, &group->brokers, link)
        if (!broker->takes_spread_polls)
            return false;
    return whole->endpoints->n_addresses >= SPREAD_ASSIGNMENTS &&
           (bytes_start_with(call->language, BYTES("JAVA")) ||
            bytes_equal(call->language, BYTES("PYTHON")));
}

Pb__Broker *grpc_broker_without(struct grpc_call *call, const Pb__Broker *whole, size_t part)
{
    const Pb__Endpoints *all = whole->endpoints;
    Pb__Endpoints *rest = grpc_allocate(call, sizeof *rest);
    *rest = *all;
    rest->addresses = grpc_allocate(call, all->n_addresses * sizeof(Pb__Address *));
    rest->n_addresses = 0;
    for (size_t i = 0; i < all->n_addresses; i++)
        if (i % SPREAD_ASSIGNMENTS != part)
            rest->addresses[rest->n_addresses++] = all->addresses[i];
    Pb__Broker *broker = grpc_allocate(call, sizeof *broker);
    *broker = *whole;
    broker->endpoints = rest;
    return broker;
}
