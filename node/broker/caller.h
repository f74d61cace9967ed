/* node/broker/caller.h: who asks for an operation, and whether they may. The adapter authenticates,
 * and each operation authorizes the very values that it goes on to use. */
#pragma once

#include "common/audit.h"
#include "common/auth/access.h"
#include "common/auth/rules.h"
#include "common/forward_id.h"
#include "node/broker/session.h"

/* A plain value. It names its account, so it stays good while the account files are read again. */
struct caller {
    struct client_session *session;
    /* The account that the adapter has authenticated. Without one the caller has no rights, unless
     * access control is off or trusts its origin. */
    struct bytes account;
    struct host origin;       /* Where the client is, also if another node forwarded its request. */
    const char *request_name; /* For the log. */
    bool is_forwarded;
    struct forward_id forward_id;
    struct audit_entry *audit; /* NULL unless it asks for an administrative change. */
};

/* Each counts and logs a refusal. Of several rights, one is enough. */

/* A retry topic goes with its group. */
bool authorize_topic(struct access *access, const struct caller *caller, struct bytes topic,
                     unsigned rights, struct refusal *refusal);
bool authorize_group_for(struct access *access, const struct caller *caller, struct bytes group,
                         unsigned rights, struct refusal *refusal);
/* For SUB. */
bool authorize_group(struct access *access, const struct caller *caller, struct bytes group,
                     struct refusal *refusal);
/* The group, and SUB on the topic. */
bool authorize_consumer(struct access *access, const struct caller *caller, struct bytes group,
                        struct bytes topic, struct refusal *refusal);
/* For its settings, members and lag: SUB or Get on the group, or Get on the cluster. */
bool authorize_group_view(struct access *access, const struct caller *caller, struct bytes group,
                          struct refusal *refusal);
/* An admin, or Update on the cluster. */
bool authorize_admin(struct access *access, const struct caller *caller, struct refusal *refusal);
/* An admin only. */
bool authorize_super(struct access *access, const struct caller *caller, struct refusal *refusal);
bool caller_is_admin(const struct access *access, const struct caller *caller);

/* For the broker's own choices, so nothing is counted. */

bool caller_may_view_cluster(const struct access *access, const struct caller *caller);
bool caller_may_view_group(const struct access *access, const struct caller *caller,
                           struct bytes group);
bool account_may_subscribe(const struct account *account, const struct host *from,
                           struct bytes topic);
bool account_may_publish(const struct account *account, const struct host *from,
                         struct bytes topic);
