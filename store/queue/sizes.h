/* store/queue/sizes.h: the bytes of a topic's messages in the log. Each queue counts what arrives.
 * What has gone, and what was there before the start, is counted on demand by a worker.
 * The calls are those of store/trim.h. */
#pragma once

#include "store/log/commitlog.h"
#include "store/queue/queues.h"
#include "store/trim.h"

struct topic_size queues_topic_size(const struct queues *queues, struct bytes topic);
/* Whether the minimums of all its queues have caught up with the log's start. */
bool queues_topic_has_expired(const struct queues *queues, struct bytes topic, uint64_t log_first);
void queues_measure(struct queues *queues, struct commitlog *log, struct bytes topic,
                    void (*done)(void *arg, const struct error *err), void *arg);
/* The floors that would delete the log's oldest messages, of this many bytes or just over, and all
 * that the archive has. */
void queues_find_oldest(struct queues *queues, struct bytes topic, uint64_t bytes,
                        floors_callback found, void *arg);
/* Ends the calls under way, which fail. So do those that their callbacks make. */
void queues_stop_measuring(struct queues *queues);
