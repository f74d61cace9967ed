/* admin/client/trace.h: gathers a message's story. A message keeps its id through delays,
 * transactions and retries, and the clients' traces have it as a key, so the key index of each
 * topic finds every step. Threads as in asker.h. */
#pragma once

#include "admin/client/asker.h"
#include "admin/client/story.h"

/* id may be an offset id. It asks each replica group once for each topic. The story has no events
 * if nothing was found, and the caller frees it even after a failure. */
bool trace_message(struct asker asker, const struct group_list *cluster, const char *id,
                   struct story *out, struct error *err);
