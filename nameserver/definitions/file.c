#include "nameserver/definitions/file.h"

#include <errno.h>
#include <sys/stat.h>

#include "common/checksum.h"
#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"

#define FILE_MAX_BYTES (1 << 30)

static bool take(const char *path, struct bytes file, struct definitions *table, struct error *err)
{
    struct bytes batch;
    if (checksum_strip(file, &batch))
        return definitions_merge_batch(table, batch, err) ||
               error_context(err, "cannot use %s", path);
    log_warn("%s is damaged; the nodes will tell their definitions again", path);
    return true;
}

bool definitions_file_load(const char *folder, struct definitions *table, struct error *err)
{
    char *path = text_format("%s/table", folder);
    struct buffer file = {0};
    bool ok = file_read(path, FILE_MAX_BYTES, &file, err)
                  ? take(path, buffer_bytes(&file), table, err)
                  : err->system_code == ENOENT;
    buffer_free(&file);
    free(path);
    return ok;
}

bool definitions_file_save(const char *folder, const struct sorted_view *snapshot,
                           struct error *err)
{
    if (!folder_create(folder, err))
        return false;
    if (chmod(folder, S_IRWXU) != 0)
        return error_from_errno(err, errno, "cannot make %s private", folder);
    struct buffer file = {0};
    definitions_pack_snapshot(snapshot, &file);
    checksum_append(&file, 0);
    char *path = text_format("%s/table", folder);
    bool ok = file_replace(path, buffer_bytes(&file), err);
    free(path);
    buffer_free(&file);
    return ok;
}

bool definitions_file_mark_first(const char *folder, struct error *err)
{
    char *path = text_format("%s/first", folder);
    bool ok =
        file_exists(path) || (folder_create(folder, err) && file_replace(path, BYTES(""), err));
    free(path);
    return ok;
}

bool definitions_file_is_first(const char *folder)
{
    char *path = text_format("%s/first", folder);
    bool is_first = file_exists(path);
    free(path);
    return is_first;
}
