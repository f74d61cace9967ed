#include "store/checkpoint/files.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/log/segments.h"

#define NAME_DIGITS 20
#define NEWEST_KEPT 3
#define CHECKPOINT_MAX_BYTES (UINT32_C(1) << 31)
#define APACHE_FILE_BYTES 4096

struct checkpoint_entry {
    char *path;
    uint64_t applied;
};

/* Oldest first. */
struct listing {
    char *folder;
    struct checkpoint_entry *entries;
    size_t count;
};

static char *folder_path(const char *root)
{
    return text_format("%s/checkpoints", root);
}

static char *checkpoint_path(const char *root, uint64_t applied, const char *suffix)
{
    return text_format("%s/checkpoints/%020" PRIu64 "%s", root, applied, suffix);
}

static bool list_checkpoints(const char *root, struct listing *out, struct error *err)
{
    *out = (struct listing){.folder = folder_path(root)};
    struct name_list list;
    if (!folder_list(out->folder, &list, err))
        return false;
    out->entries = allocate_zeroed(list.count + 1, sizeof *out->entries);
    for (size_t i = 0; i < list.count; i++) {
        const char *name = list.names[i];
        if (strspn(name, "0123456789") != NAME_DIGITS)
            continue;
        char *path = text_format("%s/%s", out->folder, name);
        const char *suffix = name + NAME_DIGITS;
        if (!*suffix || strcmp(suffix, ".bak") == 0)
            out->entries[out->count++] = (struct checkpoint_entry){path, strtoull(name, NULL, 10)};
        else
            free(path);
    }
    name_list_free(&list);
    return true;
}

static void listing_free(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i].path);
    free(listing->entries);
    free(listing->folder);
}

static bool remove_file(const char *path, struct error *err)
{
    return unlink(path) == 0 || error_from_errno(err, errno, "cannot delete %s", path);
}

bool checkpoint_read(const char *path, struct loaded_checkpoint *out, struct error *err)
{
    out->bytes.size = 0;
    out->found = file_read(path, CHECKPOINT_MAX_BYTES, &out->bytes, err) &&
                 (checkpoint_decode(buffer_bytes(&out->bytes), &out->checkpoint, err) ||
                  error_context(err, "%s", path));
    return out->found;
}

bool checkpoint_write(const char *path, const struct checkpoint *checkpoint, struct error *err)
{
    struct content *encoded = checkpoint_content(checkpoint, content_of_bytes(checkpoint->parts));
    bool ok = file_replace_streamed(path, encoded, err);
    content_free(encoded);
    return ok;
}

static bool is_damage(const struct error *err)
{
    return err->system_code == CAUSE_DAMAGED || err->system_code == EIO;
}

bool checkpoints_visit(const char *root, checkpoint_visitor visit, void *arg, struct error *err)
{
    struct listing listing;
    bool ok = list_checkpoints(root, &listing, err);
    for (size_t i = 0; ok && i < listing.count; i++)
        ok = visit(arg, listing.entries[i].path, err);
    listing_free(&listing);
    return ok;
}

bool checkpoints_find(const char *root, uint64_t end, struct loaded_checkpoint *out,
                      struct error *err)
{
    struct listing listing;
    bool ok = list_checkpoints(root, &listing, err);
    out->found = false;
    for (size_t i = listing.count; ok && !out->found && i-- > 0;) {
        if (listing.entries[i].applied > end)
            continue;
        if (checkpoint_read(listing.entries[i].path, out, err))
            out->found = out->checkpoint.place.parts_end <= end;
        else if (is_damage(err))
            log_warn("%s; trying an older one", err->text);
        else
            ok = false;
    }
    listing_free(&listing);
    return ok;
}

bool checkpoint_starts_log(const struct checkpoint_place *place, struct commitlog *log)
{
    return commitlog_files_end(log) == commitlog_first(log) && place->last_offset == NO_RECORD &&
           place->applied % commitlog_segment_bytes(log) == 0;
}

bool checkpoints_add(const char *root, uint64_t applied, const struct content *encoded,
                     struct error *err)
{
    char *folder = folder_path(root);
    char *path = checkpoint_path(root, applied, "");
    char *twin = checkpoint_path(root, applied, ".bak");
    bool ok = folder_create(folder, err) && file_replace_streamed(path, encoded, err) &&
              (!file_exists(twin) || file_back_up(path, err));
    free(twin);
    free(path);
    free(folder);
    return ok;
}

bool checkpoints_back_up(const char *root, uint64_t applied, struct error *err)
{
    char *path = checkpoint_path(root, applied, "");
    char *twin = checkpoint_path(root, applied, ".bak");
    struct loaded_checkpoint loaded = {0};
    bool ok = checkpoint_read(path, &loaded, err) &&
              (file_exists(twin) || file_replace(twin, buffer_bytes(&loaded.bytes), err));
    buffer_free(&loaded.bytes);
    free(twin);
    free(path);
    return ok;
}

bool checkpoints_prune(const char *root, uint64_t log_first, uint64_t segment_bytes,
                       struct error *err)
{
    struct listing listing;
    bool ok = list_checkpoints(root, &listing, err);
    uint64_t wanted_from = log_first;
    for (size_t i = 0; ok && i + NEWEST_KEPT < listing.count; i++) {
        uint64_t applied = listing.entries[i].applied;
        if (applied >= wanted_from)
            wanted_from = applied - applied % segment_bytes + segment_bytes;
        else
            ok = remove_file(listing.entries[i].path, err);
    }
    listing_free(&listing);
    return ok;
}

static bool cut_checkpoint(const struct checkpoint_entry *entry, uint64_t end, struct error *err)
{
    if (entry->applied > end)
        return remove_file(entry->path, err);
    struct loaded_checkpoint loaded = {0};
    bool ok = checkpoint_read(entry->path, &loaded, err);
    struct checkpoint_place *place = &loaded.checkpoint.place;
    if (ok ? place->parts_end > end : is_damage(err)) {
        ok = remove_file(entry->path, err);
    } else if (ok && place->synced > end) {
        place->synced = end;
        ok = checkpoint_write(entry->path, &loaded.checkpoint, err);
    }
    buffer_free(&loaded.bytes);
    return ok;
}

bool checkpoints_cut(const char *root, uint64_t end, struct error *err)
{
    struct listing listing;
    bool ok = list_checkpoints(root, &listing, err);
    for (size_t i = listing.count; ok && i-- > 0;)
        ok = cut_checkpoint(&listing.entries[i], end, err);
    ok = ok && (listing.count == 0 || folder_sync(listing.folder, err));
    listing_free(&listing);
    return ok;
}

bool checkpoints_clear(const char *root, struct error *err)
{
    char *folder = folder_path(root);
    bool ok = folder_remove(folder, err) && folder_sync(root, err);
    free(folder);
    return ok;
}

bool apache_checkpoint_write(const char *root, const struct checkpoint_place *place,
                             int64_t indexed_ms, struct error *err)
{
    uint8_t content[APACHE_FILE_BYTES] = {0};
    store_be64(content, (uint64_t)place->last_ms);
    store_be64(content + 8, (uint64_t)place->last_ms);
    store_be64(content + 16, (uint64_t)indexed_ms);
    store_be64(content + 32, place->applied);
    char *path = text_format("%s/checkpoint", root);
    bool ok = file_replace(path, (struct bytes){content, sizeof content}, err);
    free(path);
    return ok;
}

int64_t apache_checkpoint_synced_ms(const char *root)
{
    char *path = text_format("%s/checkpoint", root);
    struct buffer content = {0};
    struct error ignored;
    bool ok = file_read(path, CHECKPOINT_MAX_BYTES, &content, &ignored) && content.size >= 8;
    int64_t synced_ms = ok ? (int64_t)load_be64(content.data) : 0;
    buffer_free(&content);
    free(path);
    return synced_ms;
}
