/* admin/client/accounts.h: a cluster's managed accounts and their policies, by Apache's requests.
 * common/auth/policy.h describes an AclInfo, and checks its entries. Threads as in asker.h. */
#pragma once

#include "admin/client/asker.h"

/* JSON arrays of UserInfo and of AclInfo, for json_free, from the first group that answers.
 * Apache's brokers put each user's password in, which must not be shown. */
const struct json *inquire_accounts(struct asker asker, const struct group_list *cluster,
                                    struct error *err);
const struct json *inquire_policies(struct asker asker, const struct group_list *cluster,
                                    struct error *err);

/* A change goes to every master, since only our own nameservers spread it. It succeeds if one has
 * taken it, and gap then names a group that has not. */
struct account_change {
    struct asker asker;
    const struct group_list *cluster;
    const char *account;
    struct error *gap;
};

/* user is a UserInfo. */
bool create_account(const struct account_change *change, struct bytes user, struct error *err);
bool update_account(const struct account_change *change, struct bytes user, struct error *err);
bool delete_account(const struct account_change *change, struct error *err);
/* Adds the entries of an AclInfo, each in place of the one for its resource. */
bool put_policy(const struct account_change *change, struct bytes acl, struct error *err);
/* Removes one resource's entry, or with NULL all of them. type is "Default", or NULL for "Custom".
 */
bool delete_policy(const struct account_change *change, const char *type, const char *resource,
                   struct error *err);
