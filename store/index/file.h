/* store/index/file.h: one index file in Apache RocketMQ's format: a header, hash slots that name
 * their newest entry, and entries that name the one before. Every call may wait for the disk.
 *
 * Crash: the header is written last and counts only durable entries. Slots may run ahead of it,
 *        which index_file_check notices and repairs. */
#pragma once

#include <errno.h>

#include "common/buffer.h"
#include "common/error.h"

#define INDEX_HEADER_BYTES 40
#define INDEX_ENTRY_BYTES 20

struct index_header {
    int64_t first_ms;
    int64_t last_ms; /* The latest, even if a clock was set back since. */
    uint64_t first_offset;
    uint64_t last_offset;
    uint32_t slots_used;
    uint32_t next_entry; /* Entries count from 1. */
};

struct index_entry {
    uint32_t hash;
    uint64_t offset;
    uint32_t seconds; /* Since first_ms. */
    uint32_t previous;
};

struct index_file {
    char *path;
    uint32_t slot_count;
    uint32_t entry_count; /* Entry 0, which is never used, included. */
    struct index_header header;
    int64_t slot_sum; /* A checksum that is cheap to keep up. -1 while unknown. */
    bool slots_are_suspect;
    bool is_checked;
};

/* Sets system_code to this where a file's content is wrong. */
#define INDEX_DAMAGED EUCLEAN
bool index_file_damaged(const struct index_file *file, struct error *err);

static inline uint64_t index_slot_position(uint32_t slot)
{
    return INDEX_HEADER_BYTES + (uint64_t)slot * 4;
}

static inline uint64_t index_entry_position(const struct index_file *file, uint32_t number)
{
    return index_slot_position(file->slot_count) + (uint64_t)number * INDEX_ENTRY_BYTES;
}

static inline struct index_entry index_entry_load(const uint8_t *at)
{
    return (struct index_entry){load_be32(at), load_be64(at + 4), load_be32(at + 12),
                                load_be32(at + 16)};
}

/* Returns the descriptor, or -1. */
int index_file_open(const struct index_file *file, struct error *err);
int index_file_create(const struct index_file *file, struct error *err);
bool index_file_read(const struct index_file *file, int fd, uint64_t position, size_t size,
                     uint8_t *out, struct error *err);
/* Fails unless the size fits the two counts, and the header fits the entries. */
bool index_file_read_header(struct index_file *file, struct error *err);
bool index_file_sync(const struct index_file *file, int fd, struct error *err);
/* Syncs what was written, then writes and syncs the header. */
bool index_file_commit(const struct index_file *file, int fd, struct error *err);
/* Before a file's first use: makes the slots agree with the entries. */
bool index_file_check(struct index_file *file, struct error *err);
/* Durably removes the entries from log_end on. The first one must lie before it. */
bool index_file_cut(struct index_file *file, uint64_t log_end, struct error *err);
