/* common/s3/request.h: one signed request with its retries, for the files of common/s3/ only. */
#pragma once

#include "common/s3/s3.h"

struct s3_request {
    const char *method;
    const char *key;   /* NULL for the bucket itself. */
    const char *query; /* Encoded and sorted, with "=" after each name: libcurl 7 signs it as is. */
    const char *range; /* The whole header. */
    struct bytes body;
    const char *checksum;    /* A whole header, which is sent in place of Content-MD5. */
    bool has_wrong_checksum; /* On purpose, so a refusal for that reason counts as success. */
    /* The root element of a good answer. S3 may send an error or bad XML with status 200. */
    const char *answer_root;
    bool is_slow;            /* The server may work on it for minutes. */
    size_t max_answer_bytes; /* 0 for as much as any XML takes. */
    struct buffer *out;      /* May be NULL. */

    long status;
    int64_t content_length;
    int64_t whole_size;
    char etag[128];
    char crc[16];
};

bool s3_request(struct s3 *s3, struct s3_request *request, struct error *err);
/* Empty, or ends with a slash. */
const char *s3_prefix(const struct s3 *s3);
/* Whether the server has shown that CRCs do not work with it. That holds until the client closes.
 */
bool s3_needs_md5(const struct s3 *s3);
void s3_set_needs_md5(struct s3 *s3);
/* For an answer that makes no sense. Returns false. */
bool s3_refuse_answer(const struct s3 *s3, const struct s3_request *request, const char *why,
                      struct error *err);
