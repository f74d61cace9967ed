/* Keeps the managed accounts and their policies in step with the cluster's definitions. */
#include "common/auth/state.h"
#include "common/auth/stored.h"
#include "common/log.h"

/* Lets an admin who has changed its own secret hear the answer. Requests are refused at once. */
#define SWEEP_DELAY_MS 1000

static void finish_change(struct access *access, struct bytes name)
{
    struct managed *managed = &access->managed;
    struct account *account = table_get(&managed->accounts, name);
    if (account && !account->admin)
        account->policy = table_get(&managed->policies, name);
    access->version++;
}

/* One that this release cannot read allows nothing. */
static void policy_changed(void *arg, const struct definition *definition)
{
    struct access *access = arg;
    struct managed *managed = &access->managed;
    struct error err;
    struct policy *policy =
        definition->value.data ? stored_policy_read(definition->value, &err) : NULL;
    if (definition->value.data && !policy)
        log_error("account %.*s has no rights here, as its policy cannot be read: %s",
                  BYTES_ARG(definition->name), err.text);
    policy_free(policy ? table_put(&managed->policies, definition->name, policy)
                       : table_remove(&managed->policies, definition->name));
    finish_change(access, definition->name);
}

static struct account *decode_account(const struct definition *definition)
{
    struct error err;
    struct user user = {0};
    struct parts parts = {0};
    struct account *account = stored_user_read(definition->value, &parts, &user, &err)
                                  ? account_new(definition->name, user.secret, user.is_super, &err)
                                  : NULL;
    parts_free(&parts);
    if (!account) {
        log_error("account %.*s is refused here: %s", BYTES_ARG(definition->name), err.text);
        return NULL;
    }
    account->is_disabled = user.is_disabled;
    if (user.is_super)
        account->topics.otherwise = account->groups.otherwise = ALL_RIGHTS;
    return account;
}

static uint64_t fingerprint_of(const struct access *access, struct bytes name)
{
    const struct account *account = access_find(access, name);
    return account ? account->fingerprint : 0;
}

static void account_changed(void *arg, const struct definition *definition)
{
    struct access *access = arg;
    struct managed *managed = &access->managed;
    uint64_t before = fingerprint_of(access, definition->name);
    struct account *account = definition->value.data ? decode_account(definition) : NULL;
    account_free(account ? table_put(&managed->accounts, definition->name, account)
                         : table_remove(&managed->accounts, definition->name));
    finish_change(access, definition->name);

    uint64_t after = fingerprint_of(access, definition->name);
    table_remove(&managed->revoked, fingerprint_key(&after));
    if (!before || before == after)
        return;
    if (managed->revoked.count == 0)
        timer_once(managed->sweep_timer, SWEEP_DELAY_MS);
    table_put(&managed->revoked, fingerprint_key(&before), managed);
}

static void sweep_ports(void *arg)
{
    struct managed *managed = arg;
    for (size_t i = 0; i < PORT_COUNT; i++)
        if (managed->ports[i].sweep)
            managed->ports[i].sweep(managed->ports[i].arg);
    table_clear(&managed->revoked, NULL);
}

void access_follow(struct access *access, struct definitions *definitions, const char *cluster)
{
    if (!access_is_on(access))
        return;
    access->managed.cluster = bytes_of(cluster);
    access->managed.sweep_timer = timer_new(access->loop, sweep_ports, &access->managed);
    definitions_watch(definitions, DEFINED_POLICY, policy_changed, access);
    definitions_watch(definitions, DEFINED_ACCOUNT, account_changed, access);
}
