#include "common/access/http_guard.h"

static bool has_logged_in(void *access, struct http_request *request)
{
    const struct http_route *route = http_route_of(request);
    enum permission needs = !route || route->flags & ROUTE_WATCHES ? NEEDS_ACCOUNT : NEEDS_ADMIN;
    enum login_result login = access_check_login(access, http_client(request),
                                                 http_header(request, "Authorization"), needs);
    if (login == LOGIN_UNKNOWN)
        http_reply_text(request, STATUS_UNAUTHORIZED,
                        "log in with an account's access key and secret key");
    else if (login == LOGIN_FORBIDDEN)
        http_reply_text(request, STATUS_FORBIDDEN, "this needs an admin account");
    return login == LOGIN_OK;
}

void http_guard(struct http_server *server, struct access *access)
{
    http_add_gate(server, has_logged_in, access);
}
