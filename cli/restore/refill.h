/* cli/restore/refill.h: sends a topic's past messages to a topic, each to its old queue and
 * with all that its producer gave it. Many are under way at once, and each answer must name the
 * expected offset, so none is lost or out of order unnoticed. */
#pragma once

#include "admin/client/queues.h"
#include "admin/client/remote.h"
#include "store/offline/topic_past.h"

/* Leaves out as many of each queue as it holds already. Ends its calls before it returns. */
bool refill_topic(struct remote *remote, const char *master, const char *topic,
                  const struct topic_past *past, const struct queue_list *held, struct error *err);
