/* node/broker/accounts.h: changing the managed accounts and their policies, on a master. Each
 * operation returns whether it has appended or had nothing to change; shared_finish then ends it.
 *
 * Tools send one change to every node in turn, so repeating one succeeds. */
#pragma once

#include "common/json.h"
#include "node/broker/caller.h"
#include "node/broker/state/shared.h"

struct accounts {
    struct access *access;
    struct shared *shared;
};

/* document is Apache's UserInfo. */
bool accounts_create(const struct accounts *accounts, const struct caller *caller,
                     struct bytes name, const struct json *document, struct refusal *refusal);
/* Keeps what the document leaves out. */
bool accounts_update(const struct accounts *accounts, const struct caller *caller,
                     struct bytes name, const struct json *document, struct refusal *refusal);
/* With its policy. */
bool accounts_delete(const struct accounts *accounts, const struct caller *caller,
                     struct bytes name, struct refusal *refusal);

/* Adds the entries of Apache's AclInfo, each in place of the one for its resource. */
bool accounts_add_rights(const struct accounts *accounts, const struct caller *caller,
                         struct bytes name, const struct json *acl, struct refusal *refusal);
/* Removes the entries for these resources, which commas separate, or with none the whole policy. */
bool accounts_remove_rights(const struct accounts *accounts, const struct caller *caller,
                            struct bytes name, struct bytes policy_type, struct bytes resources,
                            struct refusal *refusal);
