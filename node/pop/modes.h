/* node/pop/modes.h: whether a group pulls or pops a topic, kept in a ledger. */
#pragma once

#include "node/metadata/metadata.h"

struct mode {
    struct position position;
    enum request_mode mode;
    int64_t share; /* How many other consumers' queues a popping one shares. */
};

struct modes {
    const struct metadata *metadata;
    struct ledger *ledger;
};

/* modes must stay in place. */
void modes_init(struct modes *modes, const struct metadata *metadata, struct server *server);
struct mode modes_find(const struct modes *modes, struct bytes topic, struct bytes group);
