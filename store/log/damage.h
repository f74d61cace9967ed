/* store/log/damage.h: telling good records from damage, one record at a time. Any thread may call,
 * and whatever takes no bytes waits for the disk. */
#pragma once

#include "store/log/scan.h"

/* Of the records that stand where "gantry store repair --blank" gave up damage. */
#define FILLER_TOPIC "rmq_sys_"

/* Names one record. Records are written once and logs are copied in order, so two logs that hold
 * the same record are the same up to it. */
struct log_anchor {
    uint64_t offset;
    uint64_t end; /* Of the record, or of an end marker after it. 0 where there is no anchor. */
    int64_t store_ms;
    uint32_t fingerprint;
};
/* Of the good record at offset, or none. */
struct log_anchor log_anchor_at(struct commitlog *log, uint64_t offset);

/* Bytes within one segment that hold no good record. */
struct log_damage {
    uint64_t offset;
    uint64_t end;
    struct log_anchor next; /* A good record after them, if there is one. */
};

/* Moves over the good records at the start of input, which lies at offset, up to the first end at
 * or after stop. An end marker leads to the next segment, with or without its padding. */
uint64_t log_good_end(struct commitlog *log, struct bytes input, uint64_t offset, uint64_t stop);
/* Moves *offset, a record's start, towards stop within its segment. True where it met damage, which
 * it has then passed too. No record lies across limit. */
bool log_pass_damage(struct commitlog *log, uint64_t *offset, uint64_t stop, uint64_t limit,
                     struct log_damage *damage);
/* Whether damage covers this byte, which need not be a record's first. */
bool log_damage_at(struct commitlog *log, uint64_t offset, uint64_t limit,
                   struct log_damage *damage);
/* Says where it is. Returns false, with system_code CAUSE_DAMAGED. */
bool log_damage_error(const struct commitlog *log, uint64_t offset, struct error *err);
