/* ha/continuity.h: what a master knows of how it came to lead. The loop's thread only. */
#pragma once

#include "ha/replica.h"

/* On a master: false only if it took over from a running group with every record that consumers
 * can have seen. *from is the log offset at which its own records begin. */
bool replica_may_lack_records(const struct replica *replica, uint64_t *from);
