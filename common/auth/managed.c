#include "common/auth/managed.h"

#include "common/auth/state.h"

static bool read_choice(const struct json *document, const char *key, const char *no,
                        const char *yes, bool *value, struct error *err)
{
    const struct json *given = json_field(document, key);
    struct bytes word = bytes_trim(json_text(given));
    if (!given || given->type == JSON_NULL || (word.data && word.size == 0))
        return true;
    *value = bytes_equal_ignoring_case(word, bytes_of(yes));
    return *value || bytes_equal_ignoring_case(word, bytes_of(no)) ||
           error_set(err, "%s is %s or %s", key, no, yes);
}

bool user_read(const struct json *document, struct user *user, struct error *err)
{
    const struct json *secret = json_field(document, "password");
    if (secret && secret->type != JSON_NULL && secret->type != JSON_STRING)
        return error_set(err, "the password must be text");
    if (bytes_trim(json_text(secret)).size)
        user->secret = json_text(secret);
    return read_choice(document, "userType", "Normal", "Super", &user->is_super, err) &&
           read_choice(document, "userStatus", "enable", "disable", &user->is_disabled, err);
}

void user_put_fields(const struct user *user, struct buffer *out)
{
    json_put_text_field(out, "userType", user->is_super ? BYTES("Super") : BYTES("Normal"));
    json_put_text_field(out, "userStatus", user->is_disabled ? BYTES("disable") : BYTES("enable"));
}

struct policy *policy_decode(struct bytes value, struct error *err)
{
    struct policy *policy = policy_new();
    if (!value.data)
        return policy;
    const struct json *acl = json_parse(value, err);
    bool ok = acl && policy_add(policy, acl, err);
    if (acl)
        json_free(acl);
    if (ok)
        return policy;
    policy_free(policy);
    return NULL;
}

const struct account *access_find(const struct access *access, struct bytes name)
{
    if (name.size == 0)
        return NULL;
    const struct account *configured = table_get(&access->rules.accounts, name);
    if (configured && !configured->is_initial)
        return configured;
    const struct account *managed = table_get(&access->managed.accounts, name);
    if (!managed)
        return configured;
    return managed->is_disabled ? NULL : managed;
}

void access_on_revoke(struct access *access, enum access_port port, callback sweep, void *arg)
{
    if (!access)
        return;
    access->managed.ports[port].sweep = sweep;
    access->managed.ports[port].arg = arg;
}

bool access_has_revoked(const struct access *access, const struct peer_login *login)
{
    return table_get(&access->managed.revoked, fingerprint_key(&login->proved)) != NULL;
}

static void free_policy(void *policy)
{
    policy_free(policy);
}

void managed_release(struct managed *managed)
{
    if (managed->sweep_timer)
        timer_free(managed->sweep_timer);
    table_clear(&managed->accounts, account_free);
    table_clear(&managed->policies, free_policy);
    table_clear(&managed->revoked, NULL);
}

const struct account *access_configured(const struct access *access, struct bytes name)
{
    return access_is_on(access) && name.size ? table_get(&access->rules.accounts, name) : NULL;
}

void access_each_configured(const struct access *access,
                            void (*visit)(void *arg, const struct account *account), void *arg)
{
    if (access_is_on(access))
        TABLE_FOREACH (at, &access->rules.accounts)
            visit(arg, at.value);
}

bool access_check_manageable(const struct access *access, struct bytes name, struct error *why)
{
    if (!access_is_on(access))
        return error_set(why, "access control is off; set authenticationEnabled=true and "
                              "initAuthenticationUser on every server first");
    const struct account *configured = access_configured(access, name);
    if (configured && !configured->is_initial)
        return error_set(why, "account %s is in this server's %s; change it there",
                         configured->name, configured->in_settings ? "settings" : "account files");
    if (bytes_equal(name, bytes_of(access->settings->access_key)))
        return error_set(why, "this server calls the others as %.*s, which must keep working",
                         BYTES_ARG(name));
    return true;
}

size_t access_managed_count(const struct access *access)
{
    return access->managed.accounts.count;
}

const struct policy *access_policy(const struct access *access, struct bytes name)
{
    return access ? table_get(&access->managed.policies, name) : NULL;
}
