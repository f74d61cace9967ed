#include "common/auth/rules.h"

#include "common/memory.h"
#include "common/settings/properties.h"

void account_free(void *value)
{
    struct account *account = value;
    if (!account)
        return;
    free(account->name);
    signer_free(account->signer);
    address_list_free(&account->trusted);
    table_clear(&account->topics.by_name, NULL);
    table_clear(&account->groups.by_name, NULL);
    free(account);
}

void rules_free(struct rules *rules)
{
    table_clear(&rules->accounts, account_free);
    address_list_free(&rules->trusted);
    rules->first_admin = NULL;
}

size_t rules_merge(struct rules *rules, struct rules *other)
{
    size_t repeated = 0;
    TABLE_FOREACH (at, &other->accounts) {
        if (table_get(&rules->accounts, at.key)) {
            repeated++;
            continue;
        }
        table_put(&rules->accounts, at.key, at.value);
        if (!rules->first_admin && at.value == other->first_admin)
            rules->first_admin = at.value;
        table_remove(&other->accounts, at.key);
    }
    buffer_add(&rules->trusted.ranges, buffer_bytes(&other->trusted.ranges));
    rules_free(other);
    return repeated;
}

/* From the sample files, guides and examples of Apache RocketMQ and its clients. */
static bool is_published(struct bytes secret)
{
    static const char *const samples[] = {"123456", "12345678", "1234567809123"};
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        if (bytes_equal(secret, bytes_of(samples[i])))
            return true;
    return false;
}

bool account_check(struct bytes name, struct bytes secret, struct error *err)
{
    if (name.size == 0 || name.size > ACCOUNT_NAME_MAX_BYTES || memchr(name.data, 0, name.size))
        return error_set(err, "an account needs a name of 1 to %d bytes", ACCOUNT_NAME_MAX_BYTES);
    if (secret.size == 0 || secret.size > SECRET_MAX_BYTES)
        return error_set(err, "an account needs a secret of 1 to %d bytes", SECRET_MAX_BYTES);
    if (is_published(secret))
        return error_set(
            err, "this account's secret is a published sample, which anyone can try; remove "
                 "the account, or give it a secret from: openssl rand -hex 16");
    return true;
}

struct account *account_new(struct bytes name, struct bytes secret, bool admin, struct error *err)
{
    if (!account_check(name, secret, err))
        return NULL;
    struct account *account = NEW(struct account);
    account->name = bytes_duplicate(name);
    account->signer = signer_new(secret);
    struct seal fingerprint = signer_prove(account->signer, "fingerprint", name);
    account->fingerprint = load_be64(fingerprint.text);
    account->admin = admin;
    return account;
}

void rules_put(struct rules *rules, struct account *account)
{
    table_put(&rules->accounts, bytes_of(account->name), account);
    if (account->admin && !rules->first_admin)
        rules->first_admin = account;
}

struct account *rules_add_account(struct rules *rules, struct bytes name, struct bytes secret,
                                  bool admin, struct error *err)
{
    struct account *account = account_new(name, secret, admin, err);
    if (account && table_get(&rules->accounts, name)) {
        account_free(account);
        error_set(err, "an earlier account has the same name");
        return NULL;
    }
    if (account)
        rules_put(rules, account);
    return account;
}

bool grants_add(struct grants *grants, struct bytes name, unsigned rights)
{
    static unsigned values[ALL_RIGHTS + 1] = {0, RIGHT_PUB, RIGHT_SUB, ALL_RIGHTS};
    return !table_put(&grants->by_name, name, &values[rights]);
}

bool grants_allow(const struct grants *grants, struct bytes name, enum right right)
{
    const unsigned *listed = grants->by_name.count ? table_get(&grants->by_name, name) : NULL;
    return (listed ? *listed : grants->otherwise) & right;
}

static bool has_right(const struct account *account, const struct host *from,
                      struct resource resource, unsigned rights)
{
    if (account->policy)
        return policy_allows(account->policy, from, resource, rights);
    if (!(rights & ALL_RIGHTS))
        return account->admin;
    return grants_allow(resource.type == RESOURCE_TOPIC ? &account->topics : &account->groups,
                        resource.name, rights & ALL_RIGHTS);
}

bool account_may(const struct account *account, const struct host *from, struct resource resource,
                 unsigned rights, struct error *why)
{
    if (has_right(account, from, resource, rights))
        return true;
    if (rights & ALL_RIGHTS)
        return error_set(why, "account %s has no %s on %s %.*s", account->name,
                         rights & RIGHT_PUB ? "PUB" : "SUB",
                         resource.type == RESOURCE_TOPIC ? "topic" : "group",
                         BYTES_ARG(resource.name));
    return error_set(why, "account %s is not an admin, and has no %s on %s:%.*s", account->name,
                     right_name(rights), resource_type_name(resource.type),
                     BYTES_ARG(resource.name.size ? resource.name : BYTES("*")));
}

bool account_need_admin(const struct account *account, struct error *why)
{
    return account->admin || error_set(why, "account %s is not an admin", account->name);
}

struct users_reading {
    struct rules *rules;
    struct bytes admins;
};

static bool is_listed(struct bytes list, struct bytes name)
{
    struct bytes item;
    while (bytes_split(&list, ',', &item))
        if (bytes_equal(bytes_trim(item), name))
            return true;
    return false;
}

static bool add_user(void *context, struct bytes name, struct bytes secret, size_t line,
                     struct error *err)
{
    (void)line;
    const struct users_reading *reading = context;
    struct account *account = rules_add_account(reading->rules, name, properties_file_trim(secret),
                                                is_listed(reading->admins, name), err);
    if (!account)
        return false;
    account->topics.otherwise = ALL_RIGHTS;
    account->groups.otherwise = ALL_RIGHTS;
    return true;
}

bool rules_add_users(struct rules *rules, struct bytes properties, struct bytes admins,
                     struct error *err)
{
    struct users_reading reading = {rules, admins};
    return properties_file_parse(properties, add_user, &reading, err);
}
