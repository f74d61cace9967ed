/* node/broker/traffic/traffic.h: counts the messages that come and go, since this node started.
 * The loop's thread only. */
#pragma once

#include "common/table.h"
#include "node/broker/state/metadata.h"
#include "node/broker/traffic/windows.h"

struct traffic;

enum traffic_kind {
    TRAFFIC_IN,        /* Of a topic. */
    TRAFFIC_OUT,       /* Of a topic and a group. */
    TRAFFIC_SENT_BACK, /* The same. */
    /* The rest are of the whole node. */
    TRAFFIC_ALL_IN,
    TRAFFIC_ALL_OUT,
    TRAFFIC_TRANSACTIONS,
    TRAFFIC_DELAYED,
    TRAFFIC_KINDS
};

/* Of pulls and pops. */
struct traffic_reads {
    uint64_t found;
    uint64_t empty;
    uint64_t messages;
};

/* The counts of a topic or a group end when it is deleted. */
struct traffic *traffic_new(const struct journal *journal, const struct metadata *metadata);
void traffic_free(struct traffic *traffic);

/* A hint that traffic_note_in is about to follow. */
void traffic_prefetch_in(const struct traffic *traffic, struct bytes topic);
void traffic_note_in(struct traffic *traffic, struct bytes topic, const struct record *records,
                     size_t count);
void traffic_note_out(struct traffic *traffic, struct position position, struct traffic_flow flow);
void traffic_note_empty_read(struct traffic *traffic);
void traffic_note_sent_back(struct traffic *traffic, struct bytes group,
                            const struct record *failed);

/* Whether the topic exists, and the group too if one is named. */
bool traffic_has_names(const struct traffic *traffic, struct position names);
struct recent_flow traffic_recent(struct traffic *traffic, enum traffic_kind kind,
                                  struct position names, enum window window);
struct traffic_reads traffic_reads(const struct traffic *traffic);

/* From a topic to its struct traffic_flow. Valid until the next note. */
const struct table *traffic_in(struct traffic *traffic);
/* The same, from a position's key with queue 0. */
const struct table *traffic_out(struct traffic *traffic);
