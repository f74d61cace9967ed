/* ha/continuity.h: what a master knows of how it came to lead. The loop's thread only. */
#pragma once

#include "ha/replica.h"

enum continuity {
    LOG_WHOLE,    /* It took over from a running group, with all that consumers can have seen. */
    LOG_UNPROVEN, /* It has started, and cannot tell a restart from a restore. */
    /* A power cut may have cost it records, or a recovery or a forced promotion began at or after
     * the log offset since. */
    LOG_GIVEN_UP,
};

/* On a master. *from is where the records begin that may stand in the place of others. */
enum continuity replica_continuity(const struct replica *replica, uint64_t since, uint64_t *from);
