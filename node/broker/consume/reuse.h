/* node/broker/consume/reuse.h: the points in the log after which queue offsets may mean other
 * messages than they once did: the start of a master that may lack records, and a topic's deletion.
 * They are a replicated map, so slaves and later masters know them too.
 *
 * A reuse is recent until a master has served for REUSE_RECENT_MS, a deleted topic's time counting
 * from its return. */
#pragma once

#include "node/broker/state/metadata.h"
#include "store/read.h"

/* Ten of the 30 s in which clients refresh their routes. */
#define REUSE_RECENT_MS 300000
/* Once so many topics have a reuse, deletions are no longer remembered. Each new topic counts as
 * one that was made again instead, for as long as it exists. */
#ifndef REUSE_TOPICS_MAX
#define REUSE_TOPICS_MAX 65536
#endif
/* Past it the oldest two become one, which at worst repeats messages. */
#define REUSE_EARLIER_MAX 32
#define NO_REUSE UINT64_MAX

struct reuse {
    uint64_t from; /* The log offset. Of several recent ones, the first. */
    uint64_t id;   /* New each time, and 0 for no reuse. */
    bool is_recent;
    uint64_t noted_at; /* The log's end then, or when a loss or deletion stopped being recent. */
    bool is_loss;      /* Records are known to have been given up. */
    bool is_new_log;   /* The log's beginning, which counts only until the next reuse. */
};

struct reuses;

struct reuses *reuses_new(const struct journal *journal, struct topics *topics);
void reuses_free(struct reuses *reuses);
struct replicated_map *reuses_replicated_map(const struct reuses *reuses);

/* The newest. */
struct reuse reuse_of_log(const struct reuses *reuses);
struct reuse reuse_of_topic(const struct reuses *reuses, struct bytes topic);

/* Each gives the first log offset among some of the reuses that bear on the topic, or NO_REUSE. */
uint64_t reuse_noted_since(const struct reuses *reuses, struct bytes topic, uint64_t log_end);
/* Of the starts and losses that the log still reaches back to. */
uint64_t reuse_in_log(const struct reuses *reuses, bool only_losses);

/* On a master, before it deletes the topic. */
void reuses_note_deletion(struct reuses *reuses, struct bytes topic);

/* Finds the first queue offset from low to below high whose record lies at or after the log offset
 * from, or else high. The range is within the queue. False for READ_COLD. */
bool reuse_find_first(struct store *store, struct queue *queue, uint64_t from, uint64_t low,
                      uint64_t high, uint64_t *first, struct read_miss *miss);
