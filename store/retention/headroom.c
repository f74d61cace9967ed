#include "store/retention/headroom.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/bytes.h"
#include "common/memory.h"
#include "store/log/disk.h"

static char *headroom_path(const char *root)
{
    return text_format("%s/headroom", root);
}

/* By its blocks, as a copy of the store may have made the file sparse. */
static uint64_t held_bytes(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? (uint64_t)status.st_blocks * S_BLKSIZE : 0;
}

void headroom_take(const char *root, uint64_t segment_bytes)
{
    struct disk_space disk = disk_measure(root);
    uint64_t margin = disk_margin_bytes(disk), wanted = MIN_OF(margin / 2, segment_bytes);
    char *path = headroom_path(root);
    uint64_t held = held_bytes(path);
    bool should_grow = held < wanted && disk.free_bytes >= wanted - held + margin / 4;
    int fd = should_grow ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644) : -1;
    if (fd >= 0) {
        /* After a failure, the next survey tries again. */
        (void)fallocate(fd, 0, 0, (off_t)wanted);
        close(fd);
    }
    free(path);
}

void headroom_give_up(const char *root)
{
    char *path = headroom_path(root);
    (void)unlink(path);
    free(path);
}
