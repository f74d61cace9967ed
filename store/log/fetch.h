/* store/log/fetch.h: records from the log, for threads that may wait for the disk. */
#pragma once

#include "store/log/commitlog.h"
#include "store/read.h"

#define NO_DAMAGE UINT64_MAX

/* The record that starts at offset, with no CRC checked. Never answers READ_COLD. READ_GONE means
 * outside the log; READ_DAMAGED means that no record starts there, or, with a system_code, that
 * the disk failed. */
enum read_status fetch_record(struct commitlog *log, uint64_t offset, struct record *record,
                              struct slice *slice, struct error *err);
/* The same with its CRC checked. A failure is reported for repair. */
enum read_status fetch_intact(struct commitlog *log, uint64_t offset, struct record *record,
                              struct slice *slice, struct error *err);

/* Whether a record from fetch_record passes log_verify. */
bool fetched_is_intact(const struct commitlog *log, struct bytes stored);

struct fetch_walk {
    /* Returns false to stop. */
    bool (*visit)(void *arg, const struct record *record);
    void *arg;
    uint64_t offset; /* Ends at the first record not accepted. */
    uint64_t end;
    uint64_t checked_end; /* CRCs are checked below it. */
    uint64_t damaged_at; /* Becomes the first damage, which is reported for repair, or NO_DAMAGE. */
};
/* Visits the records from the offset, or the log's first, up to the end, and steps over damage. */
bool fetch_each(struct commitlog *log, struct fetch_walk *walk, struct error *err);
