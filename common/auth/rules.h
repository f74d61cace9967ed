/* common/auth/rules.h: accounts and their rights, and the two kinds of file that hold them.
 * Errors name a line and never quote it, as any text in these files may be a secret. */
#pragma once

#include "common/auth/policy.h"
#include "common/auth/signer.h"
#include "common/net/address_list.h"
#include "common/table.h"

#define ACCOUNT_NAME_MAX_BYTES 255
#define SECRET_MAX_BYTES 1024
#define RULES_FILE_MAX_BYTES (8u << 20)
/* Accounts, permissions and addresses together. */
#define RULES_MAX_ENTRIES 500000

/* Those that a file can give. */
#define ALL_RIGHTS (RIGHT_PUB | RIGHT_SUB)

/* The rights on topics, or on groups. */
struct grants {
    struct table by_name; /* Of unsigned. */
    unsigned otherwise;
};

struct account {
    char *name;
    struct signer *signer;
    uint64_t fingerprint; /* Of name and secret, so it outlasts a reload that keeps both. */
    bool admin;
    struct address_list trusted; /* From these it needs no signature. */
    struct grants topics;
    struct grants groups;
    const struct policy *policy; /* Of a managed account that is no admin, in place of grants. */
    bool is_disabled;
    bool in_settings;
    bool is_initial; /* A managed account of its name takes its place. */
};

/* A zeroed one is empty. */
struct rules {
    struct table accounts;
    struct address_list trusted; /* These may do anything, without an account. */
    const struct account *first_admin;
};

/* Each adds a file's accounts. After a failure the rules are good only for rules_free. */
bool rules_add_plain_acl(struct rules *rules, struct bytes yaml, struct error *err);
/* admins lists names, split by commas. */
bool rules_add_users(struct rules *rules, struct bytes properties, struct bytes admins,
                     struct error *err);
/* Moves all of other's content over, but for accounts whose names are taken: returns their count.
 */
size_t rules_merge(struct rules *rules, struct rules *other);
void rules_free(struct rules *rules);

/* Whether they are fit for an account. */
bool account_check(struct bytes name, struct bytes secret, struct error *err);
/* A new account that may do nothing yet, or NULL. */
struct account *account_new(struct bytes name, struct bytes secret, bool admin, struct error *err);
/* Takes a struct account, or NULL. */
void account_free(void *account);
/* Takes an account whose name is not there yet. */
void rules_put(struct rules *rules, struct account *account);
/* Both of those. */
struct account *rules_add_account(struct rules *rules, struct bytes name, struct bytes secret,
                                  bool admin, struct error *err);
/* False if the name has its rights already. */
bool grants_add(struct grants *grants, struct bytes name, unsigned rights);
bool grants_allow(const struct grants *grants, struct bytes name, enum right right);
/* Whether it has one of these rights. Those that no file can give come with being an admin. */
bool account_may(const struct account *account, const struct host *from, struct resource resource,
                 unsigned rights, struct error *why);
bool account_need_admin(const struct account *account, struct error *why);
