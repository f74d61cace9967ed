/* store/archive/lookup.h: finding records in the archive, for the reader's workers. */
#pragma once

#include "store/archive/catalog.h"
#include "store/read.h"

/* Checked records of one queue, with consecutive queue offsets, or else fillers. */
struct chunk {
    _Atomic size_t references;
    uint64_t first;
    uint32_t count;
    struct queue_entry *entries;
    uint32_t *places; /* Of each record in data. */
    uint8_t *data;
    struct archive_block *block; /* Holds data, or is NULL where the chunk has a copy. */
    size_t bytes;                /* Of all of it. */

    /* The cache's. */
    struct bytes key; /* The queue's name, then room for the chunk's end. */
    size_t window;    /* How much was asked for by the read that brought it. */
    uint64_t read_ahead_from;
    bool is_listed;
    TAILQ_ENTRY(chunk) link;
};
/* From any thread. */
void chunk_release(void *arg);

/* One job's way into the archive, and what went wrong. */
struct archive_lookup {
    struct catalog_view *view;
    struct block_cache *cache;
    bool ok;
    struct error err;
    bool is_own_failure; /* The request asked too much, and nothing is wrong with the archive. */
    /* The first object that was found damaged or missing, even if the job could do without it. */
    bool has_fault;
    struct object_id faulty;
    struct error fault;
};
struct object *lookup_open(struct archive_lookup *lookup, size_t index);
/* Closes the object, which may be NULL, and notes its fault unless ok. Returns ok. */
bool lookup_close(struct archive_lookup *lookup, size_t index, struct object *object, bool ok);

struct queue_place {
    struct bytes queue;
    uint64_t log_from; /* Of its history. */
};

/* Adds pointers to the chunks that hold the queue from this offset on: one, and more while they lie
 * side by side and take less than window. */
bool lookup_queue_offset(struct archive_lookup *lookup, struct queue_place place, uint64_t from,
                         size_t window, struct buffer *chunks);
/* Adds a chunk of one record, or none if the archive has no record at this log offset. */
bool lookup_log_offset(struct archive_lookup *lookup, uint64_t offset, struct buffer *chunks);
/* The first queue offset stored at or after the time. Leaves *offset alone where the archive has
 * nothing so late, and gives 0 where the queue had no history yet. */
bool lookup_time(struct archive_lookup *lookup, struct queue_place place, int64_t time_ms,
                 uint64_t *offset);

/* The record at this log offset in a block, checked. */
bool block_find_record(const struct object *object, const struct archive_block *block,
                       uint64_t offset, struct record *record, struct bytes *stored,
                       struct error *err);
struct chunk *chunk_of_record(const struct record *record, struct bytes stored);
