/* node/broker/send/duplicates.h: remembers recent messages of the topics that ask for it, so that a
 * retried send is stored once. Every node learns them from the log, and checkpoints carry them.
 * The oldest are forgotten first, at the end of their window or at dedupMaxMessages. */
#pragma once

#include "node/broker/send/send.h"
#include "node/broker/state/topics.h"

struct duplicates;

struct duplicates *duplicates_new(const struct journal *journal,
                                  const struct node_settings *settings,
                                  const struct topics *topics);
void duplicates_free(struct duplicates *duplicates);
/* If every message of the send is known, gives its records their first places and returns true. */
bool duplicates_recall(struct duplicates *duplicates, const struct topic *topic, struct send *send);
/* Straight after the send's append, so that it is known before it is confirmed. */
void duplicates_remember(struct duplicates *duplicates, const struct topic *topic,
                         const struct send *send);
