/* common/remoting/signature.h: what a secret is used for, all of it by OpenSSL's HMAC.
 *
 * A signature is the stock clients': base64 of the HMAC-SHA1 of a frame's field values, ordered by
 * key, and then its body. A proof is ours, between nodes. It uses SHA-256 and starts with its
 * purpose, so that none can pass for a signature or for a proof of something else.
 *
 * Threads: a signer belongs to one thread at a time. */
#pragma once

#include "common/remoting/frame.h"

#define ACCESS_KEY_FIELD "AccessKey"
#define SIGNATURE_FIELD "Signature"
/* A forwarding node's own account, and its proof over the whole of what it forwards. */
#define FORWARDER_FIELD "gantryBy"
#define FORWARDER_PROOF_FIELD "gantryProof"
#define SIGNED_MAX_FIELDS (FRAME_MAX_FIELDS + 2)

/* Base64 text. */
struct seal {
    uint8_t text[48];
    size_t size;
};

static inline struct bytes seal_bytes(const struct seal *seal)
{
    return (struct bytes){seal->text, seal->size};
}

struct signer;
/* Copies the secret, which is not empty. */
struct signer *signer_new(struct bytes secret);
void signer_free(struct signer *signer);
struct bytes signer_secret(const struct signer *signer);

struct seal frame_signature(struct signer *signer, const struct frame *frame);
/* Whether the frame's own signature is right, in any of the ways that stock clients make one. */
bool frame_is_signed_by(struct signer *signer, const struct frame *frame);
/* Whether two fields have one key and different values, so that readers could disagree. */
bool frame_is_ambiguous(const struct frame *frame);

struct seal frame_forwarding_proof(struct signer *signer, const struct frame *frame);
struct seal signer_prove(struct signer *signer, const char *purpose, struct bytes facts);
/* Takes the same time wherever they differ. */
bool secrets_equal(struct bytes a, struct bytes b);
