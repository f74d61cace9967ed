#include "store/archive/lost.h"

#include <errno.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"
#include "store/archive/archive.h"

#define CONSENT_FILE "start-without-history"

static bool find_older_object(const char *root, uint64_t log_first, bool *found, struct error *err)
{
    char *path = text_format("%s/" ARCHIVE_FOLDER, root);
    struct name_list files = {0};
    bool ok = folder_list(path, &files, err);
    for (size_t i = 0; ok && i < files.count; i++) {
        struct object_id id;
        *found |= object_name_parse(files.names[i], &id) && id.log_first < log_first;
    }
    name_list_free(&files);
    free(path);
    return ok;
}

bool archive_check_catalog(const struct store_folder *folder, uint64_t checkpointed,
                           uint64_t log_first, bool has_bucket, struct error *err)
{
    if (checkpointed >= log_first || folder->apache_ran || !folder->is_stamped)
        return true;
    bool has_history = has_bucket;
    if (!has_history && !find_older_object(folder->root, log_first, &has_history, err))
        return false;
    char *consent = text_format("%s/" CONSENT_FILE, folder->root);
    bool ok = !has_history || file_exists(consent);
    if (!ok) {
        error_set(err, "the store has lost its checkpoints, which list the archived messages");
        error_hint(err,
                   "if a replica has them, move the store aside and start with an empty one; or "
                   "restore %s; or, to leave those messages to 'gantry restore --topic', create %s",
                   has_bucket ? "from the bucket" : "a backup", consent);
    }
    free(consent);
    return ok;
}

bool archive_forget_consent(const struct store_folder *folder, struct error *err)
{
    char *consent = text_format("%s/" CONSENT_FILE, folder->root);
    bool ok = unlink(consent) == 0 || errno == ENOENT ||
              error_from_errno(err, errno, "cannot remove %s", consent);
    free(consent);
    return ok;
}
