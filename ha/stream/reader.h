/* ha/stream/reader.h: reads of raw log bytes for work that may be given up while the disk is busy.
 * Damaged records are repaired first, or refused. The loop's thread only. */
#pragma once

#include "store/replicate.h"

struct log_reader;

/* After a read has answered READ_COLD, retry runs once trying again will get further. */
struct log_reader *log_reader_new(struct store *store, callback retry, void *arg);
/* retry does not run after this. */
void log_reader_free(struct log_reader *reader);

enum read_status log_reader_range(struct log_reader *reader, uint64_t offset, size_t max_bytes,
                                  struct log_range *range, struct error *err);
enum read_status log_reader_digest(struct log_reader *reader, uint64_t offset, uint64_t size,
                                   uint32_t *crc, struct error *err);
