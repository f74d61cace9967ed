/* cli/restore/refill.h: sends a topic's past messages to an empty topic, each to its old queue and
 * with all that its producer gave it. Many are under way at once, and each answer must name the
 * expected offset, so none is lost or out of order unnoticed. */
#pragma once

#include "admin/client/remote.h"
#include "store/offline/topic_past.h"

/* Ends the calls that it made before it returns. */
bool refill_topic(struct remote *remote, const char *master, const char *topic,
                  const struct topic_past *past, struct error *err);
