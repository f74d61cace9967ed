/* store/log/commitlog.h: the log's bytes, for reading. The log is a run of equal segment files,
 * each named by the offset of its first byte and mapped read-only.
 *
 * Threads:   any thread may call.
 * Ownership: a slice pins its segment's map and descriptor until released, even past deletion. */
#pragma once

#include "common/error.h"
#include "common/slice.h"

/* A segment ends with a marker of this size, which no record may come closer to the end than. */
#define SEGMENT_END_BYTES 8

struct commitlog;

uint64_t commitlog_segment_bytes(const struct commitlog *log);
uint64_t commitlog_first(const struct commitlog *log);
uint64_t commitlog_written_end(const struct commitlog *log);
/* The end of the segment that holds offset. */
uint64_t commitlog_segment_end(const struct commitlog *log, uint64_t offset);

/* Every record from this offset on was written with a whole-record CRC, so one without is damaged.
 * UINT64_MAX until it is set. */
uint64_t commitlog_crc_from(const struct commitlog *log);
void commitlog_set_crc_from(struct commitlog *log, uint64_t offset);
/* Reports that no good record is where one should be. */
void commitlog_suspect(struct commitlog *log, uint64_t offset);
/* heard runs on the thread that reports. Set it while no other thread has the log. */
void commitlog_on_suspicion(struct commitlog *log, void (*heard)(void *arg, uint64_t offset),
                            void *arg);

/* Pins up to max_bytes from offset on: fewer where the segment or the written log ends. False when
 * offset is not in the written log. Touching the bytes may wait for the disk. */
bool commitlog_slice(struct commitlog *log, uint64_t offset, size_t max_bytes, struct slice *out);
/* Whether touching these bytes would wait for the disk. Costs no system call near the log's end. */
bool commitlog_is_cold(struct commitlog *log, uint64_t offset, size_t size);
/* Waits until they are in memory, so not for the loop. What the disk cannot read shows as zeros. */
bool commitlog_warm(struct commitlog *log, uint64_t offset, size_t size, struct error *err);
/* Puts the segment's path and the position within it in front of the error. Returns false. */
bool commitlog_error_at(const struct commitlog *log, uint64_t offset, struct error *err);
