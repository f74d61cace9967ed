/* common/auth/credentials.h: the account that this process makes its own calls as.
 *
 * Threads: any thread may set it. Each user keeps a struct credentials of its own, which follows.
 */
#pragma once

#include "common/auth/signer.h"

/* Copies both. With either empty, calls go unsigned. */
void credentials_set(struct bytes access_key, struct bytes secret_key);

/* A zeroed one is ready. */
struct credentials {
    uint64_t generation;
    char *access_key;
    struct signer *signer;
};
/* Takes up the last credentials_set. False if there are none. */
bool credentials_refresh(struct credentials *credentials);
void credentials_free(struct credentials *credentials);
