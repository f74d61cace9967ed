#include "node/private_store.h"

#include <errno.h>
#include <sys/stat.h>

#include "common/log.h"
#include "store/folder.h"

static bool shut_others_out(const char *path, struct error *err)
{
    struct stat status;
    return (stat(path, &status) == 0 && (!(status.st_mode & S_IRWXO) ||
                                         chmod(path, status.st_mode & ALLPERMS & ~S_IRWXO) == 0)) ||
           error_from_errno(err, errno, "cannot change the mode of %s", path);
}

void store_keep_private(const struct store_settings *settings)
{
    struct store_folder folder;
    struct error err;
    if (!store_folder_find(&folder, settings, &err) || !shut_others_out(folder.root, &err) ||
        !shut_others_out(folder.commitlog, &err))
        log_warn("other users of this machine may be able to read accounts' secrets: %s", err.text);
    store_folder_close(&folder);
}
