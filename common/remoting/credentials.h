/* common/remoting/credentials.h: the account that this process makes its own calls as.
 *
 * Threads: any thread may set it. Each user keeps a struct credentials of its own, which follows.
 */
#pragma once

#include "common/remoting/signature.h"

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

struct signed_frame {
    struct frame frame;
    struct field fields[SIGNED_MAX_FIELDS];
    struct seal seal;
};
/* The frame to send, in room or as given. Another's request is never signed as ours: a forwarded
 * one keeps its client's signature, or lack of one, and gains a proof of who forwards it. */
const struct frame *credentials_sign(struct credentials *credentials, const struct frame *frame,
                                     struct signed_frame *room);
