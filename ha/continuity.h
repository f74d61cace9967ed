/* ha/continuity.h: what a master knows of how it came to lead. The loop's thread only. */
#pragma once

#include "ha/replica.h"

/* On a master: false only if it took over from a running group with every record that consumers
 * can have seen, and no recovery has begun at or after the log offset since. *from is where the
 * records begin that may stand in the place of others. */
bool replica_may_lack_records(const struct replica *replica, uint64_t since, uint64_t *from);
