#include "common/auth/signer.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "common/error.h"
#include "common/memory.h"

struct signer {
    struct buffer secret;
    EVP_MAC_CTX *for_signatures; /* Both are made on first use, and keep the prepared key. */
    EVP_MAC_CTX *for_proofs;
};

struct signer *signer_new(struct bytes secret)
{
    INVARIANT(secret.size > 0);
    struct signer *signer = NEW(struct signer);
    buffer_add(&signer->secret, secret);
    return signer;
}

void signer_free(struct signer *signer)
{
    if (!signer)
        return;
    EVP_MAC_CTX_free(signer->for_signatures);
    EVP_MAC_CTX_free(signer->for_proofs);
    OPENSSL_cleanse(signer->secret.data, signer->secret.size);
    buffer_free(&signer->secret);
    free(signer);
}

struct bytes signer_secret(const struct signer *signer)
{
    return buffer_bytes(&signer->secret);
}

static EVP_MAC_CTX *begin(const struct signer *signer, EVP_MAC_CTX **kept, const char *digest)
{
    if (*kept) {
        INVARIANT(EVP_MAC_init(*kept, NULL, 0, NULL));
        return *kept;
    }
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    INVARIANT(hmac);
    *kept = EVP_MAC_CTX_new(hmac);
    EVP_MAC_free(hmac);
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, (char *)digest, 0),
        OSSL_PARAM_construct_end()};
    INVARIANT(*kept && EVP_MAC_init(*kept, signer->secret.data, signer->secret.size, parameters));
    return *kept;
}

void seal_add(EVP_MAC_CTX *mac, struct bytes piece)
{
    INVARIANT(piece.size == 0 || EVP_MAC_update(mac, piece.data, piece.size));
}

struct seal seal_end(EVP_MAC_CTX *mac, struct bytes last)
{
    uint8_t digest[32];
    size_t size = 0;
    seal_add(mac, last);
    INVARIANT(EVP_MAC_final(mac, digest, &size, sizeof digest));
    struct seal seal;
    seal.size = (size_t)EVP_EncodeBlock(seal.text, digest, (int)size);
    return seal;
}

EVP_MAC_CTX *seal_begin_signature(struct signer *signer)
{
    return begin(signer, &signer->for_signatures, "SHA1");
}

void seal_add_counted(EVP_MAC_CTX *mac, struct bytes piece)
{
    uint8_t count[4];
    store_be32(count, (uint32_t)piece.size);
    seal_add(mac, (struct bytes){count, sizeof count});
    seal_add(mac, piece);
}

EVP_MAC_CTX *seal_begin_proof(struct signer *signer, const char *purpose)
{
    EVP_MAC_CTX *mac = begin(signer, &signer->for_proofs, "SHA256");
    seal_add_counted(mac, bytes_of(purpose));
    return mac;
}

struct seal signer_prove(struct signer *signer, const char *purpose, struct bytes facts)
{
    return seal_end(seal_begin_proof(signer, purpose), facts);
}

bool secrets_equal(struct bytes a, struct bytes b)
{
    return a.size == b.size && CRYPTO_memcmp(a.data, b.data, a.size) == 0;
}
