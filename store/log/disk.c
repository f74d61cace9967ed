#include "store/log/disk.h"

#include <sys/statvfs.h>

#include "common/bytes.h"

#define MARGIN_MAX_BYTES (UINT64_C(256) << 20)
#define MARGIN_SHARE 16

struct disk_space disk_measure(const char *folder)
{
    struct statvfs status;
    if (statvfs(folder, &status) != 0)
        return (struct disk_space){0};
    uint64_t used_bytes = (uint64_t)(status.f_blocks - status.f_bfree) * status.f_frsize;
    uint64_t free_bytes = (uint64_t)status.f_bavail * status.f_frsize;
    return (struct disk_space){used_bytes + free_bytes, free_bytes};
}

int64_t disk_used_percent(struct disk_space space)
{
    return space.total_bytes ? 100 - (int64_t)(space.free_bytes * 100 / space.total_bytes) : 0;
}

uint64_t disk_margin_bytes(struct disk_space space)
{
    return MIN_OF(space.total_bytes / MARGIN_SHARE, MARGIN_MAX_BYTES);
}
