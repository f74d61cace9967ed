/* common/s3/endpoint.h: where a bucket is, by its s3:// URL and AWS's variables and files. */
#pragma once

#include "common/error.h"

struct s3_endpoint {
    char *region;
    char *bucket_url; /* Without a final slash. */
    char *prefix;     /* Empty, or ends with a slash. */
    char *sts_url;
    char *ca_bundle; /* May be NULL. */
    int attempts;
};

/* Waits for the disk. The caller ends with s3_endpoint_free, after a failure too. */
bool s3_endpoint_find(struct s3_endpoint *endpoint, const char *url, struct error *err);
void s3_endpoint_free(struct s3_endpoint *endpoint);
