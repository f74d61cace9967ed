/* store/repair/disk_repair.h: the disk's share of a repair, at either end. All of it waits for the
 * disk, and must not overlap a cut or a deletion.
 *
 * Crash: a repair changes only damaged bytes, so one cut short leaves damage to be found again. */
#pragma once

#include "store/log/damage.h"

#define DISK_REPAIR_ANCHORS 2

/* What one replica asks of another. */
struct disk_repair_request {
    uint64_t offset;
    uint64_t end;
    struct log_anchor anchors[DISK_REPAIR_ANCHORS];
};

/* Good records, side by side. An end marker comes without its padding. */
struct disk_repair {
    uint64_t offset;
    struct bytes records;
};

/* Appends to out the first good records that start in the range and lie before an anchor which this
 * log holds too, and says where they start. */
bool disk_repair_read(struct commitlog *log, const struct disk_repair_request *request,
                      uint64_t *offset, struct buffer *out, struct error *err);
/* Checks the records, and fails with system_code CAUSE_DAMAGED unless they are what was asked for.
 * Then keeps the old bytes under <root>/quarantine, writes the new ones durably, and gives their
 * end. */
bool disk_repair_write(struct commitlog *log, const char *root,
                       const struct disk_repair_request *request, struct disk_repair disk_repair,
                       uint64_t *end, struct error *err);
/* Zeroes the padding after the end marker that follows the good records from offset on, where it is
 * ours and is not zero, and says how many bytes that took. */
bool disk_repair_padding(struct commitlog *log, uint64_t offset, uint64_t *size, struct error *err);
