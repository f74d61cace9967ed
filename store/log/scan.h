/* store/log/scan.h: reading the log from record to record.
 *
 * A unit is what enters the log whole or not at all: a record, a batch, or a segment's end marker
 * with its padding. The first record of a batch holds the batch's end as its prepared offset. A
 * true prepared offset points backwards, and so does the mark in any later copy of the record. */
#pragma once

#include "store/log/commitlog.h"
#include "store/record.h"

static inline uint64_t unit_end(const struct record *first)
{
    bool is_marked = (int64_t)first->prepared_offset > (int64_t)(first->offset + first->size);
    return is_marked ? first->prepared_offset : first->offset + first->size;
}

/* As record_verify, and refuses a record that has lost its CRC. */
bool log_verify(const struct commitlog *log, struct bytes input, uint64_t offset,
                struct record *record, struct error *err);

enum unit_status {
    UNIT_WHOLE,
    UNIT_SHORT, /* *size is how many bytes it takes to say more. */
    UNIT_BAD,
};
/* Checks the unit at the start of input, CRCs included. offset is its place in the log. */
enum unit_status unit_check(struct bytes input, uint64_t offset, uint64_t segment_bytes,
                            size_t *size, struct error *err);

typedef bool (*record_visitor)(void *arg, const struct record *record, struct error *err);

/* Visits the records from *offset on, and stops at the first end of a unit at or after stop. Checks
 * no CRC. On failure *offset is that of the record. */
bool log_walk(struct commitlog *log, uint64_t *offset, uint64_t stop, record_visitor visit,
              void *arg, struct error *err);
/* The end of the run of good units from offset on, or the first such end at or after stop. Where
 * it is short of stop, why says what came next. Waits for the disk. */
uint64_t log_check(struct commitlog *log, uint64_t offset, uint64_t stop, struct error *why);
/* The store time of the good record at offset, or -1. Waits for the disk. */
int64_t log_time_at(struct commitlog *log, uint64_t offset);
/* The first offset after this one, and below end, at which a good record starts, or end. */
uint64_t log_next_good_record(struct commitlog *log, uint64_t offset, uint64_t end);
/* That record's offset if it was stored by time_ms, or else 0. Apache's synced marker is a time, so
 * only such a record shows that the bytes before it were synced. */
uint64_t log_next_record_by(struct commitlog *log, uint64_t offset, uint64_t end, int64_t time_ms);
