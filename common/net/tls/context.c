#include "common/net/tls/context.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "common/memory.h"
#include "common/net/tls/tls.h"

#define DEFAULT_CIPHERS "ECDHE+AESGCM:ECDHE+CHACHA20"
#define SELF_SIGNED_SECONDS (10L * 365 * 24 * 3600)
#define CLOCK_SLACK_SECONDS (24L * 3600)

const char *tls_take_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason ? reason : "no reason given";
}

static BIO *reader_of(const struct buffer *text)
{
    BIO *reader = BIO_new_mem_buf(text->size ? (const void *)text->data : "", (int)text->size);
    INVARIANT(reader);
    return reader;
}

/* Stands in for OpenSSL's own, which would ask at the terminal. */
static int give_password(char *room, int room_size, int writing, void *password)
{
    (void)writing;
    struct bytes text = bytes_of(password);
    if (text.size == 0 || text.size > (size_t)room_size)
        return -1;
    memcpy(room, text.data, text.size);
    return (int)text.size;
}

/* All of the file's certificates, or NULL: a file that was cut short must not pass for whole. */
static STACK_OF(X509) *
    read_certificates(const struct buffer *text, const char *path, struct error *err)
{
    STACK_OF(X509) *all = sk_X509_new_null();
    BIO *reader = reader_of(text);
    for (X509 *one; (one = PEM_read_bio_X509_AUX(reader, NULL, give_password, ""));)
        INVARIANT(sk_X509_push(all, one) > 0);
    BIO_free(reader);
    bool at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    const char *reason = tls_take_reason();
    if (at_end && sk_X509_num(all) > 0)
        return all;
    if (at_end)
        error_set(err, "%s holds no certificate in PEM form", path);
    else
        error_set(err, "%s holds a damaged certificate: %s", path, reason);
    sk_X509_pop_free(all, X509_free);
    return NULL;
}

static EVP_PKEY *read_key(const struct tls_files *files, const struct buffer *text,
                          struct error *err)
{
    BIO *reader = reader_of(text);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(reader, NULL, give_password, files->password);
    BIO_free(reader);
    ERR_clear_error();
    if (key)
        return key;
    if (text->size > 0 && memmem(text->data, text->size, "ENCRYPTED", strlen("ENCRYPTED")))
        error_set(err, "%s is encrypted, and its keyPassword is %s", files->key,
                  *files->password ? "wrong" : "not set");
    else
        error_set(err, "%s holds no private key in PEM form", files->key);
    return NULL;
}

static bool use_certificate(SSL_CTX *context, const struct tls_files *files,
                            const struct tls_texts *texts, struct error *err)
{
    STACK_OF(X509) *chain = read_certificates(&texts->certificate, files->certificate, err);
    if (!chain)
        return false;
    X509 *own = sk_X509_shift(chain);
    EVP_PKEY *key = read_key(files, &texts->key, err);
    bool ok = key != NULL;
    if (ok && X509_check_private_key(own, key) != 1)
        ok = error_set(err, "%s is not the key of %s", files->key, files->certificate);
    if (ok && SSL_CTX_use_cert_and_key(context, own, key, chain, 1) != 1)
        ok = error_set(err, "cannot use %s: %s", files->certificate, tls_take_reason());
    EVP_PKEY_free(key);
    X509_free(own);
    sk_X509_pop_free(chain, X509_free);
    return ok;
}

static bool use_self_signed(SSL_CTX *context, struct error *err)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *own = X509_new();
    bool ok = key && own && X509_set_version(own, X509_VERSION_3) &&
              ASN1_INTEGER_set(X509_get_serialNumber(own), 1) &&
              X509_gmtime_adj(X509_getm_notBefore(own), -CLOCK_SLACK_SECONDS) &&
              X509_gmtime_adj(X509_getm_notAfter(own), SELF_SIGNED_SECONDS) &&
              X509_NAME_add_entry_by_txt(X509_get_subject_name(own), "CN", MBSTRING_ASC,
                                         (const unsigned char *)"GantryMQ", -1, -1, 0) &&
              X509_set_issuer_name(own, X509_get_subject_name(own)) && X509_set_pubkey(own, key) &&
              X509_sign(own, key, EVP_sha256()) &&
              SSL_CTX_use_cert_and_key(context, own, key, NULL, 1);
    EVP_PKEY_free(key);
    X509_free(own);
    return ok || error_set(err, "cannot make a self-signed certificate: %s", tls_take_reason());
}

static bool use_trust(SSL_CTX *context, enum tls_side side, const struct tls_files *files,
                      const struct tls_texts *texts, struct error *err)
{
    if (!*files->trust)
        return side == TLS_SERVER || SSL_CTX_set_default_verify_paths(context) == 1 ||
               error_set(err, "cannot read the system's authorities: %s", tls_take_reason());
    STACK_OF(X509) *all = read_certificates(&texts->trust, files->trust, err);
    if (!all)
        return false;
    /* As in Java, every certificate in the file is an anchor, root or not. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    bool ok = true;
    for (int i = 0; ok && i < sk_X509_num(all); i++) {
        X509 *anchor = sk_X509_value(all, i);
        /* OpenSSL caches the extensions at first use. Do that before threads share them. */
        (void)X509_check_purpose(anchor, -1, 0);
        ok = X509_STORE_add_cert(SSL_CTX_get_cert_store(context), anchor) &&
             (side != TLS_SERVER || SSL_CTX_add_client_CA(context, anchor));
    }
    sk_X509_pop_free(all, X509_free);
    return ok || error_set(err, "cannot trust %s: %s", files->trust, tls_take_reason());
}

static bool use_protocols(SSL_CTX *context, const char *list, struct error *err)
{
    bool older = false, newer = false;
    struct bytes name;
    for (struct bytes rest = bytes_of(list); bytes_split(&rest, ',', &name);) {
        name = bytes_trim(name);
        if (bytes_equal(name, BYTES("TLSv1.2")))
            older = true;
        else if (bytes_equal(name, BYTES("TLSv1.3")))
            newer = true;
        else
            return error_set(err, "tls.protocols takes TLSv1.2 and TLSv1.3, not \"%.*s\"",
                             BYTES_ARG(name));
    }
    SSL_CTX_set_min_proto_version(context, older ? TLS1_2_VERSION : TLS1_3_VERSION);
    SSL_CTX_set_max_proto_version(context, newer ? TLS1_3_VERSION : TLS1_2_VERSION);
    return true;
}

/* OpenSSL takes a list for each version, and a version with no suite must be turned off. */
static bool use_cipher_lists(SSL_CTX *context, const struct buffer *older,
                             const struct buffer *newer)
{
    if (older->size == 0)
        SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    if (newer->size == 0)
        SSL_CTX_set_max_proto_version(context, TLS1_2_VERSION);
    return SSL_CTX_get_min_proto_version(context) <= SSL_CTX_get_max_proto_version(context) &&
           (older->size == 0 || SSL_CTX_set_cipher_list(context, (char *)older->data + 1)) &&
           (newer->size == 0 || SSL_CTX_set_ciphersuites(context, (char *)newer->data + 1));
}

static bool use_ciphers(SSL_CTX *context, const char *list, struct error *err)
{
    if (!*list)
        return SSL_CTX_set_cipher_list(context, DEFAULT_CIPHERS) ||
               error_set(err, "OpenSSL has no usable cipher: %s", tls_take_reason());
    struct buffer older = {0}, newer = {0};
    bool ok = true;
    struct bytes part;
    for (struct bytes rest = bytes_of(list); ok && bytes_split(&rest, ',', &part);) {
        char *name = bytes_duplicate(bytes_trim(part));
        const char *known = OPENSSL_cipher_name(name);
        if (strcmp(known, "(NONE)") == 0)
            ok = error_set(err, "tls.ciphers: \"%s\" is not a cipher suite's standard name", name);
        else
            buffer_printf(strstr(name, "_WITH_") ? &older : &newer, ":%s", known);
        free(name);
    }
    if (ok && !use_cipher_lists(context, &older, &newer))
        ok = error_set(err, "tls.ciphers has no suite that can be used with tls.protocols");
    buffer_free(&older);
    buffer_free(&newer);
    return ok;
}

static int verify_mode(const struct tls_settings *settings, enum tls_side side)
{
    if (side != TLS_SERVER)
        return side == TLS_ETCD || settings->verifies_servers ? SSL_VERIFY_PEER : SSL_VERIFY_NONE;
    if (settings->client_auth == TLS_AUTH_REQUIRE)
        return SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT;
    /* Always asked for, as other members come in on the clients' port. */
    return *settings->server.trust ? SSL_VERIFY_PEER : SSL_VERIFY_NONE;
}

static const unsigned char http2[] = {2, 'h', '2'};

void tls_offer_http2(SSL *server)
{
    SSL_set_app_data(server, (void *)http2);
}

/* One context serves every port, and only some connections have a protocol to offer. */
static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_size,
                           const unsigned char *offered, unsigned offered_size, void *arg)
{
    (void)arg;
    bool agrees = SSL_get_app_data(ssl) == http2 &&
                  SSL_select_next_proto((unsigned char **)chosen, chosen_size, http2, sizeof http2,
                                        offered, offered_size) == OPENSSL_NPN_NEGOTIATED;
    return agrees ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

SSL_CTX *tls_context_new(const struct tls_settings *settings, enum tls_side side,
                         const struct tls_files *files, const struct tls_texts *texts,
                         struct error *err)
{
    ERR_clear_error();
    SSL_CTX *context = SSL_CTX_new(side == TLS_SERVER ? TLS_server_method() : TLS_client_method());
    if (!context) {
        error_set(err, "cannot start OpenSSL: %s", tls_take_reason());
        return NULL;
    }
    /* No session is resumed, so every connection is judged by the files of the moment. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    SSL_CTX_set_verify(context, verify_mode(settings, side), NULL);
    bool ok = use_protocols(context, settings->protocols, err) &&
              use_ciphers(context, settings->ciphers, err) &&
              use_trust(context, side, files, texts, err) &&
              (*files->certificate ? use_certificate(context, files, texts, err)
                                   : side != TLS_SERVER || use_self_signed(context, err));
    ERR_clear_error();
    if (ok)
        return context;
    SSL_CTX_free(context);
    return NULL;
}

bool tls_context_is_current(const SSL_CTX *context, const struct tls_files *files,
                            struct error *err)
{
    const X509 *own = SSL_CTX_get0_certificate(context);
    if (own && X509_cmp_current_time(X509_get0_notAfter(own)) <= 0)
        return error_set(err, "the certificate in %s has expired", files->certificate);
    if (own && X509_cmp_current_time(X509_get0_notBefore(own)) >= 0)
        return error_set(err, "the certificate in %s is not valid yet", files->certificate);
    return true;
}
