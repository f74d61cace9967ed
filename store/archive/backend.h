/* store/archive/backend.h: where the archive's objects are kept: a folder, or a bucket.
 *
 * Threads: every call but new_attempt and cancel may wait. Several workers call at once;
 *          one upload is used by one thread.
 * Crash:   an object appears whole, at its commit, or not at all. Only a damaged or missing one
 *          is ever written again.
 * Errors:  system_code is ENOENT only where the backend is sure that there is no such object. Any
 *          other failure means "not now". A backend bounds its own retries and waiting. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

struct archive_backend;

/* A backend embeds this in its own state. */
struct archive_upload {
    struct archive_backend *backend;
};

struct archive_backend_calls {
    /* The size is not known beforehand. Several uploads may be open at once. */
    struct archive_upload *(*begin)(struct archive_backend *backend, const char *name,
                                    struct error *err);
    /* Borrows the bytes until it returns. */
    bool (*write)(struct archive_upload *upload, struct bytes bytes, struct error *err);
    /* True once the object is durable and holds the bytes that were written. Frees the upload, and
     * after a failure what it left behind. */
    bool (*commit)(struct archive_upload *upload, struct error *err);
    void (*abort)(struct archive_upload *upload);

    /* Appends size bytes from offset on, or fewer where the object ends. */
    bool (*get)(struct archive_backend *backend, const char *name, uint64_t offset, size_t size,
                struct buffer *out, struct error *err);
    /* Appends the last size bytes, or the whole of a smaller object. */
    bool (*get_tail)(struct archive_backend *backend, const char *name, size_t size,
                     struct buffer *out, uint64_t *object_size, struct error *err);

    /* These two are NULL together where the backend removes by itself what no catalog names. */

    /* A missing object is no error. */
    bool (*remove)(struct archive_backend *backend, const char *name, struct error *err);
    /* Removes what dead uploads left. The archive has no upload open meanwhile. */
    bool (*clean)(struct archive_backend *backend, struct error *err);

    /* On the loop, before each stretch: its object_id's attempt, or 0 for not yet. May be NULL. */
    uint64_t (*new_attempt)(struct archive_backend *backend);
    /* For messages, and for the caller to free. NULL where it is the location and the name. */
    char *(*locate)(struct archive_backend *backend, const char *name);
    /* From any thread, without waiting: calls under way and later ones fail soon. May be NULL. */
    void (*cancel)(struct archive_backend *backend);
    void (*free)(struct archive_backend *backend);
};

/* A backend embeds this in its own state. */
struct archive_backend {
    const struct archive_backend_calls *calls;
    const char *location; /* For messages: a path or a URL, with no secret in it. */
};

/* Touches no file. The first upload makes the folder. */
struct archive_backend *archive_folder_new(const char *path);
/* The same for the archive folder under a store's root. */
struct archive_backend *archive_folder_of_store(const char *root);
