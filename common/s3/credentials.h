/* common/s3/credentials.h: AWS credentials, from the first source that is set up: the variables, a
 * web identity, the profile, a container's agent, or the instance. No error holds a secret. */
#pragma once

#include "common/s3/transfer.h"

/* A zeroed one is empty. */
struct aws_credentials {
    char *access_key;
    char *secret_key;
    char *token;        /* May be NULL. */
    int64_t expires_ms; /* 0 where the source does not say. */
};

/* Waits for the disk and the network. */
bool aws_credentials_find(struct aws_credentials *out, struct transfer_pool *pool,
                          const char *sts_url, struct error *err);
struct aws_credentials aws_credentials_copy(const struct aws_credentials *credentials);
void aws_credentials_free(struct aws_credentials *credentials);
