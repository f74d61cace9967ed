#include "common/auth/rules.h"

#include "common/memory.h"
#include "common/settings/properties.h"

static void account_free(void *value)
{
    struct account *account = value;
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

struct account *rules_add_account(struct rules *rules, struct bytes name, struct bytes secret,
                                  bool admin, struct error *err)
{
    if (name.size == 0 || name.size > ACCOUNT_NAME_MAX_BYTES || memchr(name.data, 0, name.size)) {
        error_set(err, "an account needs a name of 1 to %d bytes", ACCOUNT_NAME_MAX_BYTES);
    } else if (secret.size == 0 || secret.size > SECRET_MAX_BYTES) {
        error_set(err, "an account needs a secret of 1 to %d bytes", SECRET_MAX_BYTES);
    } else if (is_published(secret)) {
        error_set(err, "this account's secret is a published sample, which anyone can try; remove "
                       "the account, or give it a secret from: openssl rand -hex 16");
    } else if (table_get(&rules->accounts, name)) {
        error_set(err, "an earlier account has the same name");
    } else {
        struct account *account = NEW(struct account);
        account->name = bytes_duplicate(name);
        account->signer = signer_new(secret);
        struct seal fingerprint = signer_prove(account->signer, "fingerprint", name);
        account->fingerprint = load_be64(fingerprint.text);
        account->admin = admin;
        table_put(&rules->accounts, name, account);
        if (admin && !rules->first_admin)
            rules->first_admin = account;
        return account;
    }
    return NULL;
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
