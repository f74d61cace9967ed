/* common/auth/signer.h: what a secret is used for, all of it by OpenSSL's HMAC.
 *
 * A signature is the stock clients': an HMAC-SHA1. A proof is ours, between nodes. It uses SHA-256
 * and starts with its purpose, so that none can pass for a signature or for a proof of something
 * else.
 *
 * Threads: a signer belongs to one thread at a time. */
#pragma once

#include <openssl/types.h>

#include "common/buffer.h"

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

struct seal signer_prove(struct signer *signer, const char *purpose, struct bytes facts);
/* Takes the same time wherever they differ. */
bool secrets_equal(struct bytes a, struct bytes b);

/* The same in steps, for text that lies in pieces. A signer has one of each kind under way. */
EVP_MAC_CTX *seal_begin_signature(struct signer *signer);
EVP_MAC_CTX *seal_begin_proof(struct signer *signer, const char *purpose);
void seal_add(EVP_MAC_CTX *mac, struct bytes piece);
/* With its size in front, so that no two lists of pieces read the same. */
void seal_add_counted(EVP_MAC_CTX *mac, struct bytes piece);
struct seal seal_end(EVP_MAC_CTX *mac, struct bytes last);
