/* store/commit/intake.h: the log's growing end: the batch that this loop pass fills, the writer
 * that takes it, and whether the disk has room. */
#pragma once

#include "store/internal.h"
#include "store/log/writer.h"

struct intake {
    struct log_writer *writer;
    struct writer_status status; /* As of the last intake_refresh. */
    struct buffer batch;
    struct task submit;
    struct buffer partial; /* Raw bytes that are no whole unit yet. */
    size_t partial_wanted; /* They are not worth another look below this size. */
    bool disk_is_full;
    bool refuses_sends; /* For space, as of the last intake_tick. */
    /* The writer's threads read these. */
    atomic_bool only_syncs_matter;
    atomic_bool writes_may_wait;
};

void intake_new(struct store *store);
void intake_free(struct store *store);
/* Starts a writer at the log's written end, in place of one that has stopped. */
void intake_start(struct store *store, struct wakeup *progress);
/* Hands the batch to the writer without waiting for the pass to end. */
void intake_submit(struct store *store);
/* Brings the written and synced ends up to date, and says whether either moved. */
bool intake_refresh(struct store *store);
/* Where the reserve ends if it starts at the written end. */
uint64_t intake_reserve_end(const struct store *store);
uint64_t intake_allocated_for_sends(const struct store *store);
/* Once a second. Also frees the buffers of a store that has gone quiet. */
void intake_tick(struct store *store, bool disk_is_full);
