#include "store/bucket/bucket.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "common/memory.h"

struct bucket {
    struct s3 *s3;
    char *url;
    pthread_mutex_t lock;
    char folder[GROUP_FOLDER_BYTES];
    uint64_t writer;
    uint64_t attempts;
    atomic_bool holds_uploads;
};

struct bucket_backend {
    struct archive_backend backend;
    struct bucket *bucket;
    const char *kind;
};

struct bucket_upload {
    struct archive_upload upload;
    struct s3_upload *parts;
};

struct bucket *bucket_open(const char *url, struct error *err)
{
    struct s3 *s3 = s3_open(url, err);
    if (!s3)
        return NULL;
    struct bucket *bucket = NEW(struct bucket);
    bucket->s3 = s3;
    bucket->url = text_format("%.*s", (int)strlen(url) - (url[strlen(url) - 1] == '/'), url);
    pthread_mutex_init(&bucket->lock, NULL);
    return bucket;
}

void bucket_close(struct bucket *bucket)
{
    if (!bucket)
        return;
    s3_close(bucket->s3);
    pthread_mutex_destroy(&bucket->lock);
    free(bucket->url);
    free(bucket);
}

struct s3 *bucket_client(const struct bucket *bucket)
{
    return bucket->s3;
}

const char *bucket_url(const struct bucket *bucket)
{
    return bucket->url;
}

void bucket_set_folder(struct bucket *bucket, const char *folder)
{
    pthread_mutex_lock(&bucket->lock);
    (void)snprintf(bucket->folder, sizeof bucket->folder, "%s", folder);
    pthread_mutex_unlock(&bucket->lock);
}

char *bucket_key(struct bucket *bucket, const char *kind, const char *name)
{
    pthread_mutex_lock(&bucket->lock);
    char *key = text_format("%s/%s%s", bucket->folder, kind, name);
    pthread_mutex_unlock(&bucket->lock);
    return key;
}

void bucket_set_writer(struct bucket *bucket, uint64_t writer)
{
    pthread_mutex_lock(&bucket->lock);
    bucket->writer = writer;
    pthread_mutex_unlock(&bucket->lock);
}

void bucket_hold_uploads(struct bucket *bucket, bool hold)
{
    bucket->holds_uploads = hold;
}

static void note_found(void *is_found, const struct s3_entry *entry)
{
    (void)entry;
    *(bool *)is_found = true;
}

bool bucket_check_folder(struct bucket *bucket, struct error *err)
{
    char *folder = bucket_key(bucket, "", "");
    bool is_found = false;
    bool ok = s3_list(bucket->s3, folder, S3_FOLDERS, note_found, &is_found, err) &&
              (is_found || s3_list(bucket->s3, folder, S3_OBJECTS, note_found, &is_found, err));
    if (ok && !is_found)
        ok = error_set(err,
                       "%s/%s is empty, but the group has history in a bucket; correct archiveUrl, "
                       "or copy that folder here; if it is lost for good, put any file there",
                       bucket->url, folder);
    free(folder);
    return ok;
}

static struct bucket *bucket_of(struct archive_backend *backend)
{
    return CONTAINER_OF(backend, struct bucket_backend, backend)->bucket;
}

static char *key_of(struct archive_backend *backend, const char *name)
{
    const struct bucket_backend *self = CONTAINER_OF(backend, struct bucket_backend, backend);
    return bucket_key(self->bucket, self->kind, name);
}

static uint64_t new_attempt(struct archive_backend *backend)
{
    struct bucket *bucket = bucket_of(backend);
    pthread_mutex_lock(&bucket->lock);
    uint64_t attempt = 0;
    if (bucket->writer)
        attempt = bucket->writer << ATTEMPT_COUNTER_BITS |
                  ++bucket->attempts % (UINT64_C(1) << ATTEMPT_COUNTER_BITS);
    pthread_mutex_unlock(&bucket->lock);
    return attempt;
}

static struct archive_upload *begin(struct archive_backend *backend, const char *name,
                                    struct error *err)
{
    if (bucket_of(backend)->holds_uploads) {
        error_set(err, "%s is not known to be the group's bucket", backend->location);
        return NULL;
    }
    char *key = key_of(backend, name);
    struct bucket_upload *upload = NEW(struct bucket_upload);
    *upload = (struct bucket_upload){{backend}, s3_upload_new(bucket_of(backend)->s3, key)};
    free(key);
    return &upload->upload;
}

static bool write_bytes(struct archive_upload *upload, struct bytes bytes, struct error *err)
{
    return s3_upload_add(CONTAINER_OF(upload, struct bucket_upload, upload)->parts, bytes, err);
}

static void end_upload(struct archive_upload *upload)
{
    struct bucket_upload *self = CONTAINER_OF(upload, struct bucket_upload, upload);
    s3_upload_free(self->parts);
    free(self);
}

static bool commit(struct archive_upload *upload, struct error *err)
{
    bool ok = s3_upload_finish(CONTAINER_OF(upload, struct bucket_upload, upload)->parts, err);
    end_upload(upload);
    return ok;
}

static bool get(struct archive_backend *backend, const char *name, uint64_t offset, size_t size,
                struct buffer *out, struct error *err)
{
    char *key = key_of(backend, name);
    bool ok = s3_get_range(bucket_of(backend)->s3, key, offset, size, out, err);
    free(key);
    return ok;
}

static bool get_tail(struct archive_backend *backend, const char *name, size_t size,
                     struct buffer *out, uint64_t *object_size, struct error *err)
{
    char *key = key_of(backend, name);
    bool ok = s3_get_tail(bucket_of(backend)->s3, key, size, out, object_size, err);
    free(key);
    return ok;
}

static char *locate(struct archive_backend *backend, const char *name)
{
    char *key = key_of(backend, name);
    char *url = text_format("%s/%s", backend->location, key);
    free(key);
    return url;
}

static void cancel(struct archive_backend *backend)
{
    s3_cancel(bucket_of(backend)->s3);
}

static void free_backend(struct archive_backend *backend)
{
    free(CONTAINER_OF(backend, struct bucket_backend, backend));
}

struct archive_backend *bucket_backend_new(struct bucket *bucket, const char *kind)
{
    static const struct archive_backend_calls calls = {.new_attempt = new_attempt,
                                                       .begin = begin,
                                                       .write = write_bytes,
                                                       .commit = commit,
                                                       .abort = end_upload,
                                                       .get = get,
                                                       .get_tail = get_tail,
                                                       .locate = locate,
                                                       .cancel = cancel,
                                                       .free = free_backend};
    struct bucket_backend *self = NEW(struct bucket_backend);
    *self = (struct bucket_backend){{&calls, bucket->url}, bucket, kind};
    return &self->backend;
}
