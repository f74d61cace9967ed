#include "node/broker/accounts.h"

#include "common/audit.h"
#include "common/auth/stored.h"
#include "common/unicode.h"

struct found_user {
    bool exists;
    bool is_managed; /* Otherwise it is still as initAuthenticationUser has it. */
    struct user user;
    struct parts parts; /* Owns the secret. */
};

static struct found_user find_user(const struct accounts *accounts, struct bytes name)
{
    struct found_user found = {0};
    struct bytes value = shared_latest(accounts->shared, DEFINED_ACCOUNT, name);
    const struct account *configured = access_configured(accounts->access, name);
    struct error unused;
    if (value.data) {
        found.exists = found.is_managed = true;
        (void)stored_user_read(value, &found.parts, &found.user, &unused);
    } else if (configured) {
        found.exists = true;
        found.user = (struct user){signer_secret(configured->signer), configured->admin};
    }
    return found;
}

static void release(struct found_user *found)
{
    parts_free(&found->parts);
}

/* It never quotes a bad name, which may be a secret in the wrong place. */
static bool check_name(const struct accounts *accounts, struct bytes name, struct refusal *refusal)
{
    bool is_plain = name.size > 0 && name.size <= ACCOUNT_NAME_MAX_BYTES &&
                    bytes_trim(name).size == name.size && utf8_is_valid(name);
    for (size_t i = 0; is_plain && i < name.size; i++)
        is_plain = name.data[i] >= ' ';
    if (!is_plain)
        return refuse(refusal, REASON_BAD_ARGUMENT,
                      "an account's name is 1 to %d bytes of text, with no space at either end",
                      ACCOUNT_NAME_MAX_BYTES);
    refusal->reason = REASON_FORBIDDEN;
    return access_check_manageable(accounts->access, name, &refusal->why);
}

static bool refuse_unknown(struct bytes name, struct refusal *refusal)
{
    return refuse(refusal, REASON_BAD_ARGUMENT,
                  "there is no account %.*s; create it with: gantry account create",
                  BYTES_ARG(name));
}

static bool may_change(const struct accounts *accounts, const struct caller *caller, bool of_admin,
                       struct refusal *refusal)
{
    return of_admin ? authorize_super(accounts->access, caller, refusal)
                    : authorize_admin(accounts->access, caller, refusal);
}

/* user may be NULL. */
static void describe(const struct user *user, bool has_new_secret, struct buffer *out)
{
    if (!user)
        return;
    json_open_object(out);
    user_put_fields(user, out);
    if (has_new_secret)
        json_put_text_field(out, "secret", BYTES("new"));
    json_close_object(out);
}

static void audit_user(const struct caller *caller, struct bytes name,
                       const struct found_user *found, const struct user *wanted)
{
    struct buffer before = {0}, after = {0};
    describe(found->exists ? &found->user : NULL, false, &before);
    describe(wanted, wanted && !secrets_equal(wanted->secret, found->user.secret), &after);
    audit_change(caller->audit, "account", name, buffer_bytes(&before), buffer_bytes(&after));
    buffer_free(&before);
    buffer_free(&after);
}

struct audited_policy {
    struct audit_entry *entry;
    struct bytes account;
};

static void audit_right(void *arg, struct bytes resource, struct bytes before, struct bytes after)
{
    const struct audited_policy *audited = arg;
    struct buffer name = {0};
    buffer_printf(&name, "%.*s on %.*s", BYTES_ARG(audited->account), BYTES_ARG(resource));
    audit_change(audited->entry, "rights of", buffer_bytes(&name), before, after);
    buffer_free(&name);
}

/* NULL after a refusal. */
static struct policy *latest_policy(const struct accounts *accounts, struct bytes name,
                                    struct refusal *refusal)
{
    refusal->reason = REASON_BAD_ARGUMENT;
    return stored_policy_read(shared_latest(accounts->shared, DEFINED_POLICY, name), &refusal->why);
}

/* A NULL policy removes all rights. */
static bool put_policy(const struct accounts *accounts, const struct caller *caller,
                       struct bytes name, const struct policy *policy, struct refusal *refusal)
{
    struct buffer value = {0};
    stored_policy_write(shared_latest(accounts->shared, DEFINED_POLICY, name), policy, &value);
    bool ok = value.size <= DEFINITION_VALUE_MAX_BYTES ||
              refuse(refusal, REASON_LIMIT_REACHED,
                     "the policy would take %zu bytes, over the limit of %d; use prefixes",
                     value.size, DEFINITION_VALUE_MAX_BYTES);
    if (ok) {
        struct policy *before = latest_policy(accounts, name, refusal);
        struct policy *empty = policy_new();
        if (before)
            policy_compare(before, policy ? policy : empty, audit_right,
                           &(struct audited_policy){caller->audit, name});
        else
            audit_announce(caller->audit);
        policy_free(before);
        policy_free(empty);
        ok = shared_put(accounts->shared, DEFINED_POLICY, name, buffer_bytes(&value), refusal);
    }
    buffer_free(&value);
    return ok;
}

static bool drop_policy(const struct accounts *accounts, const struct caller *caller,
                        struct bytes name, struct refusal *refusal)
{
    return !shared_latest(accounts->shared, DEFINED_POLICY, name).data ||
           put_policy(accounts, caller, name, NULL, refusal);
}

/* A request that has changed nothing is no change to audit. */
static bool succeed_if(bool ok, const struct caller *caller)
{
    if (ok)
        audit_cancel(caller->audit);
    return ok;
}

static bool is_same(const struct user *a, const struct user *b)
{
    return secrets_equal(a->secret, b->secret) && a->is_super == b->is_super &&
           a->is_disabled == b->is_disabled;
}

static bool put_user(const struct accounts *accounts, const struct caller *caller,
                     struct bytes name, const struct found_user *found, const struct user *wanted,
                     struct refusal *refusal)
{
    refusal->reason = REASON_BAD_ARGUMENT;
    if (!account_check(name, wanted->secret, &refusal->why))
        return false;
    if (found->exists && is_same(&found->user, wanted))
        return true;
    /* Taking access away must work while the nameservers are down. */
    if (!wanted->is_disabled && !shared_check_current(accounts->shared, refusal))
        return false;
    if (!found->is_managed && access_managed_count(accounts->access) >= MANAGED_ACCOUNTS_MAX)
        return refuse(refusal, REASON_LIMIT_REACHED, "the cluster has its limit of %d accounts",
                      MANAGED_ACCOUNTS_MAX);
    audit_user(caller, name, found, wanted);
    struct buffer value = {0};
    stored_user_write(shared_latest(accounts->shared, DEFINED_ACCOUNT, name),
                      found->exists && !found->is_managed ? &found->user : NULL, wanted, &value);
    /* Rights that another group gave while this name was being deleted must not pass to it. */
    bool ok = (found->exists || drop_policy(accounts, caller, name, refusal)) &&
              shared_put(accounts->shared, DEFINED_ACCOUNT, name, buffer_bytes(&value), refusal);
    buffer_free(&value);
    return ok;
}

static bool read_user(const struct json *document, struct user *user, struct refusal *refusal)
{
    refusal->reason = REASON_BAD_ARGUMENT;
    return user_read(document, user, &refusal->why);
}

/* mqadmin copyUser brings the servers' own account too, and stops at the first refusal. */
static bool repeats_configured(const struct accounts *accounts, const struct caller *caller,
                               struct bytes name, const struct json *document)
{
    const struct account *configured = access_configured(accounts->access, name);
    if (!configured || configured->is_initial || !caller_is_admin(accounts->access, caller))
        return false;
    struct user present = {signer_secret(configured->signer), configured->admin};
    struct user wanted = present;
    struct error unused;
    return user_read(document, &wanted, &unused) && is_same(&present, &wanted);
}

bool accounts_create(const struct accounts *accounts, const struct caller *caller,
                     struct bytes name, const struct json *document, struct refusal *refusal)
{
    struct user wanted = {0};
    if (!check_name(accounts, name, refusal) || !read_user(document, &wanted, refusal))
        return false;
    struct found_user found = find_user(accounts, name);
    /* Otherwise a repeat would tell a lesser account whether it has guessed an admin's secret. */
    bool ok = may_change(accounts, caller, wanted.is_super || found.user.is_super, refusal);
    if (ok && found.exists && !is_same(&found.user, &wanted))
        ok = refuse(refusal, REASON_BAD_ARGUMENT,
                    "account %.*s exists; change it with: gantry account update", BYTES_ARG(name));
    ok = ok && put_user(accounts, caller, name, &found, &wanted, refusal);
    release(&found);
    return succeed_if(ok, caller);
}

bool accounts_update(const struct accounts *accounts, const struct caller *caller,
                     struct bytes name, const struct json *document, struct refusal *refusal)
{
    if (repeats_configured(accounts, caller, name, document))
        return succeed_if(true, caller);
    if (!check_name(accounts, name, refusal))
        return false;
    struct found_user found = find_user(accounts, name);
    struct user wanted = found.user;
    bool ok = (found.exists || refuse_unknown(name, refusal)) &&
              read_user(document, &wanted, refusal) &&
              may_change(accounts, caller, wanted.is_super || found.user.is_super, refusal) &&
              put_user(accounts, caller, name, &found, &wanted, refusal);
    release(&found);
    return succeed_if(ok, caller);
}

/* A managed account that a file hides here may work on other servers, so it can be deleted. */
static bool check_deletable(const struct accounts *accounts, struct bytes name,
                            const struct found_user *found, struct refusal *refusal)
{
    const struct account *configured = access_configured(accounts->access, name);
    if (configured && configured->is_initial)
        return refuse(refusal, REASON_FORBIDDEN,
                      "initAuthenticationUser would bring %s back; disable it, or take it out of "
                      "the settings first",
                      configured->name);
    return (configured && found->is_managed) || check_name(accounts, name, refusal);
}

bool accounts_delete(const struct accounts *accounts, const struct caller *caller,
                     struct bytes name, struct refusal *refusal)
{
    struct found_user found = find_user(accounts, name);
    bool ok = check_deletable(accounts, name, &found, refusal) &&
              may_change(accounts, caller, found.user.is_super, refusal);
    if (ok && found.is_managed) {
        audit_user(caller, name, &found, NULL);
        ok = shared_put(accounts->shared, DEFINED_ACCOUNT, name, NO_BYTES, refusal) &&
             drop_policy(accounts, caller, name, refusal);
    }
    release(&found);
    return succeed_if(ok, caller);
}

static bool may_change_rights(const struct accounts *accounts, const struct caller *caller,
                              struct bytes name, struct refusal *refusal)
{
    if (!check_name(accounts, name, refusal) || !may_change(accounts, caller, false, refusal))
        return false;
    return shared_latest(accounts->shared, DEFINED_ACCOUNT, name).data ||
           access_configured(accounts->access, name) || refuse_unknown(name, refusal);
}

bool accounts_add_rights(const struct accounts *accounts, const struct caller *caller,
                         struct bytes name, const struct json *acl, struct refusal *refusal)
{
    if (!may_change_rights(accounts, caller, name, refusal) ||
        !shared_check_current(accounts->shared, refusal))
        return false;
    struct policy *policy = latest_policy(accounts, name, refusal);
    bool ok = policy && policy_add(policy, acl, &refusal->why) &&
              put_policy(accounts, caller, name, policy, refusal);
    policy_free(policy);
    return succeed_if(ok, caller);
}

bool accounts_remove_rights(const struct accounts *accounts, const struct caller *caller,
                            struct bytes name, struct bytes policy_type, struct bytes resources,
                            struct refusal *refusal)
{
    if (!may_change_rights(accounts, caller, name, refusal))
        return false;
    if (resources.size == 0)
        return succeed_if(drop_policy(accounts, caller, name, refusal), caller);
    if (!shared_check_current(accounts->shared, refusal))
        return false;
    struct policy *policy = latest_policy(accounts, name, refusal);
    bool ok = policy != NULL;
    for (struct bytes resource; ok && bytes_split(&resources, ',', &resource);)
        ok = policy_remove(policy, policy_type, resource, &refusal->why);
    ok = ok && put_policy(accounts, caller, name, policy, refusal);
    policy_free(policy);
    return succeed_if(ok, caller);
}
