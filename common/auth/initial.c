#include "common/auth/initial.h"

#include "common/auth/credentials.h"

struct account_form {
    const char *setting;
    const char *name_key;
    const char *secret_key;
};

static const struct account_form initial_user = {"initAuthenticationUser", "username", "password"};
static const struct account_form inner_client = {"innerClientAuthenticationCredentials",
                                                 "accessKey", "secretKey"};

/* As in fastjson, a bare number passes for text. */
static struct bytes text_of(const struct json *document, const char *key)
{
    const struct json *value = json_field(document, key);
    return value && value->type == JSON_NUMBER ? value->text : json_text(value);
}

/* For account_free. */
static struct account *read_account(const struct account_form *form, const char *text,
                                    struct error *err)
{
    const struct json *document = json_parse(bytes_of(text), err);
    struct bytes name = text_of(document, form->name_key);
    struct bytes secret = text_of(document, form->secret_key);
    struct account *account = NULL;
    if (name.data && secret.data)
        account = account_new(name, secret, true, err);
    else
        error_set(err, "expected {\"%s\":\"NAME\",\"%s\":\"SECRET\"}, with straight double quotes",
                  form->name_key, form->secret_key);
    if (document)
        json_free(document);
    return account;
}

static bool check(const struct account_form *form, const char *text, struct error *err)
{
    if (!*text)
        return true;
    struct account *account = read_account(form, text, err);
    bool ok = account != NULL;
    account_free(account);
    return ok;
}

bool check_initial_user(const char *text, struct error *err)
{
    return check(&initial_user, text, err);
}

bool check_inner_client(const char *text, struct error *err)
{
    return check(&inner_client, text, err);
}

static bool add(struct rules *rules, const struct account_form *form, const char *text,
                struct error *err)
{
    if (!*text)
        return true;
    struct account *account = read_account(form, text, err);
    if (!account)
        return error_context(err, "%s", form->setting);
    const struct account *other = table_get(&rules->accounts, bytes_of(account->name));
    if (other) {
        bool agrees = other->admin && other->fingerprint == account->fingerprint;
        account_free(account);
        return agrees || error_set(err,
                                   "%s: account %s is also set elsewhere, with another secret or "
                                   "as no admin",
                                   form->setting, other->name);
    }
    account->in_settings = true;
    account->is_initial = form == &initial_user;
    account->topics.otherwise = account->groups.otherwise = ALL_RIGHTS;
    rules_put(rules, account);
    return true;
}

bool rules_add_from_settings(struct rules *rules, const struct access_settings *settings,
                             struct error *err)
{
    return add(rules, &inner_client, settings->inner_client, err) &&
           add(rules, &initial_user, settings->initial_user, err);
}

bool sign_as_inner_client(const struct access_settings *settings)
{
    struct error unused;
    struct account *account = read_account(&inner_client, settings->inner_client, &unused);
    if (!account)
        return false;
    credentials_set(bytes_of(account->name), signer_secret(account->signer));
    account_free(account);
    return true;
}
