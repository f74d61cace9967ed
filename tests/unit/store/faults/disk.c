#include "tests/unit/store/faults/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"
#include "common/table.h"

#define SECTOR_BYTES 512
#define FOLDER_SIZE UINT32_MAX

/* An inode. Holding it open keeps it readable after deletion, and its number from being reused. */
struct node {
    int fd;
    bool is_folder;
    bool is_segment;
    /* Linux marks pages clean after a failed sync, so the next one succeeds without writing them.
     */
    bool has_failed_sync;
    struct buffer safe_bytes;
    struct table safe_names;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    struct node *root;
    struct table nodes;
    step_hook hook;
    void *arg;
} disk;

static struct node *node_at(const char *path)
{
    struct stat status;
    int fd = open(path, O_RDONLY);
    if (fd < 0)
        return NULL;
    INVARIANT(fstat(fd, &status) == 0);
    struct bytes key = {(const uint8_t *)&status.st_ino, sizeof status.st_ino};
    struct node *node = table_get(&disk.nodes, key);
    if (node) {
        close(fd);
        return node;
    }
    node = NEW(struct node);
    node->fd = fd;
    node->is_folder = S_ISDIR(status.st_mode);
    char *real_path = realpath(path, NULL);
    node->is_segment = real_path && strstr(real_path, "/commitlog/");
    free(real_path);
    table_put(&disk.nodes, key, node);
    return node;
}

static struct node *node_in(int fd, const char *name)
{
    char *path = text_format("/proc/self/fd/%d%s%s", fd, *name ? "/" : "", name);
    struct node *node = node_at(path);
    free(path);
    return node;
}

static void read_names(const struct node *folder, struct table *names)
{
    char *path = text_format("/proc/self/fd/%d", folder->fd);
    struct name_list list;
    struct error err;
    INVARIANT(folder_list(path, &list, &err));
    table_clear(names, NULL);
    for (size_t i = 0; i < list.count; i++) {
        struct node *node = node_in(folder->fd, list.names[i]);
        if (node)
            table_put(names, bytes_of(list.names[i]), node);
    }
    name_list_free(&list);
    free(path);
}

static void read_bytes(const struct node *file, struct buffer *bytes)
{
    size_t size = (size_t)lseek(file->fd, 0, SEEK_END);
    bytes->size = 0;
    ssize_t count = pread(file->fd, buffer_reserve(bytes, size + 1), size, 0);
    INVARIANT(count >= 0);
    bytes->size = (size_t)count;
}

static void make_safe(struct node *node, bool with_contents)
{
    if (!node->is_folder) {
        if (!node->has_failed_sync)
            read_bytes(node, &node->safe_bytes);
        return;
    }
    read_names(node, &node->safe_names);
    if (with_contents)
        TABLE_FOREACH (cursor, &node->safe_names)
            make_safe(cursor.value, true);
}

void disk_hold(bool held)
{
    if (held)
        pthread_mutex_lock(&lock);
    else
        pthread_mutex_unlock(&lock);
}

void disk_attach(const char *root, step_hook hook, void *arg)
{
    disk.root = node_at(root);
    disk.hook = hook;
    disk.arg = arg;
    make_safe(disk.root, true);
}

static void node_free(void *value)
{
    struct node *node = value;
    close(node->fd);
    buffer_free(&node->safe_bytes);
    table_clear(&node->safe_names, NULL);
    free(node);
}

void disk_detach(void)
{
    table_clear(&disk.nodes, node_free);
    disk.root = NULL;
}

static bool survives(enum fate fate, unsigned *seed)
{
    return fate == REORDERED ? rand_r(seed) % 2 : fate != ALL_DROPPED;
}

static void resize_with_zeros(struct buffer *bytes, size_t size)
{
    if (size > bytes->size)
        memset(buffer_reserve(bytes, size - bytes->size), 0, size - bytes->size);
    bytes->size = size;
}

static size_t tearing_point(struct bytes safe, struct bytes now, unsigned *seed)
{
    size_t low = 0;
    size_t high = now.size;
    while (low < high && safe.data[low] == now.data[low])
        low++;
    while (low < high && safe.data[high - 1] == now.data[high - 1])
        high--;
    return low == high ? low : low + (size_t)rand_r(seed) % (high - low);
}

static void bytes_after_crash(const struct node *file, enum fate fate, unsigned *seed,
                              struct buffer *out)
{
    struct buffer now = {0};
    read_bytes(file, &now);
    buffer_add(out, buffer_bytes(&file->safe_bytes));
    if (survives(fate, seed))
        resize_with_zeros(out, now.size);
    size_t shared = MIN_OF(out->size, now.size);
    if (fate == TORN)
        shared = tearing_point(buffer_bytes(out), buffer_bytes(&now), seed);
    for (size_t at = 0; at < shared; at += SECTOR_BYTES)
        if (survives(fate, seed))
            memcpy(out->data + at, now.data + at, MIN_OF(SECTOR_BYTES, shared - at));
    buffer_free(&now);
}

/* An entry is a path with its NUL, a size, a count of bytes, and those bytes. Zeros follow them. */
static void add_entry(struct buffer *image, const char *path, size_t size, struct bytes content)
{
    while (content.size > 0 && content.data[content.size - 1] == 0)
        content.size--;
    uint8_t sizes[8];
    store_be32(sizes, (uint32_t)size);
    store_be32(sizes + 4, (uint32_t)content.size);
    buffer_add(image, (struct bytes){(const uint8_t *)path, strlen(path) + 1});
    buffer_add(image, (struct bytes){sizes, sizeof sizes});
    buffer_add(image, content);
}

static void add_folder(const struct node *folder, const char *path, enum fate fate, unsigned *seed,
                       struct buffer *image);

static void add_node(const struct node *node, const char *folder, struct bytes name, enum fate fate,
                     unsigned *seed, struct buffer *image)
{
    char *path = text_format("%s/%.*s", folder, BYTES_ARG(name));
    struct buffer content = {0};
    if (node->is_folder) {
        add_entry(image, path, FOLDER_SIZE, NO_BYTES);
        add_folder(node, path, fate, seed, image);
    } else {
        bytes_after_crash(node, fate, seed, &content);
        add_entry(image, path, content.size, buffer_bytes(&content));
    }
    buffer_free(&content);
    free(path);
}

static void add_folder(const struct node *folder, const char *path, enum fate fate, unsigned *seed,
                       struct buffer *image)
{
    struct table now = {0};
    read_names(folder, &now);
    TABLE_FOREACH (cursor, &now) {
        const struct node *node =
            survives(fate, seed) ? cursor.value : table_get(&folder->safe_names, cursor.key);
        if (node)
            add_node(node, path, cursor.key, fate, seed, image);
    }
    TABLE_FOREACH (cursor, &folder->safe_names)
        if (!table_get(&now, cursor.key) && !survives(fate, seed))
            add_node(cursor.value, path, cursor.key, fate, seed, image);
    table_clear(&now, NULL);
}

void disk_image(enum fate fate, unsigned *seed, struct buffer *image)
{
    add_folder(disk.root, "", fate, seed, image);
}

void image_unpack(struct bytes image, const char *folder)
{
    while (image.size > 0) {
        char *path = text_format("%s%s", folder, (const char *)image.data);
        image = bytes_after(image, strlen((const char *)image.data) + 1);
        uint32_t size = load_be32(image.data);
        struct bytes content = {image.data + 8, load_be32(image.data + 4)};
        image = bytes_after(image, 8 + content.size);
        if (size == FOLDER_SIZE) {
            INVARIANT(mkdir(path, 0755) == 0);
        } else {
            struct error err;
            int fd = open(path, O_WRONLY | O_CREAT, 0644);
            INVARIANT(ftruncate(fd, size) == 0 && file_write_at(fd, path, content, 0, &err));
            close(fd);
        }
        free(path);
    }
}

/* Takes the lock. False, with errno set, if the step is to fail. */
static bool begin_step(const char *call)
{
    pthread_mutex_lock(&lock);
    int code = disk.root ? disk.hook(disk.arg, call) : 0;
    errno = code;
    return code == 0;
}

static ssize_t end_step(ssize_t result)
{
    pthread_mutex_unlock(&lock);
    return result;
}

/* No sync reaches the real disk, which keeps the test fast. */
static int sync_step(const char *call, int fd, bool whole_disk)
{
    bool ok = begin_step(call);
    int code = errno;
    struct node *node = !disk.root ? NULL : whole_disk ? disk.root : node_in(fd, "");
    if (node && ok)
        make_safe(node, whole_disk);
    else if (node)
        node->has_failed_sync = node->is_segment;
    errno = code;
    return (int)end_step(ok ? 0 : -1);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
 */
#define WRAP(type, name, parameters, body)                                                         \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return (type)(body);                                                                       \
    }
#define STEP(name, ...) end_step(begin_step(#name) ? __real_##name(__VA_ARGS__) : -1)

WRAP(ssize_t, pwrite64, (int fd, const void *data, size_t size, off_t at),
     STEP(pwrite64, fd, data, size, at))
WRAP(ssize_t, pwritev64, (int fd, const struct iovec *pieces, int count, off_t at),
     STEP(pwritev64, fd, pieces, count, at))
WRAP(int, ftruncate64, (int fd, off_t size), STEP(ftruncate64, fd, size))
WRAP(int, fallocate64, (int fd, int mode, off_t at, off_t size),
     STEP(fallocate64, fd, mode, at, size))
WRAP(int, posix_fallocate64, (int fd, off_t at, off_t size),
     end_step(begin_step("posix_fallocate") ? __real_posix_fallocate64(fd, at, size) : errno))
WRAP(int, rename, (const char *from, const char *to), STEP(rename, from, to))
WRAP(int, unlink, (const char *path), STEP(unlink, path))
WRAP(int, remove, (const char *path), STEP(remove, path))
WRAP(int, fsync, (int fd), sync_step("fsync", fd, false))
WRAP(int, fdatasync, (int fd), sync_step("fdatasync", fd, false))
WRAP(int, syncfs, (int fd), sync_step("syncfs", fd, true))
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses) */
