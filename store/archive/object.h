/* store/archive/object.h: reading one object of the archive. It needs no node and no catalog.
 * docs/internals/archive.md has the format.
 *
 * Threads: any, and every call that takes a backend or an object may wait.
 * Errors:  system_code is CAUSE_DAMAGED for wrong bytes, ENOENT for a missing object, and
 *          CAUSE_NEWER_FORMAT for a later release's. Anything else is the backend's "not now". */
#pragma once

#include "store/archive/backend.h"
#include "store/log/scan.h"

#define OBJECT_NAME_BYTES 80
/* The queue under which an object holds prepared and rolled-back records. */
#define OBJECT_NO_QUEUE (-1)

/* All that an object's name says. The objects of one stretch of the log differ only in period. */
struct object_id {
    uint64_t log_first;
    uint64_t log_end;
    uint64_t attempt;  /* Unique, so that a deposed master overwrites nothing. */
    uint32_t period_s; /* How long its topics were to be kept when it was written. */
};
/* Names sort in the order of the log. */
void object_name(const struct object_id *id, char out[OBJECT_NAME_BYTES]);
bool object_name_parse(const char *name, struct object_id *id);

struct object_summary {
    struct object_id id;
    int64_t oldest_ms; /* Store times of the whole stretch. */
    int64_t newest_ms;
    uint64_t records;
    uint64_t record_bytes;
    uint64_t stored_bytes;    /* Replicas' copies hold the same records, but may differ in this. */
    uint32_t stretch_objects; /* This one and its siblings, as they were written. */
};

/* Records of one queue with consecutive queue offsets, side by side in one block. */
struct object_piece {
    struct bytes topic;
    int32_t queue_id;
    uint64_t first; /* A queue offset. It goes back where the topic was deleted and made again. */
    uint32_t count;
    uint64_t log_first; /* The log offset of its first record. */
    int64_t oldest_ms;
    int64_t newest_ms;
    uint32_t block;
    uint32_t at; /* Within the decoded block. */
    uint32_t size;
};

struct object;

/* Reads and checks the footer. The backend must outlive the object. */
struct object *object_open(struct archive_backend *backend, const struct object_id *id,
                           struct error *err);
void object_close(struct object *object);
const struct object_summary *object_summary(const struct object *object);

/* Visitors return false, with err set, to stop. What they are given lasts until they return. */
typedef bool (*piece_visitor)(void *arg, const struct object_piece *piece, struct error *err);
/* Queue by queue, each in log order. NO_BYTES stands for every topic. Reads only the index. */
bool object_each_piece(struct object *object, struct bytes topic, piece_visitor visit, void *arg,
                       struct error *err);
/* In the same order, with every CRC checked. A record's bytes are those that the log had, and
 * record_stored_bytes gives them. */
bool object_each_record(struct object *object, struct bytes topic, record_visitor visit, void *arg,
                        struct error *err);
/* For a record from object_each_record, while it is being visited. */
struct bytes record_stored_bytes(const struct record *record);
/* Reads and checks every byte. */
bool object_verify(struct object *object, struct error *err);
/* The same for one that is not open. */
bool object_check(struct archive_backend *backend, const struct object_id *id, struct error *err);
/* Streams it from one backend to another as it is, even if it is damaged. */
bool object_copy(struct archive_backend *from, struct archive_backend *to,
                 const struct object_id *id, struct error *err);
