/* common/net/tls/tls.h: the process's TLS: its settings, and certificates that follow their files.
 * There is one for the process, so that no connection can forget it. Until tls_start it is off.
 *
 * Threads: tls_start and tls_stop while no connection exists; the rest from any thread. A thread of
 *          its own rereads the files each second. New connections get what it last read whole. */
#pragma once

#include "common/net/tls/settings.h"

/* The first byte that a TLS client sends. */
#define TLS_HANDSHAKE_BYTE 0x16

struct ssl_st;

/* Takes completed settings, which must last until tls_stop. Reads the files. */
bool tls_start(const struct tls_settings *settings, struct error *err);
void tls_stop(void);

enum tls_mode tls_server_mode(void);
bool tls_dials(void);
/* Whether every client of a port that applies tls.server.mode has shown a good certificate. */
bool tls_requires_certificates(void);
bool tls_serves_http(void);
/* Whether there is a trust file to tell members by. */
bool tls_checks_members(void);
/* Whether slaves, brokers and others who act as part of the cluster need a member's certificate. */
bool tls_demands_members(void);

/* Each returns an OpenSSL connection for the caller to free. name is the host that was dialled. */
struct ssl_st *tls_new_server(bool members_only, struct error *err);
void tls_offer_http2(struct ssl_st *server);
struct ssl_st *tls_new_client(const char *name);
struct ssl_st *tls_new_etcd_client(const char *name);
/* After the handshake: whether the other side's certificate was verified, and is a member's. */
bool tls_shows_member(const struct ssl_st *ssl);
/* Says why a handshake or a read failed, from OpenSSL's error code. system_code is EPROTO. */
void tls_explain(const struct ssl_st *ssl, unsigned long code, struct error *err);
