/* common/remoting/signature.h: how frames are signed. The stock clients sign a frame's field
 * values, ordered by key, and then its body. A forwarding node adds a proof over all that it
 * forwards. */
#pragma once

#include "common/auth/credentials.h"
#include "common/remoting/frame.h"

#define ACCESS_KEY_FIELD "AccessKey"
#define SIGNATURE_FIELD "Signature"
/* A forwarding node's own account, and its proof over the whole of what it forwards. */
#define FORWARDER_FIELD "gantryBy"
#define FORWARDER_PROOF_FIELD "gantryProof"
#define SIGNED_MAX_FIELDS (FRAME_MAX_FIELDS + 2)

struct seal frame_signature(struct signer *signer, const struct frame *frame);
/* Whether the frame's own signature is right, in any of the ways that stock clients make one. */
bool frame_is_signed_by(struct signer *signer, const struct frame *frame);
/* Whether two fields have one key and different values, so that readers could disagree. */
bool frame_is_ambiguous(const struct frame *frame);

struct seal frame_forwarding_proof(struct signer *signer, const struct frame *frame);

struct signed_frame {
    struct frame frame;
    struct field fields[SIGNED_MAX_FIELDS];
    struct seal seal;
};
/* The frame to send, in room or as given. Another's request is never signed as ours: a forwarded
 * one keeps its client's signature, or lack of one, and gains a proof of who forwards it. */
const struct frame *credentials_sign(struct credentials *credentials, const struct frame *frame,
                                     struct signed_frame *room);
