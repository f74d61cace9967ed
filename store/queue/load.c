/* Saving the queues' extents, and making the files agree with extents at start-up or after a cut.
 */
#include <errno.h>
#include <inttypes.h>

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/pack.h"
#include "store/queue/state.h"

#define SAVED_VERSION 1
#define MAX_LOGGED_REBUILDS 10

static void save_queue(const struct queue *queue, struct buffer *out)
{
    uint8_t *at = buffer_reserve(out, SAVED_QUEUE_BYTES);
    store_be32(at, (uint32_t)queue->id);
    store_be64(at + 4, queue->extent.min);
    store_be64(at + 12, queue->extent.next);
    store_be64(at + 20, queue->extent.log_first);
    store_be64(at + 28, queue->extent.log_end);
    store_be64(at + 36, queue->extent.log_born);
    out->size += SAVED_QUEUE_BYTES;
}

void queues_save(struct queues *queues, struct buffer *out)
{
    struct buffer topics = {0}, extents = {0};
    size_t count = 0;
    TABLE_FOREACH (cursor, &queues->topics) {
        const struct stored_topic *topic = cursor.value;
        const struct queue *queue;
        extents.size = 0;
        SLIST_FOREACH (queue, &topic->queues, topic_link)
            if (queue->extent.next > 0)
                save_queue(queue, &extents);
        if (extents.size == 0)
            continue;
        pack_binary(&topics, topic->name);
        pack_binary(&topics, buffer_bytes(&extents));
        count += 2;
    }
    pack_map(out, 3);
    pack_int_field(out, "version", SAVED_VERSION);
    pack_int_field(out, "entriesPerFile", (int64_t)queues->entries_per_file);
    pack_text(out, BYTES("topics"));
    pack_array(out, count);
    buffer_add(out, buffer_bytes(&topics));
    buffer_free(&topics);
    buffer_free(&extents);
    queues->adopting = false;
}

static bool restore_topic(struct queues *queues, struct bytes name, struct bytes extents)
{
    for (; extents.size >= SAVED_QUEUE_BYTES; extents = bytes_after(extents, SAVED_QUEUE_BYTES)) {
        const uint8_t *at = extents.data;
        struct queue_extent extent = {load_be64(at + 4), load_be64(at + 12), load_be64(at + 20),
                                      load_be64(at + 28), load_be64(at + 36)};
        if (extent.min > extent.next || extent.next > INT64_MAX / ENTRY_BYTES)
            return false;
        queue_set_extent(queues, queues_get(queues, name, (int32_t)load_be32(at)), extent);
    }
    return extents.size == 0;
}

static bool restore_map(struct queues *queues, const msgpack_object *map, struct error *err)
{
    int64_t version = packed_int_field(map, "version", 0);
    if (version > SAVED_VERSION)
        return error_set(err, "the saved queues have version %" PRId64 ", newer than our %d",
                         version, SAVED_VERSION);
    const msgpack_object *topics = packed_field(map, "topics");
    int64_t entries_per_file = packed_int_field(map, "entriesPerFile", 0);
    bool ok = topics && entries_per_file > 0 && entries_per_file <= INT32_MAX / ENTRY_BYTES;
    if (ok && packed_count(topics) > 0)
        queues->entries_per_file = (uint64_t)entries_per_file;
    for (size_t i = 0; ok && i < packed_count(topics); i += 2)
        ok = restore_topic(queues, packed_bytes(packed_item(topics, i)),
                           packed_bytes(packed_item(topics, i + 1)));
    return ok || error_set(err, "the saved queues are malformed");
}

static bool restore(struct queues *queues, struct bytes saved, struct error *err)
{
    msgpack_unpacked unpacked;
    if (!unpack(saved, &unpacked, err))
        return error_context(err, "cannot read the saved queues");
    bool ok = restore_map(queues, &unpacked.data, err);
    msgpack_unpacked_destroy(&unpacked);
    return ok;
}

static void forget_all(struct queues *queues)
{
    queues_settle(queues);
    queues_reset_counters(queues);
    queues->adopting = false;
    queues->expire_below = 0;
    for (size_t i = 0; i < queues->all.count; i++) {
        queue_set_extent(queues, queues->all.items[i], (struct queue_extent){0});
        queues->all.items[i]->had_files = false;
    }
}

struct check {
    struct queues *queues;
    uint64_t log_first;
    uint64_t log_end;
    uint64_t rebuild_from;
    size_t rebuilt_count;
    uint64_t adopted_file_bytes;
};

/* The queue keeps its next offset, unless the replay finds records and so starts it earlier. */
static void rebuild(struct check *check, struct queue *queue, uint64_t next, uint64_t log_offset)
{
    queue_restart(check->queues, queue, next);
    queue->extent.log_end = log_offset;
    check->rebuild_from = MIN_OF(check->rebuild_from, MAX_OF(log_offset, check->log_first));
}

static bool rebuild_damaged(struct check *check, struct queue *queue)
{
    if (check->rebuilt_count++ < MAX_LOGGED_REBUILDS)
        log_warn("%s/%" PRId32 " is missing or does not match the checkpoint; rebuilding it",
                 queue->topic->folder, queue->id);
    rebuild(check, queue, queue->extent.next, queue->extent.log_first);
    return true;
}

/* An empty queue's files must show its next offset to Apache's broker, and nothing else. */
static bool check_empty(struct check *check, struct queue *queue, struct error *err)
{
    struct queues *queues = check->queues;
    struct queue_files files = queue_files_of(queues, queue);
    uint64_t next = queue->extent.min = queue->extent.next;
    struct queue_entry last = {0};
    if (next > 0 && queue_files_whole_from(&files, next - 1, next) < next &&
        !queue_files_read_one(&files, next - 1, &last, err))
        return false;
    if (entry_is_before(last, check->log_first))
        return queue_files_trim(&files, next, &queues->unsynced, err) &&
               queue_files_expire(&files, next, err);
    queue_restart(queues, queue, next);
    return true;
}

/* The entries from low on are in whole files. */
static bool cut_entries(struct check *check, struct queue *queue, uint64_t low, struct error *err)
{
    struct queue_files files = queue_files_of(check->queues, queue);
    struct queue_extent extent = queue->extent;
    struct queue_entry kept = {0}, removed;
    if (!queue_files_search(&files, low, extent.next, check->log_end, &extent.next, err) ||
        !queue_files_read_one(&files, extent.next, &removed, err) ||
        (extent.next > low && !queue_files_read_one(&files, extent.next - 1, &kept, err)))
        return false;
    extent.log_end = extent.next > low ? kept.offset + kept.size : extent.log_born;
    queue_set_extent(check->queues, queue, extent);
    if (removed.size == 0 || extent.log_end > check->log_end)
        return rebuild_damaged(check, queue);
    if (extent.next == extent.min)
        return check_empty(check, queue, err);
    return queue_files_trim(&files, extent.next, &check->queues->unsynced, err);
}

static bool check_entries(struct check *check, struct queue *queue, struct error *err)
{
    struct queue_files files = queue_files_of(check->queues, queue);
    struct queue_extent *extent = &queue->extent;
    uint64_t low = queue_files_whole_from(&files, extent->min, extent->next);
    struct queue_entry last, first = {0};
    if (low == extent->next)
        return rebuild_damaged(check, queue);
    if (!queue_files_read_one(&files, extent->next - 1, &last, err) ||
        (low > extent->min && !queue_files_read_one(&files, low, &first, err)))
        return false;
    /* Files may have expired since the save, but then the first one left shows it. */
    if (last.offset + last.size != extent->log_end ||
        (low > extent->min &&
         (entry_is_filler(first) || !entry_is_before(first, check->log_first))))
        return rebuild_damaged(check, queue);

    if (extent->log_first < check->log_first) {
        if (!queue_files_search(&files, low, extent->next, check->log_first, &low, err) ||
            !queue_files_expire(&files, low, err))
            return false;
        extent->min = low;
        extent->log_first = check->log_first;
    }
    if (extent->log_end > check->log_end)
        return cut_entries(check, queue, low, err);
    return queue_files_trim(&files, extent->next, &check->queues->unsynced, err);
}

/* The full check looks only at files. Where the entry before the pending ones is lost, writing them
 * would hide that. */
static bool write_pending(struct queues *queues, struct queue *queue, struct error *err)
{
    struct queue_files files = queue_files_of(queues, queue);
    struct queue_entry before = {0};
    bool restart = queue->files_are_stale;
    bool ok = restart ? queue_files_restart(&files, queue->written, &queues->unsynced, err)
                      : queue_files_read_one(&files, queue->written - 1, &before, err);
    if (ok && (restart || before.size > 0))
        ok = queue_files_write(&files, queue->written, queue_unwritten(queue), &queues->unsynced,
                               err);
    queue_set_extent(queues, queue, queue->extent);
    return ok;
}

static bool lies_within_log(const struct check *check, const struct queue_extent *extent)
{
    return extent->min < extent->next && extent->log_first >= check->log_first &&
           MAX_OF(extent->log_end, extent->log_born) <= check->log_end;
}

static bool check_queue(struct check *check, struct queue *queue, struct error *err)
{
    struct queue_extent *extent = &queue->extent;
    queue->needs_trim = queue->was_probed && lies_within_log(check, extent);
    queue->was_probed = false;
    if (queue->needs_trim) {
        queue_mark_dirty(check->queues, queue);
        return true;
    }
    if (queue->written < extent->next && !write_pending(check->queues, queue, err))
        return false;
    if (extent->log_born > check->log_end) {
        /* What discarded its earlier entries is gone from the log, so they count again. */
        extent->log_born = 0;
        rebuild(check, queue, 0, 0);
        return true;
    }
    if (extent->min == extent->next || extent->log_end <= check->log_first) {
        extent->log_end = MIN_OF(extent->log_end, check->log_end);
        return check_empty(check, queue, err);
    }
    return check_entries(check, queue, err);
}

typedef bool (*folder_visitor)(struct check *check, struct bytes topic_folder_name,
                               const struct queue_files *files, struct error *err);

static bool visit_topic_folder(struct check *check, const char *name, folder_visitor visit,
                               struct error *err)
{
    char *folder = text_format("%s/%s", check->queues->folder, name);
    struct name_list ids = {0};
    bool ok = folder_list(folder, &ids, err) || err->system_code == ENOTDIR;
    for (size_t i = 0; ok && i < ids.count; i++) {
        int64_t id;
        if (!bytes_to_int(bytes_of(ids.names[i]), &id) || id != (int32_t)id)
            continue;
        struct queue_files files = {folder, (int32_t)id, check->queues->entries_per_file};
        ok = visit(check, bytes_of(name), &files, err);
    }
    name_list_free(&ids);
    free(folder);
    return ok;
}

static bool visit_queue_folders(struct check *check, folder_visitor visit, struct error *err)
{
    struct name_list topics = {0};
    bool ok = folder_list(check->queues->folder, &topics, err);
    for (size_t i = 0; ok && i < topics.count; i++)
        if (topic_is_own_folder_name(bytes_of(topics.names[i])))
            ok = visit_topic_folder(check, topics.names[i], visit, err);
    name_list_free(&topics);
    return ok;
}

static bool remove_if_unknown(struct check *check, struct bytes topic,
                              const struct queue_files *files, struct error *err)
{
    return queues_find(check->queues, topic, files->queue_id) ||
           queue_files_restart(files, 0, &check->queues->unsynced, err);
}

/* Only the next offset is taken on trust, which matters where all of a queue's records have
 * expired. Nothing says whether the entries are complete, so they come from the log again. */
static bool adopt(struct check *check, struct bytes topic, const struct queue_files *files,
                  struct error *err)
{
    uint64_t next, file_bytes;
    if (!queue_files_survey(files, &next, &file_bytes, err))
        return false;
    check->adopted_file_bytes = MAX_OF(check->adopted_file_bytes, file_bytes);
    struct queue *queue = queues_get(check->queues, topic, files->queue_id);
    queue_set_extent(check->queues, queue, (struct queue_extent){.min = next, .next = next});
    queue->had_files = true;
    return true;
}

static bool adopt_all(struct check *check, struct error *err)
{
    if (!visit_queue_folders(check, adopt, err))
        return false;
    if (check->adopted_file_bytes > 0) {
        check->queues->entries_per_file = check->adopted_file_bytes / ENTRY_BYTES;
        check->queues->unsynced.too_many = true;
    }
    check->queues->adopting = true;
    check->rebuild_from = check->log_first;
    return true;
}

bool queues_load(struct queues *queues, struct bytes saved, uint64_t log_first, uint64_t log_end,
                 uint64_t *rebuild_from, struct error *err)
{
    struct check check = {queues, log_first, log_end, UINT64_MAX};
    /* The files can only be checked against an older save if they are up to date. */
    if (!queues_write_now(queues, err))
        return false;
    forget_all(queues);
    bool ok = saved.data ? restore(queues, saved, err) : adopt_all(&check, err);
    if (ok)
        pending_restore(queues);
    if (ok && saved.data) {
        queues_probe(queues);
        ok = visit_queue_folders(&check, remove_if_unknown, err);
    }
    for (size_t i = 0; ok && i < queues->all.count; i++)
        ok = check_queue(&check, queues->all.items[i], err);
    if (check.rebuilt_count > MAX_LOGGED_REBUILDS)
        log_warn("rebuilding %zu consume queues in all", check.rebuilt_count);
    *rebuild_from = check.rebuild_from;
    return ok;
}

static bool restart_all(struct queues *queues, struct bytes saved, struct error *err)
{
    uint64_t entries_per_file = queues->entries_per_file;
    forget_all(queues);
    bool ok = !saved.data || restore(queues, saved, err);
    queues->entries_per_file = entries_per_file;
    for (size_t i = 0; i < queues->all.count; i++) {
        struct queue *queue = queues->all.items[i];
        queue_restart(queues, queue, queue->extent.next);
        queue->extent.log_first = queue->extent.log_end = queue->extent.log_born = 0;
    }
    return ok;
}

bool queues_save_as_reseeded(const struct queues *queues, const struct store_settings *settings,
                             struct bytes saved, struct buffer *out, struct error *err)
{
    struct queues *scratch = queues_new(queues->loop, "", settings);
    scratch->entries_per_file = queues->entries_per_file;
    bool ok = restart_all(scratch, saved, err);
    queues_save(scratch, out);
    queues_free(scratch);
    return ok;
}

bool queues_reseed(struct queues *queues, struct bytes saved, struct error *err)
{
    struct name_list topics = {0};
    bool ok = restart_all(queues, saved, err) && folder_list(queues->folder, &topics, err);
    for (size_t i = 0; ok && i < topics.count; i++) {
        char *path = text_format("%s/%s", queues->folder, topics.names[i]);
        ok = folder_remove(path, err);
        free(path);
    }
    name_list_free(&topics);
    queues->unsynced.too_many = true;
    return ok;
}
