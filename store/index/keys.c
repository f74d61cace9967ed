/* From records to keys, and from a key back to records. */
#include <unistd.h>

#include "common/log.h"
#include "common/memory.h"
#include "store/index/catalog.h"
#include "store/index/record_keys.h"
#include "store/log/damage.h"
#include "store/log/fetch.h"
#include "store/properties.h"

#define BATCH_KEYS 1024
#define WINDOW_ENTRIES 64

static int32_t topic_hash(struct bytes topic)
{
    return (int32_t)((uint32_t)java_hash(topic) * 31 + '#');
}

static uint32_t key_hash(int32_t of_topic, struct bytes key)
{
    int32_t hash = java_hash_more(of_topic, key);
    return hash == INT32_MIN ? 0 : (uint32_t)abs(hash);
}

struct key_batch {
    struct catalog *catalog;
    uint64_t stop_offset;
    bool ok;
    struct error err;
    size_t count;
    struct index_key keys[BATCH_KEYS];
};

static bool add_batch(struct key_batch *batch)
{
    batch->ok = batch->ok && catalog_add(batch->catalog, batch->keys, batch->count, &batch->err);
    batch->count = 0;
    return batch->ok;
}

static bool collect_keys(void *arg, const struct record *record)
{
    struct key_batch *batch = arg;
    if (record->offset >= batch->stop_offset)
        return false;
    struct record_keys keys = record_keys_of(record);
    int32_t of_topic = topic_hash(record->topic);
    struct bytes key;
    while (record_keys_next(&keys, &key)) {
        if (batch->count == BATCH_KEYS && !add_batch(batch))
            return false;
        batch->keys[batch->count++] =
            (struct index_key){key_hash(of_topic, key), record->offset, record->store_ms};
    }
    return true;
}

bool catalog_catch_up(struct catalog *catalog, uint64_t end, uint64_t max_bytes, struct error *err)
{
    uint64_t offset = MAX_OF(catalog->indexed_end, commitlog_first(catalog->log));
    struct key_batch *batch = allocate(sizeof *batch);
    batch->catalog = catalog;
    batch->stop_offset = offset + MIN_OF(max_bytes, UINT64_MAX - offset);
    batch->ok = true;
    batch->count = 0;
    struct fetch_walk walk = {collect_keys, batch, offset, end, catalog->checked_end};
    bool ok = fetch_each(catalog->log, &walk, err) && add_batch(batch);
    catalog->damaged_at = MIN_OF(catalog->damaged_at, walk.damaged_at);
    if (!batch->ok)
        *err = batch->err;
    if (ok)
        catalog->indexed_end = walk.offset;
    free(batch);
    return ok;
}

struct key_search {
    struct catalog *catalog;
    const struct key_query *query;
    uint32_t hash;
    struct key_matches *matches; /* Newest first, until the end. */
    size_t bytes;
    bool is_full;
    uint64_t last_offset; /* A record may have a key twice. */

    /* A common key's entries lie close together. */
    uint32_t window_first;
    uint32_t window_count;
    uint8_t window[WINDOW_ENTRIES * INDEX_ENTRY_BYTES];
};

static void keep(struct key_search *search, struct slice slice)
{
    struct key_matches *matches = search->matches;
    search->bytes += slice.bytes.size;
    if (matches->count > 0 && search->bytes > search->query->max_bytes) {
        search->is_full = true;
        slice_release(&slice);
        return;
    }
    if ((matches->count & (matches->count + 1)) == 0)
        matches->records = reallocate(matches->records, 2 * matches->count + 1, sizeof slice);
    matches->records[matches->count++] = slice;
    search->is_full = matches->count >= search->query->max_records;
}

static bool try_record(struct key_search *search, const struct index_file *file, uint64_t offset,
                       struct error *err)
{
    struct record record;
    struct slice slice;
    uint64_t before = search->query->before_offset;
    if (offset == search->last_offset || (before && offset >= before))
        return true;
    search->last_offset = offset;
    struct commitlog *log = search->catalog->log;
    struct log_damage damage;
    enum read_status status = fetch_intact(log, offset, &record, &slice, err);
    if (status == READ_GONE)
        return true;
    if (status != READ_OK && err->system_code != 0)
        return false;
    if (status != READ_OK)
        return log_damage_at(log, offset, search->catalog->indexed_end, &damage)
                   ? log_damage_error(log, offset, err)
                   : index_file_damaged(file, err);
    if (key_query_matches(search->query, &record))
        keep(search, slice);
    else
        slice_release(&slice);
    return true;
}

static bool read_entry(struct key_search *search, const struct index_file *file, int fd,
                       uint32_t number, struct index_entry *entry, struct error *err)
{
    if (number - search->window_first >= search->window_count) {
        search->window_count = MIN_OF(WINDOW_ENTRIES, number);
        search->window_first = number - search->window_count + 1;
        if (!index_file_read(file, fd, index_entry_position(file, search->window_first),
                             (size_t)search->window_count * INDEX_ENTRY_BYTES, search->window, err))
            return false;
    }
    *entry = index_entry_load(search->window +
                              (size_t)(number - search->window_first) * INDEX_ENTRY_BYTES);
    return true;
}

static bool newest_in_slot(struct key_search *search, const struct index_file *file, int fd,
                           uint32_t *number, struct error *err)
{
    const struct catalog *catalog = search->catalog;
    uint32_t slot = search->hash % file->slot_count;
    if (catalog->appender && file == catalog->files[catalog->file_count - 1])
        return appender_newest(catalog->appender, slot, number, err);
    uint8_t raw[4] = {0};
    bool ok = index_file_read(file, fd, index_slot_position(slot), sizeof raw, raw, err);
    *number = load_be32(raw);
    return ok;
}

static bool follow_chain(struct key_search *search, const struct index_file *file, int fd,
                         struct error *err)
{
    const struct key_query *query = search->query;
    uint32_t number, above = file->header.next_entry;
    struct index_entry entry;
    search->window_count = 0;
    if (!newest_in_slot(search, file, fd, &number, err))
        return false;
    for (; number > 0 && !search->is_full; above = number, number = entry.previous) {
        if (number >= above)
            return index_file_damaged(file, err);
        if (!read_entry(search, file, fd, number, &entry, err))
            return false;
        if (entry.hash % file->slot_count != search->hash % file->slot_count ||
            entry.offset < file->header.first_offset || entry.offset > file->header.last_offset)
            return index_file_damaged(file, err);
        /* Apache's broker counts the first entry's seconds from the file before. */
        int64_t age_ms = number == 1 ? 0 : (int64_t)entry.seconds * 1000;
        int64_t second_ms = (int64_t)((uint64_t)file->header.first_ms + (uint64_t)age_ms);
        /* An early time ends nothing: it may have come from a clock that was behind. */
        bool may_be_in_range = second_ms > MAX_OF(query->begin_ms, 0) - 1000 &&
                               (age_ms == 0 || second_ms <= query->end_ms);
        if (entry.hash == search->hash && may_be_in_range &&
            !try_record(search, file, entry.offset, err))
            return false;
    }
    return true;
}

static bool search_file(struct key_search *search, struct index_file *file, struct error *err)
{
    uint64_t before = search->query->before_offset;
    if (before && file->header.first_offset >= before)
        return true;
    /* A late first time rules nothing out: it may have come from a clock that was ahead. */
    if (file->header.last_ms >= file->header.first_ms &&
        file->header.last_ms < search->query->begin_ms)
        return true;
    int fd = index_file_check(file, err) ? index_file_open(file, err) : -1;
    if (fd < 0)
        return false;
    bool ok = follow_chain(search, file, fd, err);
    close(fd);
    return ok;
}

bool catalog_find(struct catalog *catalog, const struct key_query *query,
                  struct key_matches *matches, size_t *damaged, struct error *err)
{
    struct key_search search = {.catalog = catalog,
                                .query = query,
                                .hash = key_hash(topic_hash(query->topic), query->key),
                                .matches = matches,
                                .is_full = query->max_records == 0,
                                .last_offset = UINT64_MAX};
    for (size_t i = catalog->file_count; !search.is_full && i-- > 0;) {
        if (search_file(&search, catalog->files[i], err))
            continue;
        *damaged = i;
        while (matches->count > 0)
            slice_release(&matches->records[--matches->count]);
        return false;
    }
    matches->may_have_older = search.is_full;
    if (matches->count == 0 && catalog->damaged_at != NO_DAMAGE &&
        catalog->damaged_at >= commitlog_first(catalog->log)) {
        log_damage_error(catalog->log, catalog->damaged_at, err);
        return error_context(err, "the key may be among records that cannot be read");
    }
    for (size_t low = 0, high = matches->count; low + 1 < high; low++) {
        struct slice swapped = matches->records[low];
        matches->records[low] = matches->records[--high];
        matches->records[high] = swapped;
    }
    if (catalog->file_count > 0) {
        matches->indexed_ms = catalog->files[catalog->file_count - 1]->header.last_ms;
        matches->indexed_offset = catalog->files[catalog->file_count - 1]->header.last_offset;
    }
    return true;
}
