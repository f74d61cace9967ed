#include "common/auth/credentials.h"
#include "common/auth/initial.h"
#include "common/auth/state.h"
#include "common/base64.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/resolver.h"
#include "common/net/this_machine.h"
#include "common/net/tls/tls.h"

#define WARN_EVERY_MS 1000

static bool take_rules(void *arg, struct rules *rules, struct error *err)
{
    struct access *access = arg;
    const struct access_settings *settings = access->settings;
    if (!*settings->secret_key && (*settings->access_key || !sign_as_inner_client(settings))) {
        struct account *own = *settings->access_key
                                  ? table_get(&rules->accounts, bytes_of(settings->access_key))
                                  : (struct account *)rules->first_admin;
        if (!own && *settings->access_key)
            return error_set(err,
                             "accessKey names no account in the files, and secretKey is empty");
        if (!own)
            log_warn("no account is an admin, so nodes cannot replicate or register; see "
                     "adminUsers");
        else
            own->is_initial = false; /* Nothing sent over the wire may lock the servers out. */
        credentials_set(own ? bytes_of(own->name) : NO_BYTES,
                        own ? signer_secret(own->signer) : NO_BYTES);
    }
    rules_free(&access->rules);
    access->rules = *rules;
    access->version++;
    *rules = (struct rules){0};
    return true;
}

static bool start(struct access *access, struct loop *loop, const char *settings_path,
                  struct error *err)
{
    const struct access_settings *settings = access->settings;
    bool on = settings->acl || settings->authentication || settings->authorization;
    if (*settings->secret_key && !*settings->access_key)
        return error_set(err, "secretKey is set without accessKey");
    credentials_set(bytes_of(settings->access_key), bytes_of(settings->secret_key));
    if (!*settings->access_key)
        (void)sign_as_inner_client(settings);
    if (!address_list_add(&access->trusted_networks, bytes_of(settings->trusted_networks), err) ||
        !address_list_add(&access->apache_slaves, bytes_of(settings->apache_slaves), err))
        return false;
    if (on) {
        access->files = account_files_watch(loop, settings, settings_path, take_rules, access, err);
        return access->files != NULL;
    }
    if (*settings->initial_user)
        log_warn("initAuthenticationUser is not used, since authenticationEnabled is not set");
    if (*settings->acl_path || *settings->users_path)
        log_warn("the account files are not used, since aclEnable is not set");
    return !*settings->access_key || *settings->secret_key ||
           error_set(err, "accessKey is set without secretKey");
}

struct access *access_open(struct loop *loop, const struct access_settings *settings,
                           const char *settings_path, struct error *err)
{
    struct access *access = NEW(struct access);
    access->loop = loop;
    access->settings = settings;
    if (start(access, loop, settings_path, err))
        return access;
    access_close(access);
    return NULL;
}

void access_close(struct access *access)
{
    if (!access)
        return;
    account_files_close(access->files);
    rules_free(&access->rules);
    managed_release(&access->managed);
    address_list_free(&access->trusted_networks);
    address_list_free(&access->apache_slaves);
    throttle_free(&access->throttle);
    free(access);
}

bool access_is_on(const struct access *access)
{
    return access && access->files;
}

const struct account *access_account(const struct access *access, const struct host *from,
                                     struct bytes name)
{
    static const struct account anyone = {
        .name = "", .admin = true, .topics.otherwise = ALL_RIGHTS, .groups.otherwise = ALL_RIGHTS};
    static const struct account nobody = {.name = ""};
    if (!access_is_on(access) || address_list_has(&access->rules.trusted, from))
        return &anyone;
    const struct account *account = access_find(access, name);
    return account ? account : &nobody;
}

bool access_allows_on_cluster(const struct access *access, const struct account *account,
                              const struct host *from, unsigned right, struct error *why)
{
    return account->admin ||
           account_may(account, from, (struct resource){RESOURCE_CLUSTER, access->managed.cluster},
                       right, why);
}

uint64_t access_version(const struct access *access)
{
    return access ? access->version : 0;
}

uint64_t access_refusal_count(const struct access *access)
{
    return access ? access->refusals : 0;
}

void access_note_refusal(struct access *access, const char *what, const struct host *from,
                         const char *why)
{
    access->refusals++;
    int64_t now_ms = steady_ms();
    if (now_ms < access->next_warning_ms)
        return;
    access->next_warning_ms = now_ms + WARN_EVERY_MS;
    char address[ADDRESS_MAX_BYTES];
    host_format(from, address);
    log_warn("refused \"%s\" from %s: %s", what, address, why);
}

bool access_trusts(const struct access *access, const struct host *host, struct error *why)
{
    if (address_list_has(&access->trusted_networks, host) || host_is_this_machine(host))
        return true;
    char ip[ADDRESS_MAX_BYTES];
    host_format_ip(host, ip);
    return error_set(
        why, "this server does not serve %s; in its settings, another machine needs " STRANGER_CURE,
        ip);
}

bool access_admits_machine(struct access *access, const struct host *from, struct error *why)
{
    if (!access || access_is_on(access) || tls_requires_certificates() ||
        access_trusts(access, from, why))
        return true;
    access->refusals++;
    return false;
}

static struct attempt attempt_of(struct secret_check check)
{
    return (struct attempt){check.from, check.account->fingerprint, steady_ms()};
}

/* Clients share addresses, so one with an old secret must not lock out those with the right one. A
 * connection that has proved the secret is never held up, and one that has failed leaves half of
 * the tries to new connections. */
bool access_may_check(struct access *access, struct secret_check check)
{
    if (check.login && check.login->proved == check.account->fingerprint)
        return true;
    int reserved = check.login && check.login->has_failed ? THROTTLE_BURST / 2 : 0;
    if (throttle_tries_left(&access->throttle, attempt_of(check)) > reserved)
        return true;
    if (steady_ms() >= access->next_throttle_warning_ms) {
        char ip[ADDRESS_MAX_BYTES];
        host_format_ip(check.from, ip);
        log_warn("throttling %s: too many wrong secrets for account %s", ip, check.account->name);
        access->next_throttle_warning_ms = steady_ms() + WARN_EVERY_MS;
    }
    return false;
}

bool access_note_result(struct access *access, struct secret_check check, bool right)
{
    if (check.login && right)
        check.login->proved = check.account->fingerprint;
    if (check.login)
        check.login->has_failed = !right;
    if (!right)
        throttle_count_failure(&access->throttle, attempt_of(check));
    return right;
}

/* "Basic " and then base64 of "name:secret". */
const struct account *access_log_in(struct access *access, const struct host *from,
                                    struct bytes authorization)
{
    struct bytes text = bytes_trim(authorization);
    struct bytes scheme = NO_BYTES;
    struct buffer decoded = {0};
    bytes_split(&text, ' ', &scheme);
    bool readable = bytes_equal_ignoring_case(scheme, BYTES("Basic")) &&
                    base64_decode(bytes_trim(text), &decoded);
    struct bytes secret = readable ? buffer_bytes(&decoded) : NO_BYTES;
    struct bytes name;
    const struct account *account =
        bytes_split(&secret, ':', &name) ? access_find(access, name) : NULL;
    struct secret_check check = {account, from};
    bool right =
        account && access_may_check(access, check) &&
        access_note_result(access, check, secrets_equal(secret, signer_secret(account->signer)));
    buffer_free(&decoded);
    return right ? account : NULL;
}

enum login_result access_check_login(struct access *access, const struct host *from,
                                     struct bytes authorization, enum permission needs)
{
    if (!access_is_on(access) || address_list_has(&access->rules.trusted, from))
        return LOGIN_OK;
    const struct account *account = access_log_in(access, from, authorization);
    struct error why;
    if (account && (needs == NEEDS_ACCOUNT || account_need_admin(account, &why)))
        return LOGIN_OK;
    access_note_refusal(access, "HTTP", from,
                        account ? why.text : "it has no account's name and secret");
    return account ? LOGIN_FORBIDDEN : LOGIN_UNKNOWN;
}

bool access_admits_apache_slave(struct access *access, const struct host *from, struct error *err)
{
    if (!access || address_list_has(&access->apache_slaves, from))
        return true;
    if (!access_is_on(access))
        return access_admits_machine(access, from, err);
    access->refusals++;
    return error_set(err, "access control is on, and its address is not in classicSlaveAddresses");
}

bool access_accepts_proof(struct access *access, const struct host *from, struct bytes name,
                          const char *purpose, struct bytes facts, struct bytes proof)
{
    if (!access_is_on(access))
        return true;
    const struct account *account = access_find(access, name);
    struct secret_check check = {account, from};
    if (account && account->admin && access_may_check(access, check)) {
        struct seal expected = signer_prove(account->signer, purpose, facts);
        if (access_note_result(access, check, secrets_equal(seal_bytes(&expected), proof)))
            return true;
    }
    access->refusals++;
    return false;
}
