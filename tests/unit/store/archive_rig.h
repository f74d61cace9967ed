/* A rig whose log expires at once, and whose topics are kept by the first letter of their names. */
#pragma once

#include "store/archive/archive.h"
#include "tests/unit/store/rig.h"

#define DAY_MS INT64_C(86400000)

/* A shared backend on a folder, which counts its requests and can be made to refuse them. */
struct bucket {
    char *path;
    _Atomic bool is_down;
    _Atomic size_t gets;
    _Atomic size_t puts;
};

struct archiving {
    int64_t keep_ms[128]; /* By a topic's first letter. */
    bool obeys;
    struct bucket *bucket; /* May be NULL. */
};

/* Keeps topics that start with k for 30 days. Both must outlive the rig's store. */
void archiving_attach(struct archiving *archiving, struct rig *rig);
/* Opens the store, and moves its log to the format that has an archive. */
void archiving_open(struct archiving *archiving, struct rig *rig);
/* Sends to the topic "padding" until the log is in its next segment. Returns where that starts. */
uint64_t rig_fill_segment(struct rig *rig);
/* Runs until every message so far has left the log. */
void rig_release_all(struct rig *rig);
/* Runs until the files before this offset are gone, and the queues know it. */
void rig_await_first(struct rig *rig, uint64_t first);

/* These load what they miss, and release the record: its bytes are not to be used. */
enum read_status rig_read_at(struct rig *rig, const char *topic, int32_t queue_id, uint64_t offset,
                             struct record *record, struct error *why);
enum read_status rig_read_record(struct rig *rig, uint64_t log_offset, struct record *record);
/* Under the root, as rig_path takes it. The text lasts until the next call. */
const char *rig_object_name(const struct rig *rig, size_t index);
