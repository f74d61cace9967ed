/* ha/stream/admission.h: how the two ends of an HA link show that they hold an admin's secret.
 *
 *   dialler  -> CHALLENGE  a nonce            (only a dialler with credentials begins)
 *   acceptor -> CHALLENGE  another
 *   dialler  -> PROOF      "name proof", over both nonces and its side
 *   acceptor -> PROOF      likewise, or empty if it has no credentials
 *
 * An end with access control on takes no other frame before the other's proof. The acceptor proves
 * last, so a stranger who dials gets nothing to guess a secret from. An acceptor with access
 * control off goes by the dialler's address. No I/O. */
#pragma once

#include "common/auth/access.h"
#include "ha/stream/wire.h"

#define ADMISSION_NONCE_BYTES 32

enum admission_step {
    AWAITS_CHALLENGE,
    AWAITS_PROOF,
    ADMITTED
};

struct link_admission {
    struct access *access;
    struct host other_end;
    bool dialled;
    enum admission_step step;
    uint8_t nonces[2][ADMISSION_NONCE_BYTES]; /* The acceptor's, then the dialler's. */
};

/* Once greetings are exchanged, with the first three members set. Appends what is to be sent to
 * out. */
void admission_begin(struct link_admission *admission, struct buffer *out);
/* For every frame's header. Fails for one that comes out of turn. */
bool admission_screen(struct link_admission *admission, uint32_t kind, struct buffer *out,
                      struct error *err);

static inline bool admission_takes(uint32_t kind)
{
    return kind == FRAME_CHALLENGE || kind == FRAME_PROOF;
}

bool admission_take(struct link_admission *admission, uint32_t kind, struct bytes payload,
                    struct buffer *out, struct error *err);
