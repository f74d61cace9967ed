/* node/broker/consume/added_queues.h: before a topic gets more queues, the consumer groups that
 * read it get offsets at their beginnings. With none, a group that finds such a queue once it is no
 * longer young would start at its end. The loop's thread only.
 *
 * Crash: the offsets precede the topic's change in the log, so no failover keeps the queues without
 * them. Those of a change that never came are harmless, and serve its next try. */
#pragma once

#include "node/broker/state/metadata.h"

struct added_queues;

struct added_queues *added_queues_new(const struct journal *journal,
                                      const struct node_settings *settings,
                                      const struct metadata *metadata);
/* Before store_close. What is under way is refused. */
void added_queues_stop(struct added_queues *added);
void added_queues_free(struct added_queues *added);

/* Whether one of these would give an existing topic more queues to read. */
bool added_queues_are_among(const struct metadata *metadata, const struct topic *topics,
                            size_t count);
/* Works in bounded steps, and borrows the topics until it calls back. The callback should put them
 * at once. If the offsets would not fit maxConsumerOffsets, it refuses and writes none. */
void added_queues_start(struct added_queues *added, const struct topic *topics, size_t count,
                        done_callback done, void *arg);
