/* common/auth/managed.h: the accounts that are managed while the cluster runs, which are Apache's
 * users. Each is a definition, and its policy is another. The loop's thread only.
 *
 * An account of the files or the settings hides a managed one of its name. The exception is
 * initAuthenticationUser, which holds only until it is changed. */
#pragma once

#include "common/auth/access.h"
#include "common/auth/login.h"
#include "common/auth/rules.h"
#include "common/definitions.h"

#define MANAGED_ACCOUNTS_MAX 10000

struct user {
    struct bytes secret;
    bool is_super;
    bool is_disabled;
};

/* Sets what an Apache UserInfo gives, and leaves the rest. The secret borrows from the document. */
bool user_read(const struct json *document, struct user *user, struct error *err);
/* The members of a UserInfo, all but the secret. */
void user_put_fields(const struct user *user, struct buffer *out);
/* The policy that an AclInfo holds, which is empty for NO_BYTES. NULL if it is none. */
struct policy *policy_decode(struct bytes value, struct error *err);

/* From now on the access obeys these, and it must last as long as they can change. A policy's
 * Cluster resources are matched with the name, which is empty on a nameserver. */
void access_follow(struct access *access, struct definitions *definitions, const char *cluster);

/* The account of this name in the files or the settings, or NULL. */
const struct account *access_configured(const struct access *access, struct bytes name);
void access_each_configured(const struct access *access,
                            void (*visit)(void *arg, const struct account *account), void *arg);
/* Refuses a name that cannot be managed here, and says where it is set. */
bool access_check_manageable(const struct access *access, struct bytes name, struct error *why);
size_t access_managed_count(const struct access *access);
/* NULL if it has none. Valid until the next change. */
const struct policy *access_policy(const struct access *access, struct bytes name);

/* Shortly after accounts were deleted, disabled or given a new secret, each port is asked to close
 * the connections that access_has_revoked. Otherwise a consumer would keep its queues and leases.
 */
enum access_port {
    PORT_REMOTING,
    PORT_GRPC,
    PORT_COUNT
};
/* A NULL sweep ends it. Takes a NULL access too. */
void access_on_revoke(struct access *access, enum access_port port, callback sweep, void *arg);
bool access_has_revoked(const struct access *access, const struct peer_login *login);
