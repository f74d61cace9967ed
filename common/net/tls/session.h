/* common/net/tls/session.h: TLS for one connection, from bytes to bytes. It sees no socket, so the
 * connection still reads and writes in large pieces. Internal to common/net. */
#pragma once

#include "common/net/tls/tls.h"

#define TLS_RECORD_BYTES (16u << 10)

struct tls_session;

/* Takes ssl. What is to be sent, a client's greeting first, is appended to sealed. */
struct tls_session *tls_session_new(struct ssl_st *ssl, struct buffer *sealed);
void tls_session_free(struct tls_session *session);
bool tls_session_is_ready(const struct tls_session *session);
bool tls_session_shows_member(const struct tls_session *session);
/* Whether the other side has said that it will send no more. */
bool tls_session_has_ended(const struct tls_session *session);

/* Takes all of input. room needs input.size + TLS_RECORD_BYTES, as a record begun earlier may end
 * here. After a failure, sealed may hold an alert that tells the other side why. */
bool tls_session_open(struct tls_session *session, struct bytes input, uint8_t *room, size_t *size,
                      struct error *err);
/* These two only once it is ready. */
bool tls_session_seal(struct tls_session *session, struct bytes plain);
void tls_session_end(struct tls_session *session);
