/* node/admin/admin.h: the tables of administrative requests. Each takes a struct admin as its
 * module. */
#pragma once

#include "node/admin/deleter.h"
#include "node/broker/consume/pull.h"
#include "node/broker/delay/delay.h"
#include "node/cluster/registration.h"

struct admin {
    const struct metadata *metadata;
    const struct clients *clients;
    struct progress *progress;
    struct deleter *deleter;
    const struct delay *delay;
    struct registration *registration;
};

extern const struct request_type topic_requests[];
extern const struct request_type group_requests[];
extern const struct request_type connection_requests[];
extern const struct request_type statistics_requests[];
extern const struct request_type message_requests[];
extern const struct request_type reset_requests[];
