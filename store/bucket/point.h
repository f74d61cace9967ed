/* store/bucket/point.h: restore points. One holds a snapshot of the store, and names the objects
 * that have the log around it. Calls that take a bucket wait for the network. */
#pragma once

#include "common/content.h"
#include "store/bucket/bucket.h"

struct catalog_view;

/* A zeroed one is empty. */
struct object_set {
    struct object_id *ids;
    size_t count;
    size_t capacity;
};
void object_set_add(struct object_set *set, const struct object_id *id);
/* Adds the objects from that index on, each to the set of its backend. */
void object_sets_add_catalog(const struct catalog_view *catalog, size_t from,
                             struct object_set *shared, struct object_set *local);
/* In the order of the log, without repeats. The calls below need that. */
void object_set_sort(struct object_set *set);
bool object_set_has(const struct object_set *set, const struct object_id *id);
void object_set_free(struct object_set *set);

/* All that a point's key says. */
struct point_name {
    uint64_t writer;
    uint64_t mark;
    int64_t from_ms;    /* The store time of the snapshot's last record. */
    int64_t until_ms;   /* That of the last record in its objects. */
    int64_t written_ms; /* By the bucket's clock. Only a listing gives it. */
};

/* A zeroed one is empty. */
struct restore_point {
    struct point_name name;
    char *node; /* The master's address. */
    uint64_t segment_bytes;
    uint64_t log_first;
    uint64_t log_end;
    struct lineage lineage; /* It has the point's own mark. */
    struct object_set objects;
    struct object_set local_objects;
    struct buffer snapshot; /* Compressed. */
};

/* Whether its objects, which are sorted, hold its log without a gap. */
bool point_check_log(const struct restore_point *point, struct error *err);
void point_set_snapshot(struct restore_point *point, const struct content *snapshot);
bool point_get_snapshot(const struct restore_point *point, struct buffer *out, struct error *err);
void point_encode(const struct restore_point *point, struct buffer *out);
/* Leaves the name. The caller ends with point_free, after a failure too. */
bool point_decode(struct bytes encoded, struct restore_point *point, struct error *err);
void point_free(struct restore_point *point);

bool point_put(struct bucket *bucket, const struct restore_point *point, struct error *err);
/* The caller ends with point_free, after a failure too. */
bool point_get(struct bucket *bucket, const struct point_name *name, struct restore_point *point,
               struct error *err);
/* False where the bucket does not say so. */
bool point_is_gone(struct bucket *bucket, const struct point_name *name);
bool point_delete(struct bucket *bucket, const struct point_name *name, struct error *err);

struct point_list {
    struct point_name *names; /* Oldest first. For the caller to free, after a failure too. */
    size_t count;
};
bool points_list(struct bucket *bucket, struct point_list *list, struct error *err);

/* The last point of each history, with only its name, node and lineage. A zeroed one is empty. */
struct point_tips {
    struct restore_point *points;
    size_t count;
};
/* Passes over the points of one lineage, which may be empty. */
bool points_find_tips(struct bucket *bucket, const struct point_list *list,
                      const struct lineage *except, struct point_tips *tips, struct error *err);
bool point_tips_have_mark(const struct point_tips *tips, const struct point_name *name);
void point_tips_free(struct point_tips *tips);
