/* store/archive/stretch.h: turns a stretch of the log into objects, one for each period.
 *
 * Threads: one worker, which waits for the disk and the backend.
 * Memory:  a stretch ends early where it has so many records, keys or queues that their index would
 *          take over about 64 MiB. */
#pragma once

#include "store/archive/manifest.h"

/* What to do with a queue's records. */
struct queue_plan {
    struct bytes queue; /* As queue_name gives it. */
    uint32_t period_s;  /* 0 leaves them to others_period_s. */
    uint64_t position;  /* The end of its history so far, or 0. */
    /* A run that ends by this floor, or starts before this log offset, is not wanted any more. */
    uint64_t floor;
    uint64_t log_first;
};
/* Of two for one queue, the later counts. */
void queue_plan_add(struct buffer *plans, const struct queue_plan *plan);

struct stretch_plan {
    struct commitlog *log;
    struct archive_backend *backend;
    const _Atomic bool *is_cancelled;
    struct buffer queues;
    /* For all other records, or 0 to leave them out. With it, nothing is left out. */
    uint32_t others_period_s;
    /* Reads all of each object back, and not only its footer. */
    bool verifies_fully;
    /* The manifest is settled, and these of its objects are to be written, one bit for each. */
    uint32_t copies;
};

/* Takes the manifest's stretch id, which must lie within a segment. Unless it writes copies, it may
 * lower log_end to a unit's end, and fills in the rest of the manifest. */
bool stretch_write(const struct stretch_plan *plan, struct manifest *manifest, struct error *err);
