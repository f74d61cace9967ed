/* store/bucket/sweep.h: the one place that deletes from a bucket. It goes by the bucket's clock
 * alone, and waits for the network.
 *
 * Crash: points go before their objects, so one that is left is whole. */
#pragma once

#include "store/bucket/point.h"

struct bucket_sweep {
    struct bucket *bucket;
    struct archive_backend *local; /* The store's archive folder. */
    int64_t window_ms;             /* How far back a restore must be able to go. */
    /* The store at one moment, which bucket_sweep_free frees. */
    struct lineage lineage;
    uint64_t writer; /* Our own, whose later points are ours too. */
    uint64_t origin; /* Of the catalog. */
    struct object_set objects;
    struct object_set local_objects;
    bool spares_inherited; /* It deletes nothing of earlier writers. */

    size_t deleted;
    struct object_set missing; /* Of objects. */
    struct point_tips others;  /* Clones and restored copies that write to the same folder. */
};

/* Also copies the local objects that the bucket lacks. */
bool bucket_sweep_run(struct bucket_sweep *sweep, struct error *err);
void bucket_sweep_free(struct bucket_sweep *sweep);
