/* common/s3/transfer.h: one HTTP exchange, by libcurl.
 *
 * Threads: any number may share a pool. An exchange waits for the network: never on a loop. */
#pragma once

#include <stdatomic.h>

#include "common/buffer.h"
#include "common/error.h"

#define TRANSFER_MAX_HEADERS 6

struct transfer {
    const char *method;
    const char *url;
    const char *headers[TRANSFER_MAX_HEADERS]; /* "Name: value", or NULL. */
    struct bytes body;
    const char *signing_scope; /* As CURLOPT_AWS_SIGV4 takes it, or NULL. */
    const char *access_key;
    const char *secret_key;
    bool is_local; /* It takes no proxy, and gets little time. */
    int stall_seconds;
    size_t max_answer_bytes;

    /* The answer. Its body is appended to out. */
    struct buffer *out;
    long status;
    int64_t content_length; /* -1 if it gave none. */
    int64_t whole_size;     /* Of what a range is from. Likewise. */
    char etag[128];
    char crc[16]; /* In base64. */
    char bucket_region[64];
};

/* Keeps connections open between exchanges. */
struct transfer_pool;

/* Loads libcurl. ca_bundle may be NULL. */
struct transfer_pool *transfer_pool_new(const char *ca_bundle, struct error *err);
void transfer_pool_free(struct transfer_pool *pool);
/* Exchanges under way fail within a second, and later ones at once, with system_code ECANCELED. */
void transfer_pool_cancel(struct transfer_pool *pool);
/* False if the pool was cancelled meanwhile. */
bool transfer_pool_pause(struct transfer_pool *pool, int64_t pause_ms);

/* True for an answer of any status. */
bool transfer_run(struct transfer_pool *pool, struct transfer *transfer, struct error *err);

/* Percent-encodes all but the unreserved characters, as a signed query needs. */
void url_add_encoded(struct buffer *out, struct bytes text);
