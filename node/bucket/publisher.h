/* node/bucket/publisher.h: ties a node to its group's bucket. The archive uploads the log. This
 * adds, on a master, the restore points, and starts the sweeper after one.
 *
 * Threads: the loop's thread only. */
#pragma once

#include "node/broker/journal.h"
#include "node/bucket/settings.h"

struct publisher;

/* Between store_open and store_recover. A node with no bucket has one too, as its checkpoints must
 * carry the lineage. */
struct publisher *publisher_new(const struct journal *journal,
                                const struct bucket_settings *settings,
                                const struct identity *identity);
/* Then too. It sends nothing, so a bucket that is down does not hold up a start. */
bool publisher_open(struct publisher *publisher, struct error *err);
/* Before the store closes. */
void publisher_stop(struct publisher *publisher);
/* After that. */
void publisher_free(struct publisher *publisher);

/* Whether the archive works, in a bucket or not, and is no further behind than it may be. Says why
 * not. */
bool publisher_is_well(const struct publisher *publisher, struct error *why);
/* How much a restore would lose. -1 unless this is a master with a bucket. */
int64_t publisher_behind_ms(const struct publisher *publisher);
/* A sentence on another copy of the group that the last sweep met, or NULL. */
const char *publisher_other_copy(const struct publisher *publisher);
