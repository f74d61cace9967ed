/* common/auth/state.h: what the files behind access.h share with each protocol's gate. */
#pragma once

#include "common/auth/access.h"
#include "common/auth/files.h"
#include "common/auth/login.h"
#include "common/auth/managed.h"
#include "common/auth/signer.h"
#include "common/auth/throttle.h"

#define STRANGER_CURE                                                                              \
    "a place in trustedNetworks, accounts (aclEnable=true) or client certificates "                \
    "(tls.server.need.client.auth=require)"

struct managed {
    struct table accounts;
    struct table policies;
    struct bytes cluster;
    struct table revoked; /* Fingerprints, until the next sweep. */
    struct timer *sweep_timer;
    struct {
        callback sweep;
        void *arg;
    } ports[PORT_COUNT];
};
void managed_release(struct managed *managed);

static inline struct bytes fingerprint_key(const uint64_t *fingerprint)
{
    return (struct bytes){(const uint8_t *)fingerprint, sizeof *fingerprint};
}

struct access {
    struct loop *loop;
    const struct access_settings *settings;
    struct account_files *files; /* NULL while access control is off. */
    struct rules rules;
    struct managed managed;
    struct audit *audit; /* May be NULL. */
    struct address_list trusted_networks;
    struct address_list apache_slaves;
    struct throttle throttle;
    bool handlers_authorize;
    uint64_t refusals;
    uint64_t version;
    int64_t next_warning_ms;
    int64_t next_throttle_warning_ms;
};

/* The account that a caller of this name must prove, or NULL. */
const struct account *access_find(const struct access *access, struct bytes name);
/* Whether the address is this machine's, or in trustedNetworks. */
bool access_trusts(const struct access *access, const struct host *host, struct error *why);

/* One caller's claim to know an account's secret. */
struct secret_check {
    const struct account *account;
    const struct host *from;
    struct peer_login *login; /* NULL unless the caller has a connection to itself. */
};
/* If the caller has guessed too often, its secret must be refused without a look. */
bool access_may_check(struct access *access, struct secret_check check);
/* Returns right. */
bool access_note_result(struct access *access, struct secret_check check, bool right);
