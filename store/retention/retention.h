/* store/retention/retention.h: watches the disk, and deletes the log's oldest segments on a worker.
 *
 * Crash: a segment goes only once a durable checkpoint covers it. */
#pragma once

#include "store/internal.h"

/* Starts the archive too. */
void retention_start(struct store *store);
/* A store with no viewer decides alone, and trusts its clock. */
struct group_view retention_view_group(const struct store *store);
/* After the group has released more. Does nothing where it never started. */
void retention_look_soon(struct store *store);
/* After the store's worker and the index have finished. Does nothing where it never started. */
void retention_free(struct store *store);
