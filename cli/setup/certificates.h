/* cli/setup/certificates.h: makes a private authority, and the certificates that it signs. */
#pragma once

#include <openssl/types.h>

#include "common/error.h"

#define CERTIFICATE_YEARS 10

struct tls_identity {
    X509 *certificate;
    EVP_PKEY *key;
};

/* Free the result after a failure too. */
bool authority_new(const char *name, struct tls_identity *out, struct error *err);
/* Good for serving and for connecting. alternative_names is as in "IP:10.0.0.1,DNS:mq1". */
bool authority_issue(const struct tls_identity *authority, const char *name,
                     const char *alternative_names, struct tls_identity *out, struct error *err);
void identity_free(struct tls_identity *identity);

/* Writes folder/name.pem. */
bool identity_save_certificate(const struct tls_identity *identity, const char *folder,
                               const char *name, struct error *err);
/* Writes that and folder/name.key. */
bool identity_save(const struct tls_identity *identity, const char *folder, const char *name,
                   struct error *err);
