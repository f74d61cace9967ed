/* store/log/disk.h: how full the disk under a folder is. */
#pragma once

#include <stdint.h>

struct disk_space {
    uint64_t total_bytes; /* Used plus free, so without the blocks kept for root. 0 if unknown. */
    uint64_t free_bytes;
};

/* May wait for the disk. */
struct disk_space disk_measure(const char *folder);
/* Rounded up. */
int64_t disk_used_percent(struct disk_space space);
/* What segments must leave free, so that queues, index and checkpoints can still grow. */
uint64_t disk_margin_bytes(struct disk_space space);
