#include "store/offline/earlier.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"
#include "common/table.h"
#include "store/archive/archive.h"
#include "store/commit/apply.h"
#include "store/log/segment_file.h"
#include "store/retention/released.h"

bool earlier_find_checkpoint(const struct stopped_store *store,
                             const struct loaded_checkpoint *newest, int64_t until_ms,
                             struct loaded_checkpoint *out, struct error *err)
{
    const struct checkpoint_place *place = &out->checkpoint.place;
    uint64_t first = commitlog_first(store->log);
    int64_t earliest_ms = 0;
    for (uint64_t below = newest->checkpoint.place.parts_end;; below = place->parts_end - 1) {
        if (!checkpoints_find(store->folder.root, below, out, err))
            return false;
        if (!out->found || place->applied < first || place->parts_end > place->applied)
            break;
        if (place->last_ms <= until_ms)
            return true;
        earliest_ms = place->last_ms;
        if (place->parts_end == 0)
            break;
    }
    /* A whole log needs none, unless Apache's broker began it and kept its topics elsewhere. */
    out->found = false;
    out->checkpoint.place = (struct checkpoint_place){.last_offset = NO_RECORD};
    if (first == 0 && newest->checkpoint.place.crc_from == 0) {
        earliest_ms = log_time_at(store->log, 0);
        if (earliest_ms <= until_ms)
            return true;
    }
    error_set(err, "the source cannot take a whole group back that far");
    return error_hint(err, "the earliest is --until %" PRId64 ", or else restore single topics",
                      MAX_OF(earliest_ms, until_ms + 1));
}

bool time_cut_note(void *arg, const struct record *record, struct error *err)
{
    (void)err;
    struct time_cut *cut = arg;
    cut->is_past = record->store_ms > cut->until_ms;
    if (!cut->is_past)
        cut->end = MAX_OF(cut->end, unit_end(record));
    return true;
}

bool earlier_find(const struct stopped_store *store, const struct loaded_checkpoint *newest,
                  int64_t until_ms, struct loaded_checkpoint *checkpoint, uint64_t *end,
                  struct error *err)
{
    if (!earlier_find_checkpoint(store, newest, until_ms, checkpoint, err))
        return false;
    uint64_t offset = checkpoint->checkpoint.place.applied;
    struct time_cut cut = {until_ms, offset};
    bool ok = log_walk(store->log, &offset, *end, time_cut_note, &cut, err);
    *end = MIN_OF(*end, cut.end);
    return ok;
}

struct appending {
    const struct stopped_store *store;
    const char *folder;
    int64_t store_ms;
    uint64_t end;
};

static bool write_at_end(const struct appending *log, struct bytes bytes, struct error *err)
{
    uint64_t size = commitlog_segment_bytes(log->store->log);
    struct segment target = {.base = log->end - log->end % size, .size = size};
    target.path = segment_path(log->folder, target.base);
    target.fd = open(target.path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    bool ok = ((target.fd >= 0 && ftruncate(target.fd, (off_t)size) == 0) ||
               error_from_errno(err, errno, "cannot create %s", target.path)) &&
              file_write_at(target.fd, target.path, bytes, log->end - target.base, err) &&
              segment_sync(&target, err);
    if (target.fd >= 0)
        close(target.fd);
    free(target.path);
    return ok;
}

static bool append(struct appending *log, struct record record, struct error *err)
{
    uint64_t left = commitlog_segment_end(log->store->log, log->end) - log->end;
    if (record_encoded_size(&record) + SEGMENT_END_BYTES > left) {
        uint8_t marker[SEGMENT_END_BYTES];
        store_be32(marker, (uint32_t)left);
        store_be32(marker + 4, RECORD_BLANK_MAGIC);
        if (!write_at_end(log, (struct bytes){marker, sizeof marker}, err))
            return false;
        log->end += left;
    }
    struct buffer encoded = {0};
    record.offset = log->end;
    record.store_ms = log->store_ms;
    record.prepared_offset = 0;
    record_add_encoded(&encoded, &record);
    bool ok = write_at_end(log, buffer_bytes(&encoded), err);
    log->end += encoded.size;
    buffer_free(&encoded);
    return ok;
}

static bool append_if_needed(void *arg, const struct record *record, struct error *err)
{
    struct appending *log = arg;
    uint64_t stretch_end = 0;
    return record_is_forged(record) || !archive_record_stretch_end(record, &stretch_end) ||
           stretch_end > commitlog_first(log->store->log) || append(log, *record, err);
}

bool earlier_add_manifests(const struct stopped_store *store, uint64_t store_end,
                           const char *target_commitlog, int64_t store_ms, uint64_t *end,
                           struct error *err)
{
    struct appending log = {store, target_commitlog, store_ms, *end};
    uint64_t offset = *end;
    bool ok = log_walk(store->log, &offset, store_end, append_if_needed, &log, err) &&
              folder_sync(target_commitlog, err);
    *end = log.end;
    return ok;
}

struct deletion_search {
    struct table archived; /* The topics that had history, until each is found deleted. */
    struct buffer *names;
    size_t released_size; /* Of the names, at the last release of a segment. */
};

static bool note_end(void *end, const struct archive_entry *entry, struct error *err)
{
    (void)err;
    *(uint64_t *)end = entry->summary.id.log_end;
    return true;
}

static void note_archived(void *search, struct bytes topic, int32_t queue_id,
                          const struct queue_history *history)
{
    (void)queue_id, (void)history;
    table_put(&((struct deletion_search *)search)->archived, topic, search);
}

static bool note_deletion(void *arg, const struct record *record, struct error *err)
{
    struct deletion_search *search = arg;
    struct bytes topic;
    if (bytes_equal(record->topic, BYTES(RELEASED_TOPIC)))
        search->released_size = search->names->size;
    if (!bytes_equal(record->topic, BYTES(TOPIC_DROP_TOPIC)) || record_is_forged(record) ||
        !topic_drop_decode(record, &topic, err) || !table_remove(&search->archived, topic))
        return true;
    buffer_printf(search->names, "%s%.*s", search->names->size ? ", " : "", BYTES_ARG(topic));
    return true;
}

bool earlier_list_unarchived(const struct stopped_store *store,
                             const struct loaded_checkpoint *checkpoint, uint64_t end,
                             uint64_t store_end, struct buffer *names, struct error *err)
{
    struct deletion_search search = {.names = names};
    struct bytes parts = checkpoint->found ? checkpoint->checkpoint.parts : NO_BYTES;
    uint64_t archived_end = 0;
    if (!archive_saved_visit(parts, note_end, &archived_end, err))
        return false;
    /* A bucket has taken each record long before it leaves the log. */
    if (archived_end == 0 || archived_end >= commitlog_first(store->log))
        return true;
    bool ok = archive_saved_histories(parts, note_archived, &search, err) &&
              log_walk(store->log, &end, store_end, note_deletion, &search, err);
    names->size = search.released_size;
    table_clear(&search.archived, NULL);
    return ok;
}
