#include "common/net/tls/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <pthread.h>

#include "common/file.h"
#include "common/log.h"
#include "common/net/tls/context.h"

#define PEM_MAX_BYTES (4u << 20)
#define REREAD_EVERY_SECONDS 1

/* Only context is shared. The rest is the rereading thread's once that runs. */
struct slot {
    SSL_CTX *context;
    const struct tls_files *files; /* NULL if there is nothing to reread. */
    struct tls_texts texts;        /* What context was made from. */
    struct error problem;          /* The last one logged. */
};

static const char *const side_names[] = {"tls.server", "tls.client", "tls.etcd"};

static struct {
    const struct tls_settings *settings;
    pthread_mutex_t lock;
    struct slot slots[COUNT_OF(side_names)];
    pthread_t thread;
    pthread_cond_t stop;
    bool rereading;
} the = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void free_texts(struct tls_texts *texts)
{
    if (texts->key.data)
        OPENSSL_cleanse(texts->key.data, texts->key.size);
    buffer_free(&texts->certificate);
    buffer_free(&texts->key);
    buffer_free(&texts->trust);
}

static bool read_if_named(const char *path, struct buffer *out, struct error *err)
{
    return !*path || file_read(path, PEM_MAX_BYTES, out, err);
}

static bool read_texts(const struct tls_files *files, struct tls_texts *out, struct error *err)
{
    return read_if_named(files->certificate, &out->certificate, err) &&
           read_if_named(files->key, &out->key, err) &&
           read_if_named(files->trust, &out->trust, err);
}

static bool same_texts(const struct tls_texts *a, const struct tls_texts *b)
{
    return bytes_equal(buffer_bytes(&a->certificate), buffer_bytes(&b->certificate)) &&
           bytes_equal(buffer_bytes(&a->key), buffer_bytes(&b->key)) &&
           bytes_equal(buffer_bytes(&a->trust), buffer_bytes(&b->trust));
}

/* On success texts is left with the old ones. */
static bool renew(enum tls_side side, struct tls_texts *texts, struct error *err)
{
    struct slot *slot = &the.slots[side];
    SSL_CTX *context = tls_context_new(the.settings, side, slot->files, texts, err);
    if (!context || !tls_context_is_current(context, slot->files, err)) {
        SSL_CTX_free(context);
        return false;
    }
    pthread_mutex_lock(&the.lock);
    SSL_CTX *old_context = slot->context;
    slot->context = context;
    pthread_mutex_unlock(&the.lock);
    SSL_CTX_free(old_context); /* Open connections hold their own references. */
    struct tls_texts old_texts = slot->texts;
    slot->texts = *texts;
    *texts = old_texts;
    log_info("%s: reloaded the certificates", side_names[side]);
    return true;
}

static void reread(enum tls_side side)
{
    struct slot *slot = &the.slots[side];
    struct tls_texts texts = {0};
    struct error err = {0};
    bool ok = read_texts(slot->files, &texts, &err) &&
              (same_texts(&texts, &slot->texts) || renew(side, &texts, &err));
    free_texts(&texts);
    if (!ok)
        error_hint(&err, "the certificates read earlier stay in use");
    else
        ok = tls_context_is_current(slot->context, slot->files, &err);
    if (!ok && strcmp(err.text, slot->problem.text) != 0)
        log_error("%s: %s", side_names[side], err.text);
    slot->problem = err;
}

static void *reread_until_stopped(void *arg)
{
    (void)arg;
    pthread_mutex_lock(&the.lock);
    while (the.rereading) {
        struct timespec due;
        clock_gettime(CLOCK_MONOTONIC, &due);
        due.tv_sec += REREAD_EVERY_SECONDS;
        if (pthread_cond_timedwait(&the.stop, &the.lock, &due) != ETIMEDOUT)
            continue;
        pthread_mutex_unlock(&the.lock);
        for (enum tls_side side = TLS_SERVER; side <= TLS_ETCD; side++)
            if (the.slots[side].files)
                reread(side);
        pthread_mutex_lock(&the.lock);
    }
    pthread_mutex_unlock(&the.lock);
    return NULL;
}

static void start_rereading(void)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&the.stop, &attributes);
    pthread_condattr_destroy(&attributes);
    the.rereading = true;
    INVARIANT(pthread_create(&the.thread, NULL, reread_until_stopped, NULL) == 0);
    pthread_setname_np(the.thread, "certificates");
}

static bool fill(enum tls_side side, const struct tls_files *files, struct error *err)
{
    struct slot *slot = &the.slots[side];
    if (read_texts(files, &slot->texts, err))
        slot->context = tls_context_new(the.settings, side, files, &slot->texts, err);
    if (*files->certificate || *files->trust)
        slot->files = files;
    return slot->context || error_context(err, "%s", side_names[side]);
}

bool tls_start(const struct tls_settings *settings, struct error *err)
{
    the.settings = settings;
    /* A server that nobody set up for TLS does not pay for OpenSSL until a client asks for it. */
    bool serves = settings->mode == TLS_ENFORCING || tls_serves_http() ||
                  (settings->mode == TLS_PERMISSIVE &&
                   (*settings->server.certificate || *settings->server.trust ||
                    *settings->ciphers || strcmp(settings->protocols, TLS_ALL_PROTOCOLS) != 0));
    if ((serves && !fill(TLS_SERVER, &settings->server, err)) ||
        (settings->dials && !fill(TLS_CLIENT, &settings->client, err)) ||
        (settings->dials_etcd && !fill(TLS_ETCD, &settings->etcd, err))) {
        tls_stop();
        return false;
    }
    if (settings->mode == TLS_ENFORCING && !tls_demands_members())
        log_warn(
            "tls.server.trustCertPath is not set, so TLS does not tell members from strangers");
    if (the.slots[TLS_SERVER].files || the.slots[TLS_CLIENT].files || the.slots[TLS_ETCD].files)
        start_rereading();
    return true;
}

void tls_stop(void)
{
    if (the.rereading) {
        pthread_mutex_lock(&the.lock);
        the.rereading = false;
        pthread_cond_signal(&the.stop);
        pthread_mutex_unlock(&the.lock);
        pthread_join(the.thread, NULL);
        pthread_cond_destroy(&the.stop);
    }
    for (size_t i = 0; i < COUNT_OF(the.slots); i++) {
        SSL_CTX_free(the.slots[i].context);
        free_texts(&the.slots[i].texts);
        the.slots[i] = (struct slot){0};
    }
    the.settings = NULL;
}

enum tls_mode tls_server_mode(void)
{
    return the.settings ? (enum tls_mode)the.settings->mode : TLS_DISABLED;
}

bool tls_dials(void)
{
    return the.settings && the.settings->dials;
}

bool tls_requires_certificates(void)
{
    return the.settings && the.settings->client_auth == TLS_AUTH_REQUIRE;
}

bool tls_serves_http(void)
{
    if (the.settings && the.settings->http != TLS_HTTP_AUTO)
        return the.settings->http == TLS_HTTP_ON;
    return tls_server_mode() == TLS_ENFORCING;
}

bool tls_checks_members(void)
{
    return the.settings && *the.settings->server.trust;
}

bool tls_demands_members(void)
{
    return tls_server_mode() == TLS_ENFORCING && tls_checks_members();
}

static SSL *new_ssl(enum tls_side side)
{
    pthread_mutex_lock(&the.lock);
    SSL *ssl = SSL_new(the.slots[side].context);
    pthread_mutex_unlock(&the.lock);
    INVARIANT(ssl);
    return ssl;
}

static bool have_server_context(struct error *err)
{
    struct slot *slot = &the.slots[TLS_SERVER];
    pthread_mutex_lock(&the.lock);
    if (!slot->context) {
        slot->context =
            tls_context_new(the.settings, TLS_SERVER, &the.settings->server, &slot->texts, err);
        if (slot->context)
            log_warn(
                "tls.server.certPath is not set, so TLS clients get a self-signed certificate");
    }
    bool ok = slot->context != NULL;
    pthread_mutex_unlock(&the.lock);
    return ok;
}

SSL *tls_new_server(bool members_only, struct error *err)
{
    if (!have_server_context(err))
        return NULL;
    SSL *ssl = new_ssl(TLS_SERVER);
    if (members_only && tls_checks_members())
        SSL_set_verify(ssl, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_set_accept_state(ssl);
    return ssl;
}

static SSL *new_client(enum tls_side side, const char *name, bool checks_name)
{
    SSL *ssl = new_ssl(side);
    X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);
    ASN1_OCTET_STRING *ip = a2i_IPADDRESS(name);
    if (!ip)
        SSL_set_tlsext_host_name(ssl, name);
    if (checks_name)
        INVARIANT(ip ? X509_VERIFY_PARAM_set1_ip_asc(checks, name)
                     : *name && X509_VERIFY_PARAM_set1_host(checks, name, 0));
    ASN1_OCTET_STRING_free(ip);
    SSL_set_connect_state(ssl);
    return ssl;
}

SSL *tls_new_client(const char *name)
{
    return new_client(TLS_CLIENT, name, the.settings->checks_names);
}

SSL *tls_new_etcd_client(const char *name)
{
    return new_client(TLS_ETCD, name, true);
}

/* An authority signs applications too, so its signature alone makes no member. */
static bool has_own_subject(const SSL *ssl, const X509 *shown)
{
    const X509 *own = SSL_get_certificate(ssl);
    const X509_NAME *subject = X509_get_subject_name(shown);
    return own && X509_NAME_entry_count(subject) > 0 &&
           X509_NAME_cmp(subject, X509_get_subject_name(own)) == 0;
}

bool tls_shows_member(const SSL *ssl)
{
    X509 *shown = SSL_get0_peer_certificate(ssl);
    if (!shown || SSL_get_verify_mode(ssl) == SSL_VERIFY_NONE ||
        SSL_get_verify_result(ssl) != X509_V_OK)
        return false;
    struct bytes name;
    for (struct bytes rest = bytes_of(the.settings->member_names);
         bytes_split(&rest, ',', &name);) {
        name = bytes_trim(name);
        if (name.size > 0 && X509_check_host(shown, (const char *)name.data, name.size,
                                             X509_CHECK_FLAG_NO_WILDCARDS, NULL) == 1)
            return true;
    }
    return !*the.settings->member_names && has_own_subject(ssl, shown);
}

void tls_explain(const SSL *ssl, unsigned long code, struct error *err)
{
    long verdict = SSL_get_verify_result(ssl);
    int reason = ERR_GET_REASON(code);
    const char *words = ERR_reason_error_string(code);
    if (verdict != X509_V_OK && SSL_get_verify_mode(ssl) != SSL_VERIFY_NONE)
        error_set(err, "its certificate is refused: %s", X509_verify_cert_error_string(verdict));
    else if (ERR_GET_LIB(code) == ERR_LIB_SSL && reason > SSL_AD_REASON_OFFSET)
        error_set(err, "it refused this side: %s", words ? words : "an unknown alert");
    else
        error_set(err, "%s", words ? words : "no reason given");
    err->system_code = EPROTO;
}
