#include "common/auth/http_guard.h"

#include "common/audit.h"
#include "common/auth/state.h"
#include "common/memory.h"
#include "common/net/resolver.h"
#include "common/net/tls/tls.h"

/* A proxy connects from its own address, which may well be this machine's. The header can only
 * shut a caller out, so a forged one gains nothing. */
static bool admits_proxied_clients(const struct access *access, struct http_request *request,
                                   struct error *why)
{
    bool ok = true;
    struct bytes item;
    for (struct bytes rest = http_header(request, "X-Forwarded-For");
         ok && bytes_split(&rest, ',', &item);) {
        char *text = bytes_duplicate(bytes_trim(item));
        struct host host;
        ok = host_from_literal(text, 0, &host)
                 ? access_trusts(access, &host, why)
                 : error_set(why, "X-Forwarded-For must list IP addresses");
        free(text);
    }
    return ok;
}

/* The console calls nodes with a member's certificate, which it must not lend to an application. */
static bool is_welcome(const struct access *access, struct http_request *request,
                       enum permission needs, struct error *why)
{
    if (!tls_requires_certificates())
        return access_trusts(access, http_client(request), why) &&
               admits_proxied_clients(access, request, why);
    if (needs == NEEDS_ADMIN)
        return http_shows_member(request) ||
               error_set(why, "this needs the TLS certificate of a member of the cluster");
    return tls_serves_http() || (access_trusts(access, http_client(request), why) &&
                                 admits_proxied_clients(access, request, why));
}

struct audit_entry *http_begin_audit(struct access *access, struct http_request *request,
                                     struct http_user user)
{
    struct audit_entry *entry = audit_begin(access ? access->audit : NULL,
                                            http_route_of(request)->path, http_client(request));
    audit_identify(entry, bytes_of(user.name), user.is_admin, http_client(request));
    return entry;
}

/* Whatever is posted is a change. account may be NULL. */
static void audit_refusal(struct access *access, struct http_request *request, const char *account,
                          const char *why)
{
    const struct http_route *route = http_route_of(request);
    if (route && route->flags & ROUTE_POST)
        audit_end(http_begin_audit(access, request, (struct http_user){account}), bytes_of(why));
}

static bool has_logged_in(struct access *access, struct http_request *request,
                          enum permission needs)
{
    enum login_result login = access_check_login(access, http_client(request),
                                                 http_header(request, "Authorization"), needs);
    if (login == LOGIN_UNKNOWN)
        audit_refusal(access, request, NULL, "it has no account's name and secret");
    else if (login == LOGIN_FORBIDDEN)
        audit_refusal(access, request, http_user_of(access, request).name,
                      "this needs an admin account");
    if (login == LOGIN_UNKNOWN)
        http_reply_text(request, STATUS_UNAUTHORIZED,
                        "log in with an account's access key and secret key");
    else if (login == LOGIN_FORBIDDEN)
        http_reply_text(request, STATUS_FORBIDDEN, "this needs an admin account");
    return login == LOGIN_OK;
}

static bool gate(void *access, struct http_request *request)
{
    const struct http_route *route = http_route_of(request);
    enum permission needs = !route || route->flags & ROUTE_WATCHES ? NEEDS_ACCOUNT : NEEDS_ADMIN;
    if (access_is_on(access))
        return has_logged_in(access, request, needs);
    struct error why;
    if (is_welcome(access, request, needs, &why))
        return true;
    access_note_refusal(access, "HTTP", http_client(request), why.text);
    audit_refusal(access, request, NULL, why.text);
    http_reply_text(request, STATUS_FORBIDDEN, "%s", why.text);
    return false;
}

void http_guard(struct http_server *server, struct access *access)
{
    http_add_gate(server, gate, access);
}

struct http_user http_user_of(struct access *access, struct http_request *request)
{
    struct error why;
    if (!access_is_on(access))
        return (struct http_user){NULL, is_welcome(access, request, NEEDS_ADMIN, &why)};
    if (address_list_has(&access->rules.trusted, http_client(request)))
        return (struct http_user){NULL, true};
    const struct account *account =
        access_log_in(access, http_client(request), http_header(request, "Authorization"));
    return account ? (struct http_user){account->name, account->admin} : (struct http_user){0};
}
