/* common/auth/policy.h: an account's rights in Apache's ACL 2.0, and the AclInfo document that
 * holds them:
 *
 *   {"subject": "User:shop", "policies": [{"policyType": "Custom", "entries": [
 *     {"resource": "Topic:orders*", "actions": ["Pub"], "sourceIps": [], "decision": "Allow"}]}]}
 *
 * Of the entries that fit a request's resource, action and address, the most exact decides: a name,
 * then the longest prefix, then "Type:*", then "*". "Default" entries count only where no "Custom"
 * one fits, and with none the answer is no. Each of the two has one entry for a resource. No I/O.
 */
#pragma once

#include "common/json.h"
#include "common/net/address.h"

#define SUBJECT_PREFIX "User:"

/* Apache's actions. Account files have the first two only. */
enum right {
    RIGHT_PUB = 1,
    RIGHT_SUB = 2,
    RIGHT_CREATE = 4,
    RIGHT_UPDATE = 8,
    RIGHT_DELETE = 16,
    RIGHT_GET = 32,
    RIGHT_LIST = 64,
};

enum resource_type {
    RESOURCE_CLUSTER,
    RESOURCE_NAMESPACE, /* Apache takes entries for these, and no request needs one. */
    RESOURCE_TOPIC,
    RESOURCE_GROUP,
};

struct resource {
    enum resource_type type;
    struct bytes name;
};

struct policy;

struct policy *policy_new(void);
/* Takes NULL too. */
void policy_free(struct policy *policy);

/* Adds the entries of an AclInfo, each in place of the one for its resource. After a failure, which
 * names the entry and the cause, the policy is good only for policy_free. */
bool policy_add(struct policy *policy, const struct json *acl, struct error *err);
/* type is "Custom", "Default" or empty. Succeeds also if there is no such entry. */
bool policy_remove(struct policy *policy, struct bytes type, struct bytes resource,
                   struct error *err);
/* Whether policy_add would take this as one of the "entries". */
bool policy_check_entry(const struct json *entry, struct error *err);

/* Whether it has one of these rights. A NULL policy has none. */
bool policy_allows(const struct policy *policy, const struct host *from, struct resource resource,
                   unsigned rights);

/* The AclInfo with the entries whose resource holds the filter, which may be empty. Equal policies
 * give equal text. Writes nothing, and returns false, if there is no such entry. */
bool policy_write(const struct policy *policy, struct bytes account, struct bytes filter,
                  struct buffer *out);
/* Tells of each entry, with its JSON. type is "Custom" or "Default". */
void policy_each(const struct policy *policy,
                 void (*visit)(void *arg, const char *type, struct bytes resource,
                               struct bytes entry),
                 void *arg);
/* Tells of each resource whose entry differs, with the two entries' JSON or NO_BYTES. */
void policy_compare(const struct policy *before, const struct policy *after,
                    void (*differs)(void *arg, struct bytes resource, struct bytes before,
                                    struct bytes after),
                    void *arg);

/* Such as "Pub", for the lowest of these rights. */
const char *right_name(unsigned rights);
/* Such as "Topic". */
const char *resource_type_name(enum resource_type type);
