/* store/bucket/restore.h: makes a store from a bucket alone, as a backup would be. It only reads
 * the bucket, and waits for it and for the disk.
 *
 * Crash: the store gets its name last, once it is whole and durable. */
#pragma once

#include "store/bucket/point.h"

/* One history of one group. */
struct bucket_source {
    struct bucket *bucket;
    char *name;               /* Its group's folder, and its last writer. */
    struct point_list points; /* At least one. */
    int64_t oldest_ms;        /* The times that a restore can go to. */
    int64_t newest_ms;
};

/* group is a brokerName, a group's folder, the name of a source, or NULL. Where that leaves
 * several, the error lists them. The caller ends with bucket_source_close, after a failure too. */
bool bucket_source_open(struct bucket_source *source, const char *url, const char *group,
                        struct error *err);
void bucket_source_close(struct bucket_source *source);

struct bucket_restore {
    const char *target; /* Must not exist. */
    int64_t until_ms;   /* Later records are left out. */
    void (*progress)(void *arg, uint64_t done_bytes, uint64_t total_bytes);
    void *arg;

    uint64_t first;
    uint64_t end;
    size_t lost_objects; /* From before the group had a bucket, and never copied there. */
};
bool bucket_restore(const struct bucket_source *source, struct bucket_restore *restore,
                    struct error *err);
