/* node/broker/pop/modes.h: whether a group pulls or pops a topic, kept in a replicated map. */
#pragma once

#include "node/broker/state/metadata.h"

struct mode {
    struct position position;
    enum request_mode mode;
    int64_t share; /* How many other consumers' queues a popping one shares. */
};

struct modes {
    const struct metadata *metadata;
    struct replicated_map *map;
};

/* modes must stay in place. */
void modes_init(struct modes *modes, const struct metadata *metadata, struct server *server);
struct mode modes_find(const struct modes *modes, struct bytes topic, struct bytes group);
