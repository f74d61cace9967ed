/* node/broker/state/offsets.h: the offsets that consumer groups have committed, kept in a
 * replicated map. Commits that ask for no answer are gathered for a moment, so a failover may
 * replay messages but never skips one. */
#pragma once

#include "node/broker/state/position.h"
#include "node/broker/state/replicated_map.h"

#define NO_OFFSET (-1)

struct committed {
    int64_t offset;
};

struct offsets;

struct offsets *offsets_new(const struct journal *journal);
void offsets_free(struct offsets *offsets);
/* Its parsed values are struct committed. */
struct replicated_map *offsets_replicated_map(const struct offsets *offsets);

int64_t offsets_get(const struct offsets *offsets, struct position position);
/* On a master, with checked names. Staged now, and flushed shortly. */
void offsets_commit(struct offsets *offsets, struct position position, int64_t offset);

/* For any replicated map whose keys are positions. */
void parse_committed(struct bytes key, struct bytes value, void *parsed);
void stage_committed(struct replicated_map *map, struct position position, int64_t offset);
