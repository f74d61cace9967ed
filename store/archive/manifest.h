/* store/archive/manifest.h: the archive's two log records. It does no I/O. */
#pragma once

#include "store/archive/format.h"

/* More periods than these are rounded up to powers of four, of which there are 17. */
#define EXACT_PERIODS_MAX 8
#define STRETCH_MAX_OBJECTS 17
/* As the queues do, which fill a smaller gap in the offsets and start afresh after a larger one. */
#define RUN_MAX_GAP 65536

/* A queue's messages in one stretch, since its topic was last made. */
struct queue_run {
    struct bytes queue; /* As queue_name gives it. */
    uint32_t period_s;  /* Names its object. In a manifest, 0 ends the queue's history. */
    uint64_t first;
    uint64_t end;
    uint64_t log_first;
    uint64_t bytes;
    int64_t oldest_ms;
    int64_t newest_ms;
};
void run_add(struct buffer *runs, const struct queue_run *run);
/* Takes the next one off *runs, and borrows from them. */
bool run_next(struct bytes *runs, struct queue_run *run);

enum manifest_kind {
    MANIFEST_ADDS,    /* A stretch's objects join the catalog, and its runs the histories. */
    MANIFEST_EXPIRES, /* The runs leave the histories, and any object the catalog. */
};

struct manifest {
    enum manifest_kind kind;
    bool is_shared;
    struct object_summary stretch; /* Its id without a period, and its times. */
    struct object_summary objects[STRETCH_MAX_OBJECTS];
    size_t object_count;
    struct buffer runs;
};
void manifest_encode(const struct manifest *manifest, struct buffer *out);
/* On success the caller frees the runs. */
bool manifest_decode(struct bytes encoded, struct manifest *manifest, struct error *err);
