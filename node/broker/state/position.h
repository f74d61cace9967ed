/* node/broker/state/position.h: one group's place in one queue, and the key "topic@group@queue"
 * that tables of offsets and locks use for it. */
#pragma once

#include "common/sorted_map.h"
#include "node/broker/state/names.h"

struct position {
    struct bytes topic;
    struct bytes group;
    int32_t queue_id;
};

struct topic_queue {
    struct bytes topic;
    int32_t queue_id;
};

struct position_key {
    uint8_t text[2 * (RETRY_TOPIC_MAX_BYTES + 1) + DECIMAL_MAX_BYTES];
};

/* Borrows room. Names too long to be valid give NO_BYTES, which no table holds. */
struct bytes position_key(struct position position, struct position_key *room);
/* Borrows key, which may go on after another "@". */
struct position position_of_key(struct bytes key);

/* A walk over the keys of a topic, of a group, or of all, in a map whose keys begin with a
 * position. The map may change between calls. Zero the rest, and free next at the end. */
struct position_walk {
    struct bytes topic;
    struct bytes group;
    struct buffer next;
};
bool position_walk_wants(const struct position_walk *walk, struct bytes key);
/* Visits keys until *budget is used up. True at the end, and the walk is then ready to start again.
 * With by_pair it visits only the first key of each topic and group. */
bool position_walk_on(struct position_walk *walk, const struct sorted_view *view, bool by_pair,
                      size_t *budget, void (*visit)(void *arg, struct bytes key), void *arg);
