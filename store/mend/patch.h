/* store/mend/patch.h: the disk's share of a repair, at either end. All of it waits for the disk,
 * and must not overlap a cut or a deletion.
 *
 * Crash: a patch changes only damaged bytes, so one cut short leaves damage to be found again. */
#pragma once

#include "store/log/damage.h"

#define PATCH_ANCHORS 2

/* What one replica asks of another. */
struct patch_request {
    uint64_t offset;
    uint64_t end;
    struct log_anchor anchors[PATCH_ANCHORS];
};

/* Good records, side by side. An end marker comes without its padding. */
struct patch {
    uint64_t offset;
    struct bytes records;
};

/* Appends to out the first good records that start in the range and lie before an anchor which this
 * log holds too, and says where they start. */
bool patch_read(struct commitlog *log, const struct patch_request *request, uint64_t *offset,
                struct buffer *out, struct error *err);
/* Checks the records, and fails with system_code EBADMSG unless they are what was asked for. Then
 * keeps the old bytes under <root>/quarantine, writes the new ones durably, and gives their end. */
bool patch_write(struct commitlog *log, const char *root, const struct patch_request *request,
                 struct patch patch, uint64_t *end, struct error *err);
/* Zeroes the padding after the end marker that follows the good records from offset on, where it is
 * ours and is not zero, and says how many bytes that took. */
bool patch_padding(struct commitlog *log, uint64_t offset, uint64_t *size, struct error *err);
