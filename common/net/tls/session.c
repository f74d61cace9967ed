#include "common/net/tls/session.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>

#include "common/memory.h"

struct tls_session {
    SSL *ssl;
    struct bytes input;
    struct buffer *sealed;
    bool ready;
};

static BIO_METHOD *session_method;

static int take_input(BIO *bio, char *room, size_t room_size, size_t *size)
{
    struct tls_session *session = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    *size = MIN_OF(room_size, session->input.size);
    if (*size == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(room, session->input.data, *size);
    session->input = bytes_after(session->input, *size);
    return 1;
}

static int add_sealed(BIO *bio, const char *data, size_t size, size_t *written)
{
    struct tls_session *session = BIO_get_data(bio);
    buffer_add(session->sealed, (struct bytes){(const uint8_t *)data, size});
    *written = size;
    return 1;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static void define_method(void)
{
    session_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "session");
    INVARIANT(session_method && BIO_meth_set_read_ex(session_method, take_input) &&
              BIO_meth_set_write_ex(session_method, add_sealed) &&
              BIO_meth_set_ctrl(session_method, control));
}

struct tls_session *tls_session_new(SSL *ssl, struct buffer *sealed)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, define_method);
    struct tls_session *session = NEW(struct tls_session);
    session->ssl = ssl;
    session->sealed = sealed;
    BIO *bio = BIO_new(session_method);
    INVARIANT(bio);
    BIO_set_data(bio, session);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    if (!SSL_is_server(ssl))
        (void)SSL_do_handshake(ssl);
    return session;
}

void tls_session_free(struct tls_session *session)
{
    if (!session)
        return;
    SSL_free(session->ssl);
    free(session);
}

bool tls_session_is_ready(const struct tls_session *session)
{
    return session->ready;
}

bool tls_session_shows_member(const struct tls_session *session)
{
    return tls_shows_member(session->ssl);
}

bool tls_session_has_ended(const struct tls_session *session)
{
    return SSL_get_shutdown(session->ssl) & SSL_RECEIVED_SHUTDOWN;
}

bool tls_session_open(struct tls_session *session, struct bytes input, uint8_t *room, size_t *size,
                      struct error *err)
{
    size_t room_size = input.size + TLS_RECORD_BYTES;
    session->input = input;
    *size = 0;
    ERR_clear_error();
    int outcome = SSL_ERROR_NONE;
    /* Leaves nothing inside OpenSSL but part of a record, for which the socket will signal. */
    while (outcome == SSL_ERROR_NONE && session->input.size > 0) {
        size_t got = 0;
        if (SSL_read_ex(session->ssl, room + *size, room_size - *size, &got) != 1)
            outcome = SSL_get_error(session->ssl, 0);
        *size += got;
    }
    session->input = NO_BYTES;
    if (outcome != SSL_ERROR_NONE && outcome != SSL_ERROR_WANT_READ &&
        outcome != SSL_ERROR_ZERO_RETURN) {
        tls_explain(session->ssl, ERR_peek_error(), err);
        ERR_clear_error();
        return false;
    }
    session->ready = session->ready || *size > 0 || SSL_is_init_finished(session->ssl);
    return true;
}

bool tls_session_seal(struct tls_session *session, struct bytes plain)
{
    size_t written;
    return SSL_write_ex(session->ssl, plain.data, plain.size, &written) == 1;
}

void tls_session_end(struct tls_session *session)
{
    (void)SSL_shutdown(session->ssl);
}
