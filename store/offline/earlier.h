/* store/offline/earlier.h: a copy of a store as it was at an earlier time. All of it waits for the
 * disk. */
#pragma once

#include "store/checkpoint/files.h"
#include "store/offline/inspect.h"

/* Where a log ends that is taken back to until_ms. Store times go back only after a clock that was
 * ahead, so a record that is dated later still belongs if one that is not follows it. */
struct time_cut {
    int64_t until_ms;
    uint64_t end;
    bool is_past; /* The last record seen was too late. */
};
/* A record_visitor of a struct time_cut, for records in any order. */
bool time_cut_note(void *arg, const struct record *record, struct error *err);

/* Finds the last checkpoint from before that time, or none where the whole log needs none. The
 * caller frees its bytes. */
bool earlier_find_checkpoint(const struct stopped_store *store,
                             const struct loaded_checkpoint *newest, int64_t until_ms,
                             struct loaded_checkpoint *out, struct error *err);
/* The same, and moves *end back to that time's cut. The log must be good up to *end. */
bool earlier_find(const struct stopped_store *store, const struct loaded_checkpoint *newest,
                  int64_t until_ms, struct loaded_checkpoint *checkpoint, uint64_t *end,
                  struct error *err);
/* What has left the log since that time is in the archive, by manifests that lie past the copy's
 * end. This appends them to the copy's log, durably, as records stored at store_ms, and moves *end
 * on. */
bool earlier_add_manifests(const struct stopped_store *store, uint64_t store_end,
                           const char *target_commitlog, int64_t store_ms, uint64_t *end,
                           struct error *err);
/* Nothing of a deleted topic is archived, so the copy's history of it may stop short of its log.
 * Lists, with commas, the topics that had history and were deleted past end, before a segment went.
 */
bool earlier_list_unarchived(const struct stopped_store *store,
                             const struct loaded_checkpoint *checkpoint, uint64_t end,
                             uint64_t store_end, struct buffer *names, struct error *err);
