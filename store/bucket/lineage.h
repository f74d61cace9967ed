/* store/bucket/lineage.h: which masters have written a log, as the marks in that log tell. A clone
 * or a restored backup shares a group's folder in the bucket, and only this tells them apart.
 *
 * Each run of a master is a writer with an id of its own. It appends a mark before its first upload
 * and before each restore point. So a log that has a mark has everything before that mark too. */
#pragma once

#include "store/archive/object.h"

#define BUCKET_MARK_TOPIC "rmq_sys_gantry_bucket"
#define GROUP_FOLDER_BYTES 96
/* An object's attempt is its writer's id, and then this many bits that count. */
#define ATTEMPT_COUNTER_BITS 24

struct bucket_mark {
    char folder[GROUP_FOLDER_BYTES]; /* The group's name and a random id. The first mark decides. */
    uint64_t writer;
    uint64_t number;
};

struct lineage_run {
    uint64_t writer;
    uint64_t start; /* The log offset of its first mark. */
    uint64_t last_mark;
};

/* A zeroed one is that of a log with no marks. */
struct lineage {
    char folder[GROUP_FOLDER_BYTES];
    struct lineage_run *runs;
    size_t count;
};

/* The epoch's low 16 bits, and 24 random ones. Never 0. */
uint64_t writer_new(uint64_t epoch);
void group_folder_new(const char *group_name, char out[GROUP_FOLDER_BYTES]);
/* group_name may be NULL for any. */
bool group_folder_is_of(struct bytes folder, const char *group_name);

void mark_encode(const struct bucket_mark *mark, struct buffer *out);
bool mark_decode(struct bytes encoded, struct bucket_mark *mark, struct error *err);

void lineage_add(struct lineage *lineage, const struct bucket_mark *mark, uint64_t offset);
void lineage_encode(const struct lineage *lineage, struct buffer *out);
/* Replaces it, or after a failure leaves it. */
bool lineage_decode(struct bytes encoded, struct lineage *lineage, struct error *err);
struct lineage lineage_copy(const struct lineage *lineage);
void lineage_free(struct lineage *lineage);

bool lineage_has_mark(const struct lineage *lineage, uint64_t writer, uint64_t number);
/* Whether one of its writers made the object. */
bool lineage_wrote(const struct lineage *lineage, const struct object_id *id);
/* The same, and before this log went on under the next writer. Only then can its catalog name it.
 */
bool lineage_may_need(const struct lineage *lineage, const struct object_id *id);
