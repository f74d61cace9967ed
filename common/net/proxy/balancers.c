#include "common/net/proxy/balancers.h"

#include <errno.h>
#include <event2/event.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/address_list.h"
#include "common/net/connection/state.h"
#include "common/net/descriptors.h"
#include "common/net/proxy/header.h"
#include "common/net/socket.h"

#define HEADER_WAIT_MS 5000
#define MAX_ARRIVALS 1024
#define WARN_EVERY_MS 1000

/* A balancer's connection, until its header is whole. */
struct arrival {
    struct balancers *balancers;
    int fd;
    struct host balancer;
    struct event *readable;
    struct timer *deadline;
    size_t size;
    uint8_t input[PROXY_HEADER_MAX_BYTES];
    TAILQ_ENTRY(arrival) link;
};

struct balancers {
    struct loop *loop;
    struct address_list addresses;
    void (*accepted)(void *arg, struct connection *connection);
    void *arg;
    TAILQ_HEAD(, arrival) arrivals; /* The oldest first. */
    size_t arrival_count;
    int64_t next_warning_ms;
};

/* Returns its socket. */
static int end_arrival(struct arrival *arrival)
{
    int fd = arrival->fd;
    TAILQ_REMOVE(&arrival->balancers->arrivals, arrival, link);
    arrival->balancers->arrival_count--;
    event_free(arrival->readable);
    timer_free(arrival->deadline);
    free(arrival);
    return fd;
}

static void refuse(struct arrival *arrival, const char *why)
{
    if (steady_ms() >= arrival->balancers->next_warning_ms) {
        arrival->balancers->next_warning_ms = steady_ms() + WARN_EVERY_MS;
        char address[ADDRESS_MAX_BYTES];
        host_format(&arrival->balancer, address);
        log_warn("refusing a connection from %s, which is in balancerAddresses: %s", address, why);
    }
    close(end_arrival(arrival));
}

static void took_too_long(void *arrival)
{
    refuse(arrival, "its PROXY header did not come in time");
}

static void pass_on(struct arrival *arrival, const struct proxy_header *header)
{
    struct balancers *balancers = arrival->balancers;
    struct host client = header->has_client ? header->client : arrival->balancer;
    /* Loopback there is the balancer's machine, which must not pass for this one. */
    if (host_is_loopback(&client) && !host_is_loopback(&arrival->balancer))
        client = arrival->balancer;
    int fd = end_arrival(arrival);
    balancers->accepted(balancers->arg, connection_adopt(balancers->loop, fd, &client));
}

/* It peeks first, as the client's own bytes must stay in the socket. */
static void read_header(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct arrival *arrival = arg;
    uint8_t *room = arrival->input + arrival->size;
    ssize_t got = recv(fd, room, sizeof arrival->input - arrival->size, MSG_PEEK);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got <= 0) { /* A check of the port ends like this. */
        close(end_arrival(arrival));
        return;
    }
    struct proxy_header header;
    struct error why;
    if (!proxy_header_parse((struct bytes){arrival->input, arrival->size + (size_t)got}, &header,
                            &why)) {
        refuse(arrival, why.text);
        return;
    }
    size_t wanted = header.size ? header.size - arrival->size : (size_t)got;
    arrival->size += wanted;
    if (recv(fd, room, wanted, 0) != (ssize_t)wanted)
        close(end_arrival(arrival));
    else if (header.size)
        pass_on(arrival, &header);
}

void balancers_accept(void *arg, struct connection *connection)
{
    struct balancers *balancers = arg;
    if (!address_list_has(&balancers->addresses, connection_remote(connection))) {
        balancers->accepted(balancers->arg, connection);
        return;
    }
    if (balancers->arrival_count == MAX_ARRIVALS)
        refuse(TAILQ_FIRST(&balancers->arrivals), "too many connections await their PROXY header");

    struct arrival *arrival = NEW(struct arrival);
    arrival->balancers = balancers;
    arrival->balancer = *connection_remote(connection);
    arrival->fd = connection_detach(connection);
    connection_close(connection);
    arrival->readable = event_new(loop_base(balancers->loop), arrival->fd, EV_READ | EV_PERSIST,
                                  read_header, arrival);
    INVARIANT(arrival->readable);
    event_add(arrival->readable, NULL);
    arrival->deadline = timer_new(balancers->loop, took_too_long, arrival);
    timer_once(arrival->deadline, HEADER_WAIT_MS);
    TAILQ_INSERT_TAIL(&balancers->arrivals, arrival, link);
    balancers->arrival_count++;
    if (descriptor_is_scarce(arrival->fd))
        refuse(arrival, "too many files are open; raise the limit (ulimit -n)");
}

struct balancers *balancers_new(struct loop *loop, const char *addresses,
                                void (*accepted)(void *arg, struct connection *connection),
                                void *arg)
{
    struct balancers *balancers = NEW(struct balancers);
    *balancers = (struct balancers){.loop = loop, .accepted = accepted, .arg = arg};
    TAILQ_INIT(&balancers->arrivals);
    struct error checked_already;
    INVARIANT(address_list_add(&balancers->addresses, bytes_of(addresses), &checked_already));
    return balancers;
}

void balancers_free(struct balancers *balancers)
{
    if (!balancers)
        return;
    for (struct arrival *arrival = TAILQ_FIRST(&balancers->arrivals), *next; arrival;
         arrival = next) {
        next = TAILQ_NEXT(arrival, link);
        close(end_arrival(arrival));
    }
    address_list_free(&balancers->addresses);
    free(balancers);
}
