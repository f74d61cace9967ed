#include "store/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"

#define OUR_STAMP "gantry\n"
#define APACHE_STAMP "lock"
#define MARKER_MAX_BYTES 4096

static const char *const loss_texts[] = {
    [NOTHING_LOST] = "",
    [LOST_TORN_TAIL] = "dropped a torn tail\n",
    [LOST_SYNCED_BYTES] = "lost synced bytes\n",
};

/* A name that starts with the prefix, in the folder under the root, shows the format. */
static const struct {
    const char *folder;
    const char *prefix;
    const char *format;
} unreadable_formats[] = {
    {".", "dledger-", "a DLedger log"},
    {"consumequeue", "MANIFEST-0", "consume queues in RocksDB"},
    {"consumequeue_rocksdb", "MANIFEST-0", "consume queues in RocksDB"},
    {"batchconsumequeue", "", "batch consume queues"},
    {"consumequeue/RMQ_SYS_ROCKSDB_TRANS_HALF_TOPIC", "", "transactions in RocksDB"},
    {"compaction/compactionLog", "", "compacted topics"},
    {"config", "tieredStoreMetadata", "messages in tiered storage"},
    {"kvStore", "MANIFEST-0", "POP state in RocksDB"},
    {"config/rdb", "MANIFEST-0", "metadata in RocksDB"},
    {"config/metadata", "MANIFEST-0", "metadata in RocksDB"},
    {"config/topics", "MANIFEST-0", "topics in RocksDB"},
    {"config/subscriptionGroups", "MANIFEST-0", "groups in RocksDB"},
    {"config/consumerOffsets", "MANIFEST-0", "consumer offsets in RocksDB"},
};

/* The path of the first such name, for the caller to free, or NULL. */
static char *find_name(const char *root, const char *folder, const char *prefix)
{
    char *path = text_format("%s/%s", root, folder);
    char *found = NULL;
    struct name_list list;
    struct error ignored;
    if (folder_list(path, &list, &ignored)) {
        for (size_t i = 0; i < list.count && !found; i++)
            if (bytes_start_with(bytes_of(list.names[i]), bytes_of(prefix)))
                found = text_format("%s/%s", path, list.names[i]);
        name_list_free(&list);
    }
    free(path);
    return found;
}

static bool is_topic_folder(const char *root, const char *folder)
{
    char *current = text_format("%s/%s/CURRENT", root, folder);
    bool is_topic = strcmp(folder, "consumequeue") == 0 && !file_exists(current);
    free(current);
    return is_topic;
}

static bool check_format(const char *root, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(unreadable_formats); i++) {
        const char *folder = unreadable_formats[i].folder;
        char *found = is_topic_folder(root, folder)
                          ? NULL
                          : find_name(root, folder, unreadable_formats[i].prefix);
        if (!found)
            continue;
        error_set(err, "the store holds %s (%s), which GantryMQ cannot read",
                  unreadable_formats[i].format, found);
        free(found);
        return error_hint(err, "nothing was changed; give this node an empty storePathRootDir");
    }
    return true;
}

static char *root_path(const struct store_settings *settings)
{
    if (*settings->root_path)
        return text_duplicate(settings->root_path);
    const char *home = getenv("HOME");
    if (!home || !*home) {
        const struct passwd *user = getpwuid(getuid());
        home = user ? user->pw_dir : ".";
    }
    return text_format("%s/store", home);
}

static bool marker_starts_with(const char *root, const char *name, struct bytes prefix)
{
    char *path = text_format("%s/%s", root, name);
    struct buffer content = {0};
    struct error ignored;
    bool matches = file_read(path, MARKER_MAX_BYTES, &content, &ignored) &&
                   bytes_start_with(buffer_bytes(&content), prefix);
    buffer_free(&content);
    free(path);
    return matches;
}

static void read_markers(struct store_folder *folder)
{
    const char *root = folder->root;
    folder->loss = NOTHING_LOST;
    folder->was_open = marker_starts_with(root, "abort", BYTES(""));
    for (enum loss loss = LOST_TORN_TAIL; loss <= LOST_SYNCED_BYTES; loss++)
        if (marker_starts_with(root, "abort", bytes_of(loss_texts[loss])))
            folder->loss = loss;
    folder->apache_ran = marker_starts_with(root, "lock", BYTES(APACHE_STAMP));
    folder->is_stamped = marker_starts_with(root, "lock", BYTES(OUR_STAMP));
}

bool store_folder_find(struct store_folder *folder, const struct store_settings *settings,
                       struct error *err)
{
    char *root = root_path(settings);
    *folder = (struct store_folder){
        .root = root,
        .commitlog = *settings->commitlog_path ? text_duplicate(settings->commitlog_path)
                                               : text_format("%s/commitlog", root),
        .lock_fd = -1,
        .commitlog_fd = -1,
    };
    if (strchr(settings->commitlog_path, ','))
        return error_set(err,
                         "storePathCommitLog names several folders, and only one is supported");
    read_markers(folder);
    return check_format(root, err);
}

static bool lock_commitlog(struct store_folder *folder, struct error *err)
{
    folder->commitlog_fd = open(folder->commitlog, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->commitlog_fd < 0)
        return error_from_errno(err, errno, "cannot open %s", folder->commitlog);
    if (flock(folder->commitlog_fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno != EWOULDBLOCK)
        return error_from_errno(err, errno, "cannot lock %s", folder->commitlog);
    error_set(err, "another node is using %s", folder->commitlog);
    return error_hint(err, "give each node a storePathCommitLog of its own");
}

bool store_folder_create_log(struct store_folder *folder, struct error *err)
{
    return folder->commitlog_fd >= 0 ||
           (folder_create(folder->commitlog, err) && lock_commitlog(folder, err));
}

bool store_folder_open(struct store_folder *folder, const struct store_settings *settings,
                       struct error *err)
{
    if (!store_folder_find(folder, settings, err) || !folder_create(folder->root, err))
        return false;
    char *lock = text_format("%s/lock", folder->root);
    folder->lock_fd = file_lock(lock, err);
    free(lock);
    if (folder->lock_fd < 0) {
        if (err->system_code == EAGAIN)
            error_hint(err, "a node is running on this store");
        return false;
    }
    read_markers(folder); /* The last holder may have changed them until now. */
    return !file_exists(folder->commitlog) || lock_commitlog(folder, err);
}

bool store_folder_is_locked(const struct store_folder *folder)
{
    char *path = text_format("%s/lock", folder->root);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    free(path);
    if (fd < 0)
        return false;
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};
    bool is_locked = fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(fd);
    return is_locked;
}

void store_folder_close(struct store_folder *folder)
{
    if (folder->lock_fd >= 0)
        close(folder->lock_fd);
    if (folder->commitlog_fd >= 0)
        close(folder->commitlog_fd);
    free(folder->commitlog);
    free(folder->root);
}

bool store_folder_mark_open(const struct store_folder *folder, enum loss loss, struct error *err)
{
    char *path = text_format("%s/abort", folder->root);
    bool ok = file_replace(path, bytes_of(loss_texts[loss]), err);
    free(path);
    return ok;
}

bool store_folder_mark_closed(const struct store_folder *folder, struct error *err)
{
    char *path = text_format("%s/abort", folder->root);
    bool ok = folder_remove(path, err) && folder_sync(folder->root, err);
    free(path);
    return ok;
}

/* In place, as replacing the file would let go of the lock. */
bool store_folder_stamp(const struct store_folder *folder, struct error *err)
{
    char *path = text_format("%s/lock", folder->root);
    bool ok = file_write_at(folder->lock_fd, path, BYTES(OUR_STAMP), 0, err) &&
              (fsync(folder->lock_fd) == 0 || error_from_errno(err, errno, "cannot sync %s", path));
    free(path);
    return ok;
}

bool store_folder_has_config(const struct store_folder *folder)
{
    char *found = find_name(folder->root, "config", "topics.json");
    bool has_config = found != NULL;
    free(found);
    return has_config;
}
