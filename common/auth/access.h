/* common/auth/access.h: who may do what. A node and a nameserver each have one.
 *
 * Threads: the loop's. The files are read again on a thread of its own when they change, and a
 *          broken one leaves the rules as they were.
 * While access control is off, callers are told apart by address or by a required certificate, and
 * whoever is served may do everything. For a NULL access every check here passes. */
#pragma once

#include "common/auth/permission.h"
#include "common/auth/settings.h"
#include "common/net/address.h"
#include "common/net/loop.h"

#define UNSIGNED_REFUSAL "access control is on, and the request has no access key and signature"
#define WRONG_SECRET_REFUSAL                                                                       \
    "the access key is unknown, or the secret key is wrong, or this address has "                  \
    "sent too many wrong ones in the last seconds"

struct access;
struct account;

/* Reads the accounts, and makes the process sign its own calls as the settings say. Fails if
 * access control is on and there is no account. The settings outlive the result. settings_path,
 * which may be NULL, is the settings file, beside which the account files are looked for. */
struct access *access_open(struct loop *loop, const struct access_settings *settings,
                           const char *settings_path, struct error *err);
/* Takes NULL too. */
void access_close(struct access *access);
bool access_is_on(const struct access *access);
/* The rights of a client that has been authenticated under this name, until the loop's next pass.
 * With access control off or from a trusted address it has all, and with no such account none. */
const struct account *access_account(const struct access *access, const struct host *from,
                                     struct bytes name);
/* Whether the account is an admin, or has this right on the cluster. */
bool access_allows_on_cluster(const struct access *access, const struct account *account,
                              const struct host *from, unsigned right, struct error *why);
/* Counts a refusal, and logs at most one a second. */
void access_note_refusal(struct access *access, const char *what, const struct host *from,
                         const char *why);
/* Rises whenever an account or its rights may have changed. */
uint64_t access_version(const struct access *access);
/* Requests, logins and replicas refused since the start. */
uint64_t access_refusal_count(const struct access *access);
/* False for a stranger to a server without access control, on a port that applies tls.server.mode.
 * why then names the cure. */
bool access_admits_machine(struct access *access, const struct host *from, struct error *why);

enum login_result {
    LOGIN_OK,
    LOGIN_UNKNOWN,   /* No such name and secret: HTTP's 401. */
    LOGIN_FORBIDDEN, /* A true account without the right: 403. */
};
/* For HTTP. authorization is the value of that header, in the Basic scheme, or NO_BYTES. needs is
 * NEEDS_ACCOUNT or NEEDS_ADMIN. */
enum login_result access_check_login(struct access *access, const struct host *from,
                                     struct bytes authorization, enum permission needs);
/* The account whose name and secret that header has, or NULL. */
const struct account *access_log_in(struct access *access, const struct host *from,
                                    struct bytes authorization);

/* Apache's slaves have no credentials, so they are known by address. */
bool access_admits_apache_slave(struct access *access, const struct host *from, struct error *err);
/* Whether the proof is signer_prove's, by an admin account of that name. */
bool access_accepts_proof(struct access *access, const struct host *from, struct bytes name,
                          const char *purpose, struct bytes facts, struct bytes proof);
