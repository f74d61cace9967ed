#include "store/checkpoint/spool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"

/* This file, and the two that a reseed writes while it is open. */
#define COPIES_ON_DISK 3

struct spool {
    struct store *store;
    int fd; /* -1 on the heap. */
    void *data;
    size_t size;
};

static void spool_free(void *arg)
{
    struct spool *spool = arg;
    if (spool->fd >= 0) {
        munmap(spool->data, spool->size);
        close(spool->fd);
    } else {
        free(spool->data);
    }
    free(spool);
}

/* Freeing a large file takes long, and may wait for the disk. */
static void release(void *arg)
{
    struct spool *spool = arg;
    if (spool->store->phase == STORE_SERVING)
        workers_run(spool->store->chores, spool_free, NULL, spool);
    else
        spool_free(spool);
}

static struct spooled spooled_of(struct spool made)
{
    struct spool *spool = NEW(struct spool);
    *spool = made;
    return (struct spooled){spool->fd, {{spool->data, spool->size}, release, spool}};
}

static bool has_room(const struct store *store, size_t size)
{
    struct disk_space space = disk_measure(store_root(store));
    return space.free_bytes > disk_margin_bytes(space) + COPIES_ON_DISK * (uint64_t)size;
}

static bool write_piece(void *arg, struct bytes piece)
{
    struct spool *spool = arg;
    struct error unused;
    uint64_t offset = spool->size;
    spool->size += piece.size;
    return file_write_at(spool->fd, "the snapshot", piece, offset, &unused);
}

/* No failure is an error, as the heap will do. */
static bool write_to_file(struct store *store, const struct content *content, struct spool *spool)
{
    if (content->size < SPOOL_MIN_BYTES || !has_room(store, content->size))
        return false;
    *spool = (struct spool){store, open(store_root(store), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)};
    if (spool->fd < 0)
        return false;
    /* Without the sync, a write that failed later would leave other bytes to be read back. */
    bool ok = content_drain(content, write_piece, spool) && fdatasync(spool->fd) == 0;
    spool->data = ok ? mmap(NULL, spool->size, PROT_READ, MAP_SHARED, spool->fd, 0) : MAP_FAILED;
    if (spool->data == MAP_FAILED)
        close(spool->fd);
    return spool->data != MAP_FAILED;
}

struct spooled spool_content(struct store *store, const struct content *content)
{
    struct spool spool;
    if (write_to_file(store, content, &spool))
        return spooled_of(spool);
    struct buffer buffer = {0};
    buffer_reserve(&buffer, content->size);
    content_append(content, &buffer);
    return spooled_of((struct spool){store, -1, buffer.data, buffer.size});
}

struct spooled spool_buffer(struct store *store, struct buffer *buffer)
{
    struct spool spool;
    struct content *content = content_of_bytes(buffer_bytes(buffer));
    if (write_to_file(store, content, &spool))
        free(buffer->data);
    else
        spool = (struct spool){store, -1, buffer->data, buffer->size};
    content_free(content);
    *buffer = (struct buffer){0};
    return spooled_of(spool);
}
