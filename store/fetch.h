/* store/fetch.h: records from the log, for threads that may wait for the disk. No CRC is checked.
 */
#pragma once

#include "store/log/commitlog.h"
#include "store/read.h"

/* The record that starts at offset. Never answers READ_COLD. READ_GONE means outside the log;
 * READ_DAMAGED means that no record starts there, or, with a system_code, that the disk failed. */
enum read_status fetch_record(struct commitlog *log, uint64_t offset, struct record *record,
                              struct slice *slice, struct error *err);

/* Whether a record from fetch_record or fetch_each passes record_verify. */
bool fetched_is_intact(struct bytes stored);

/* Visits the records from *offset, or the log's first, up to end, and steps over damaged bytes. A
 * visit that returns false stops it. *offset ends at the first record not accepted. */
typedef bool (*record_visitor)(void *arg, const struct record *record, struct bytes stored);
bool fetch_each(struct commitlog *log, uint64_t *offset, uint64_t end, record_visitor visit,
                void *arg, struct error *err);
