/* store/log/segment_file.h: one segment's file, for store/ only. All of it waits for the disk. */
#pragma once

#include "store/log/segments.h"

#define SEGMENT_NAME_BYTES 20
#define SEGMENT_ZEROS_MAX_BYTES (256U << 10)

char *segment_path(const char *folder, uint64_t base);
bool segment_parse_name(const char *name, uint64_t *base);
/* 0 for a missing file. */
uint64_t segment_file_size(const char *folder, uint64_t base);
/* Both return it pinned once. */
struct segment *segment_open(const char *folder, uint64_t base, uint64_t size, bool read_only,
                             struct error *err);
struct segment *segment_create(const char *folder, uint64_t base, uint64_t size, struct error *err);
void segment_close_slots(struct segment *segment);
/* Maps the file again where it has covered pages. */
bool segment_uncover(struct segment *segment, struct error *err);
bool segment_allocate(const struct segment *segment, struct error *err);
bool segment_sync(const struct segment *segment, struct error *err);
bool segment_write_zeros(const struct segment *segment, uint64_t position, size_t size,
                         struct error *err);
/* Durably, from a position in the file to its end. */
bool segment_zero_from(const struct segment *segment, uint64_t position, struct error *err);
bool segment_read(const struct segment *segment, uint64_t position, uint8_t *out, size_t size,
                  struct error *err);
