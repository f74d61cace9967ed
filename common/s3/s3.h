/* common/s3/s3.h: the objects under one prefix of an S3 bucket. Keys are relative to that prefix,
 * and hold only S3_KEY_CHARACTERS and slashes.
 *
 * Threads: any number may share a client. Every call waits for the network: never on a loop.
 * Errors:  what may pass is tried again a few times. Then system_code is ENOENT for a key that the
 *          bucket does not have, and EAGAIN for all else, as even a refusal ends when an operator
 *          has seen to it. No text holds a secret.
 * Crash:   an object appears whole or not at all. The server checks each upload's MD5, or its
 *          CRC-32 if it has just refused a wrong one. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#define S3_KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

struct s3;

/* The syntax of s3://bucket/prefix. */
bool s3_check_url(const char *url, struct error *err);
/* Reads AWS's variables and files, and sends nothing yet. */
struct s3 *s3_open(const char *url, struct error *err);
/* Makes the calls under way fail within a second, and all later ones. It does not wait. */
void s3_cancel(struct s3 *s3);
void s3_close(struct s3 *s3);

bool s3_put(struct s3 *s3, const char *key, struct bytes content, struct error *err);
/* These append to out, and leave it as it was if they fail. A range stops at the object's end. */
bool s3_get(struct s3 *s3, const char *key, size_t max_bytes, struct buffer *out,
            struct error *err);
bool s3_get_range(struct s3 *s3, const char *key, uint64_t offset, size_t size, struct buffer *out,
                  struct error *err);
bool s3_get_tail(struct s3 *s3, const char *key, size_t size, struct buffer *out,
                 uint64_t *object_size, struct error *err);
/* A missing key is no error. */
bool s3_delete(struct s3 *s3, const char *key, struct error *err);

struct s3_entry {
    const char *key; /* A folder's ends with a slash. */
    uint64_t size;
    int64_t modified_ms;   /* By the server's clock. */
    const char *upload_id; /* Of an unfinished upload. */
};
/* The entry is borrowed for the call. A visitor may use the client. */
typedef void (*s3_visitor)(void *arg, const struct s3_entry *entry);

enum s3_listing {
    S3_OBJECTS, /* At any depth. */
    S3_FOLDERS, /* Those directly inside. */
    S3_UNFINISHED_UPLOADS,
};
/* folder is empty, or ends with a slash. It follows the pages to the last. */
bool s3_list(struct s3 *s3, const char *folder, enum s3_listing what, s3_visitor visit, void *arg,
             struct error *err);
bool s3_abort(struct s3 *s3, const char *key, const char *upload_id, struct error *err);

/* An object of up to 78 GiB, with 8 MiB of it in memory. One thread at a time. */
struct s3_upload;
struct s3_upload *s3_upload_new(struct s3 *s3, const char *key);
bool s3_upload_add(struct s3_upload *upload, struct bytes bytes, struct error *err);
/* Succeeds only once the bucket shows the object, with its size. */
bool s3_upload_finish(struct s3_upload *upload, struct error *err);
/* Tries to abort one that was not finished. */
void s3_upload_free(struct s3_upload *upload);
