/* store/offline/repair.h: repairing a stopped store. Whatever it changes or removes is first kept
 * under <root>/quarantine.
 *
 * Crash: a repair that was cut short can be run again. */
#pragma once

#include "store/offline/inspect.h"

enum remedy {
    REMEDY_NONE,  /* Damage to the log is an error. */
    REMEDY_COPY,  /* Takes the same bytes from a replica. */
    REMEDY_CUT,   /* Ends the log at the first damage. */
    REMEDY_BLANK, /* Gives up the damaged records, and keeps those after them. */
};

struct repair {
    enum remedy remedy;
    const struct stopped_store *replica;
    /* Told of each change, in one sentence. */
    void (*changed)(void *arg, const char *what);
    void *arg;
};

/* commitlog may be NULL. */
bool repair_store(const char *root, const char *commitlog, const struct repair *repair,
                  struct error *err);
