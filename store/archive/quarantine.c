#include <errno.h>
#include <stdio.h>

#include "common/file.h"
#include "common/memory.h"
#include "common/table.h"
#include "store/archive/archive.h"
#include "store/archive/lifecycle.h"

static bool note_name(void *names, const struct archive_entry *entry, struct error *err)
{
    (void)err;
    char name[OBJECT_NAME_BYTES];
    object_name(&entry->summary.id, name);
    table_put(names, bytes_of(name), names);
    return true;
}

static bool move_file(const char *from, const char *to, const char *name, struct error *err)
{
    char *source = text_format("%s/%s", from, name);
    char *target = text_format("%s/%s", to, name);
    bool ok = folder_create(to, err) && (rename(source, target) == 0 || errno == ENOENT ||
                                         error_from_errno(err, errno, "cannot move %s", source));
    free(source);
    free(target);
    return ok;
}

bool archive_quarantine(const char *root, struct bytes parts, struct error *err)
{
    char *from = text_format("%s/" ARCHIVE_FOLDER, root);
    char *to = text_format("%s/quarantine/" ARCHIVE_FOLDER, root);
    struct table named = {0};
    struct name_list files = {0};
    bool has_moved = false;
    bool ok = archive_saved_visit(parts, note_name, &named, err) && folder_list(from, &files, err);
    for (size_t i = 0; ok && i < files.count; i++) {
        struct object_id id;
        if (!object_name_parse(files.names[i], &id) || table_get(&named, bytes_of(files.names[i])))
            continue;
        ok = move_file(from, to, files.names[i], err);
        has_moved = true;
    }
    ok = ok && (!has_moved || (folder_sync(to, err) && folder_sync(from, err)));
    name_list_free(&files);
    table_clear(&named, NULL);
    free(from);
    free(to);
    return ok;
}
