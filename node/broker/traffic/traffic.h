/* node/broker/traffic/traffic.h: counts the messages that come and go, since this node started.
 * The loop's thread only. */
#pragma once

#include "common/table.h"
#include "node/broker/state/metadata.h"

struct traffic;

struct traffic_flow {
    uint64_t messages;
    uint64_t bytes;
};

/* The counts of a topic or a group end when it is deleted. */
struct traffic *traffic_new(const struct journal *journal, const struct metadata *metadata);
void traffic_free(struct traffic *traffic);

/* A hint that traffic_note_in is about to follow. */
void traffic_prefetch_in(const struct traffic *traffic, struct bytes topic);
void traffic_note_in(struct traffic *traffic, struct bytes topic, const struct record *records,
                     size_t count);
void traffic_note_out(struct traffic *traffic, struct position position, struct traffic_flow flow);

/* From a topic to its struct traffic_flow. Valid until the next note. */
const struct table *traffic_in(struct traffic *traffic);
/* The same, from a position's key with queue 0. */
const struct table *traffic_out(struct traffic *traffic);
