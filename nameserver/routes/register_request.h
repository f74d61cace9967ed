/* nameserver/routes/register_request.h: a broker's REGISTER_BROKER request, decoded. */
#pragma once

#include "common/json.h"
#include "common/net/address.h"
#include "common/remoting/frame.h"

#define NO_TERM (-1)
#define NAME_MAX_BYTES 255

struct registered_queues {
    int64_t read_count;
    int64_t write_count;
    int64_t perm;
    int64_t sys_flag;
    int64_t message_type; /* An enum message_type. */
};

struct listed_topic {
    struct bytes name;
    struct registered_queues queues;
};

/* Changes whenever a broker's topics do. */
struct data_version {
    int64_t counter;
    int64_t timestamp;
    int64_t state; /* The epoch of Apache's controller mode. */
};

/* Borrows from the frame. */
struct register_request {
    struct bytes cluster;
    struct bytes group;
    struct bytes address; /* The inside one. */
    struct bytes outside_address;
    struct bytes ha_address;
    struct bytes group_address;
    int64_t id;
    int64_t term;
    uint64_t node_id; /* 0 if it tells none. */
    int64_t timeout_ms;
    uint16_t grpc_port;         /* 0 if it has none. */
    uint16_t outside_grpc_port; /* 0 if it names none. */
    struct host machine;        /* That it came from. The decoder leaves it zero. */
    bool takes_spread_polls;
    bool full;
    bool is_stale;
    bool has_lease;
    bool has_static_topics;
    struct data_version version;
    struct listed_topic *topics;
    size_t topic_count;

    const struct json *document;
    struct buffer inflated;
};

/* Reads the plain body and the compressed one. Call register_request_free whatever the result. */
bool register_request_decode(const struct frame *frame, struct register_request *out,
                             struct error *err);
void register_request_free(struct register_request *registration);

struct registered_queues queues_from_json(const struct json *object);
struct data_version data_version_from_json(const struct json *object);

static inline bool data_version_equal(struct data_version a, struct data_version b)
{
    return a.counter == b.counter && a.timestamp == b.timestamp && a.state == b.state;
}

/* Whether text can be a name or address in a route. Go clients cut routes apart by hand, and would
 * misread an escape, a comma or a brace. */
bool route_text_check(const char *what, struct bytes text, struct error *err);
