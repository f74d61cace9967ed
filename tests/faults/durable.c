#include "durable.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define ID_SIZE 64

static const char *root_path;
static int copies = -1;
static pthread_mutex_t listing_lock = PTHREAD_MUTEX_INITIALIZER;

/* The time of birth tells apart the files that use one inode number in turn. */
static bool identify(int folder, const char *path, char id[ID_SIZE], struct statx *status)
{
    if (statx(folder, path, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, status) != 0)
        return false;
    if (strcmp(path, root_path) == 0)
        snprintf(id, ID_SIZE, "root");
    else
        snprintf(id, ID_SIZE, "%llu-%lld.%u", status->stx_ino, status->stx_btime.tv_sec,
                 status->stx_btime.tv_nsec);
    return true;
}

static void keep_listing(const char *path, const char *id)
{
    DIR *folder = opendir(path);
    if (!folder)
        return;
    pthread_mutex_lock(&listing_lock);
    int draft = openat(copies, "draft", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    for (struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        char child[ID_SIZE];
        struct statx status;
        const char *name = entry->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
            identify(dirfd(folder), name, child, &status))
            dprintf(draft, "%c %s %s\n", S_ISDIR(status.stx_mode) ? 'd' : 'f', child, name);
    }
    close(draft);
    if (renameat(copies, "draft", copies, id) != 0)
        abort();
    pthread_mutex_unlock(&listing_lock);
    closedir(folder);
}

/* A kill in the middle leaves part of the new content, as a power cut during a sync would. */
static void keep_content(const char *path, const char *id, off_t file_size, off_t offset,
                         size_t size)
{
    int from = open(path, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return;
    int to = openat(copies, id, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (ftruncate(to, file_size) != 0 || lseek(to, offset, SEEK_SET) < 0)
        abort();
    size_t left = size == DURABLE_WHOLE ? (size_t)file_size : size;
    for (ssize_t copied = 1; left > 0 && copied > 0; left -= (size_t)copied) {
        copied = sendfile(to, from, &offset, left);
        if (copied < 0)
            abort();
    }
    close(to);
    close(from);
}

void durable_keep(const char *path, off_t offset, size_t size)
{
    char id[ID_SIZE];
    struct statx status;
    if (copies < 0 || !identify(AT_FDCWD, path, id, &status))
        return;
    if (S_ISDIR(status.stx_mode))
        keep_listing(path, id);
    else
        keep_content(path, id, (off_t)status.stx_size, offset, size);
}

static int keep_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    durable_keep(path, 0, DURABLE_WHOLE);
    return 0;
}

void durable_keep_tree(const char *path)
{
    (void)nftw(path, keep_entry, 16, FTW_PHYS);
}

void durable_start(const char *root)
{
    const char *folder = getenv("DISK_FAULTS_DURABLE");
    if (!folder)
        return;
    root_path = root;
    copies = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (copies < 0)
        abort();
    if (faccessat(copies, "root", F_OK, 0) != 0)
        durable_keep_tree(root);
}
