#include "store/index/catalog.h"

#include <inttypes.h>
#include <time.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/pack.h"

#define CHECKPOINT_VERSION 1
#define CHECKPOINT_MAX_BYTES ((size_t)64 << 20)
#define NAME_DIGITS 17

static struct bytes name_of(const struct index_file *file)
{
    return bytes_of(strrchr(file->path, '/') + 1);
}

static struct index_file *last_file(const struct catalog *catalog)
{
    return catalog->file_count > 0 ? catalog->files[catalog->file_count - 1] : NULL;
}

static struct index_file *push_file(struct catalog *catalog, const char *name)
{
    struct index_file *file = NEW(struct index_file);
    file->path = text_format("%s/%s", catalog->folder, name);
    file->slot_count = catalog->slot_count;
    file->entry_count = catalog->entry_count;
    catalog->files =
        reallocate(catalog->files, catalog->file_count + 1, sizeof(struct index_file *));
    catalog->files[catalog->file_count++] = file;
    return file;
}

static void forget_file(struct catalog *catalog, size_t position)
{
    if (position + 1 == catalog->file_count) {
        appender_free(catalog->appender);
        catalog->appender = NULL;
    }
    free(catalog->files[position]->path);
    free(catalog->files[position]);
    catalog->file_count--;
    memmove(catalog->files + position, catalog->files + position + 1,
            (catalog->file_count - position) * sizeof(struct index_file *));
}

static bool remove_file(struct catalog *catalog, size_t position, struct error *err)
{
    if (!folder_remove(catalog->files[position]->path, err))
        return false;
    forget_file(catalog, position);
    return true;
}

void catalog_forget(struct catalog *catalog)
{
    while (catalog->file_count > 0)
        forget_file(catalog, catalog->file_count - 1);
    free(catalog->files);
    catalog->files = NULL;
}

static bool write_checkpoint(struct catalog *catalog, struct error *err)
{
    struct buffer out = {0};
    pack_map(&out, 3);
    pack_int_field(&out, "version", CHECKPOINT_VERSION);
    pack_int_field(&out, "indexedEnd", (int64_t)catalog->indexed_end);
    pack_text(&out, BYTES("files"));
    pack_array(&out, catalog->file_count);
    for (size_t i = 0; i < catalog->file_count; i++) {
        const struct index_file *file = catalog->files[i];
        pack_map(&out, 7);
        pack_text_field(&out, "name", name_of(file));
        pack_int_field(&out, "slots", file->slot_count);
        pack_int_field(&out, "entries", file->entry_count);
        pack_int_field(&out, "nextEntry", file->header.next_entry);
        pack_int_field(&out, "lastOffset", (int64_t)file->header.last_offset);
        pack_int_field(&out, "slotSum", file->slot_sum);
        pack_bool_field(&out, "suspect", file->slots_are_suspect);
    }
    bool ok = (!file_exists(catalog->folder) || folder_sync(catalog->folder, err)) &&
              file_replace(catalog->checkpoint_path, buffer_bytes(&out), err);
    buffer_free(&out);
    if (ok)
        catalog->saved_end = catalog->indexed_end;
    return ok;
}

static bool finish_appending(struct catalog *catalog, struct error *err)
{
    if (catalog->appender && !appender_commit(catalog->appender, err))
        return false;
    appender_free(catalog->appender);
    catalog->appender = NULL;
    return true;
}

bool catalog_save(struct catalog *catalog, struct error *err)
{
    return finish_appending(catalog, err) && write_checkpoint(catalog, err);
}

bool catalog_cut(struct catalog *catalog, uint64_t log_end, struct error *err)
{
    struct index_file *last;
    while ((last = last_file(catalog)) && last->header.first_offset >= log_end)
        if (!remove_file(catalog, catalog->file_count - 1, err))
            return false;
    if (!finish_appending(catalog, err) ||
        (last && last->header.last_offset >= log_end && !index_file_cut(last, log_end, err)))
        return false;
    catalog->checked_end = MAX_OF(catalog->checked_end, catalog->indexed_end);
    catalog->indexed_end = MIN_OF(catalog->indexed_end, log_end);
    if (catalog->damaged_at >= log_end)
        catalog->damaged_at = NO_DAMAGE;
    return write_checkpoint(catalog, err);
}

/* The last record may have more keys than the files hold, so indexing starts again with it. */
static uint64_t last_indexed_offset(const struct catalog *catalog)
{
    return catalog->file_count > 0 ? last_file(catalog)->header.last_offset : 0;
}

bool catalog_discard_from(struct catalog *catalog, size_t position, struct error *err)
{
    while (catalog->file_count > position)
        if (!remove_file(catalog, catalog->file_count - 1, err))
            return false;
    return catalog_cut(catalog, last_indexed_offset(catalog), err);
}

bool catalog_expire(struct catalog *catalog, uint64_t log_first, struct reclaimer *reclaimer,
                    struct error *err)
{
    while (catalog->file_count > 1 && catalog->files[0]->header.last_offset < log_first) {
        int held = reclaimer_hold(catalog->files[0]->path);
        bool ok = remove_file(catalog, 0, err);
        reclaimer_take(reclaimer, held);
        if (!ok)
            return false;
    }
    return true;
}

struct loading {
    struct catalog *catalog;
    const msgpack_object *listed;
    size_t listed_position;
    bool crashed;
    bool is_as_listed;
    bool has_gap; /* The files from here on do not continue those before. */
};

/* The checkpoint's entry for this name, if any. NULL for a name passes all that are left. */
static const msgpack_object *pass_listed(struct loading *loading, const char *name)
{
    const msgpack_object *item;
    while ((item = packed_item(loading->listed, loading->listed_position))) {
        struct bytes listed_name = packed_bytes_field(item, "name");
        int order = name && listed_name.size == NAME_DIGITS
                        ? memcmp(listed_name.data, name, NAME_DIGITS)
                        : -1;
        if (order > 0)
            break;
        loading->listed_position++;
        if (order == 0)
            return item;
        if ((uint64_t)packed_int_field(item, "lastOffset", 0) >=
            commitlog_first(loading->catalog->log)) {
            log_warn("the index file %.*s is missing; indexing again", BYTES_ARG(listed_name));
            loading->has_gap = true;
            loading->is_as_listed = false;
        }
    }
    return NULL;
}

static uint32_t listed_count(const msgpack_object *listed, const char *key, uint32_t fallback)
{
    int64_t count = packed_int_field(listed, key, 0);
    return count > 0 && count <= INT32_MAX ? (uint32_t)count : fallback;
}

static bool load_file(struct loading *loading, struct index_file *file,
                      const msgpack_object *listed, struct error *err)
{
    file->slot_count = listed_count(listed, "slots", file->slot_count);
    file->entry_count = listed_count(listed, "entries", file->entry_count);
    if (!index_file_read_header(file, err))
        return false;
    if (file->header.next_entry == packed_int_field(listed, "nextEntry", 0) &&
        file->header.last_offset == (uint64_t)packed_int_field(listed, "lastOffset", 0)) {
        file->slot_sum = packed_int_field(listed, "slotSum", -1);
        file->slots_are_suspect = packed_bool_field(listed, "suspect", false);
        return true;
    }
    /* Apache's broker wrote it, or we did just before a crash. */
    loading->is_as_listed = false;
    file->slot_sum = -1;
    file->slots_are_suspect = loading->crashed;
    return file->header.next_entry > packed_int_field(listed, "nextEntry", 0) ||
           index_file_damaged(file, err);
}

static bool load_or_remove(struct loading *loading, const char *name, struct error *err)
{
    struct catalog *catalog = loading->catalog;
    const msgpack_object *listed = pass_listed(loading, name);
    uint64_t previous_offset = last_indexed_offset(catalog);
    struct index_file *file = push_file(catalog, name);
    if (!loading->has_gap) {
        if (load_file(loading, file, listed, err) &&
            (file->header.first_offset >= previous_offset || index_file_damaged(file, err)))
            return true;
        if (err->system_code != INDEX_DAMAGED)
            return false;
        if (listed || file->header.next_entry > 1)
            log_warn("%s; indexing again", err->text);
        loading->has_gap = true;
    }
    loading->is_as_listed = loading->is_as_listed && !listed;
    return remove_file(catalog, catalog->file_count - 1, err);
}

static bool load_files(struct catalog *catalog, const msgpack_object *checkpoint, uint64_t log_end,
                       bool crashed, struct error *err)
{
    int64_t version = packed_int_field(checkpoint, "version", 0);
    if (version > CHECKPOINT_VERSION)
        return error_set(err, "%s has version %" PRId64 ", newer than our %d",
                         catalog->checkpoint_path, version, CHECKPOINT_VERSION);
    struct loading loading = {catalog, packed_field(checkpoint, "files"), 0, crashed};
    loading.is_as_listed = loading.listed != NULL;
    struct name_list names = {0};
    bool ok = folder_list(catalog->folder, &names, err);
    for (size_t i = 0; ok && i < names.count; i++)
        if (strlen(names.names[i]) == NAME_DIGITS &&
            strspn(names.names[i], "0123456789") == NAME_DIGITS)
            ok = load_or_remove(&loading, names.names[i], err);
    name_list_free(&names);
    if (!ok)
        return false;
    pass_listed(&loading, NULL);

    uint64_t end = loading.is_as_listed ? (uint64_t)packed_int_field(checkpoint, "indexedEnd", 0)
                                        : last_indexed_offset(catalog);
    catalog->indexed_end = catalog->saved_end = end;
    bool is_whole = catalog->file_count > 0 ? last_indexed_offset(catalog) < end
                                            : loading.is_as_listed || !checkpoint;
    return (is_whole && end <= log_end) || catalog_cut(catalog, MIN_OF(end, log_end), err);
}

bool catalog_load(struct catalog *catalog, uint64_t log_end, bool crashed, struct error *err)
{
    catalog_forget(catalog);
    struct buffer content = {0};
    msgpack_unpacked unpacked;
    bool has_checkpoint =
        file_read(catalog->checkpoint_path, CHECKPOINT_MAX_BYTES, &content, err) &&
        unpack(buffer_bytes(&content), &unpacked, err);
    bool ok = load_files(catalog, has_checkpoint ? &unpacked.data : NULL, log_end, crashed, err);
    if (has_checkpoint)
        msgpack_unpacked_destroy(&unpacked);
    buffer_free(&content);
    return ok;
}

/* Local time as yyyyMMddHHmmssSSS, and after the last name even if the clock is not. */
static int64_t next_name(const struct catalog *catalog)
{
    int64_t now_ms = wall_ms(), name = 0, last = 0;
    time_t seconds = now_ms / 1000;
    struct tm local;
    char digits[32];
    if (localtime_r(&seconds, &local) && strftime(digits, sizeof digits, "%Y%m%d%H%M%S", &local))
        (void)bytes_to_int(bytes_of(digits), &name);
    if (catalog->file_count > 0)
        (void)bytes_to_int(name_of(last_file(catalog)), &last);
    return MAX_OF(name * 1000 + now_ms % 1000, last + 1);
}

static bool start_appending(struct catalog *catalog, struct error *err)
{
    struct index_file *file = last_file(catalog);
    int fd;
    bool has_room = file && file->header.next_entry < file->entry_count;
    if (has_room) {
        fd = index_file_check(file, err) ? index_file_open(file, err) : -1;
    } else {
        if (!folder_create(catalog->folder, err))
            return false;
        char *name = text_format("%017" PRId64, next_name(catalog));
        file = push_file(catalog, name);
        free(name);
        file->header.next_entry = 1;
        file->is_checked = true;
        fd = index_file_create(file, err);
    }
    catalog->appender = fd >= 0 ? appender_new(file, fd, !has_room, err) : NULL;
    return catalog->appender != NULL;
}

bool catalog_add(struct catalog *catalog, const struct index_key *keys, size_t count,
                 struct error *err)
{
    while (count > 0) {
        if (!catalog->appender && !start_appending(catalog, err))
            return false;
        struct index_file *file = last_file(catalog);
        size_t part = MIN_OF(count, file->entry_count - file->header.next_entry);
        if (!appender_add(catalog->appender, keys, part, err))
            return false;
        catalog->indexed_end = file->header.last_offset;
        if (file->header.next_entry == file->entry_count && !catalog_save(catalog, err))
            return false;
        keys += part;
        count -= part;
    }
    return true;
}
