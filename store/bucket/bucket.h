/* store/bucket/bucket.h: one replica group's folder in an S3 bucket, and the archive's backend on
 * it. docs/internals/bucket.md has the layout and the rules.
 *
 * Threads: any. */
#pragma once

#include "common/s3/s3.h"
#include "store/bucket/lineage.h"

/* The folders within a group's. */
#define BUCKET_OBJECTS "objects/"
#define BUCKET_LOCAL_OBJECTS "local/" /* Copies of what was archived before there was a bucket. */
#define BUCKET_POINTS "points/"

struct bucket;

/* Sends nothing yet. */
struct bucket *bucket_open(const char *url, struct error *err);
void bucket_close(struct bucket *bucket);
struct s3 *bucket_client(const struct bucket *bucket);
/* Without a final slash. */
const char *bucket_url(const struct bucket *bucket);

void bucket_set_folder(struct bucket *bucket, const char *folder);
/* The key of a name in one of the group's folders, for the caller to free. */
char *bucket_key(struct bucket *bucket, const char *kind, const char *name);
/* Lets the archive upload under this writer's id, whose mark must be applied. 0 stops that. */
void bucket_set_writer(struct bucket *bucket, uint64_t writer);

/* While they are held, every upload of an object fails. */
void bucket_hold_uploads(struct bucket *bucket, bool hold);
/* Fails, with the cure, unless the group's folder has something in it. Waits for the network. */
bool bucket_check_folder(struct bucket *bucket, struct error *err);

/* On BUCKET_OBJECTS or BUCKET_LOCAL_OBJECTS. The bucket must outlive it. It removes
 * nothing, as only store/bucket/sweep.h knows what may go. */
struct archive_backend *bucket_backend_new(struct bucket *bucket, const char *kind);
