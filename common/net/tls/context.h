/* common/net/tls/context.h: OpenSSL contexts, from PEM text. Internal to common/net/tls. */
#pragma once

#include <openssl/ssl.h>

#include "common/net/tls/settings.h"

enum tls_side {
    TLS_SERVER,
    TLS_CLIENT,
    TLS_ETCD,
};

/* The content of a struct tls_files. */
struct tls_texts {
    struct buffer certificate;
    struct buffer key;
    struct buffer trust;
};

/* A server with no certificate gets a self-signed one. NULL on failure. */
SSL_CTX *tls_context_new(const struct tls_settings *settings, enum tls_side side,
                         const struct tls_files *files, const struct tls_texts *texts,
                         struct error *err);
/* Whether the context's own certificate, if it has one, is valid today. */
bool tls_context_is_current(const SSL_CTX *context, const struct tls_files *files,
                            struct error *err);
/* OpenSSL's words for this thread's oldest error. Clears its errors. */
const char *tls_take_reason(void);
