/* common/auth/http_guard.h: puts an HTTP server behind the accounts, or keeps strangers out. */
#pragma once

#include "common/auth/access.h"
#include "common/net/http.h"

/* Any account may use a route with ROUTE_WATCHES, and only an admin the others. */
void http_guard(struct http_server *server, struct access *access);

struct http_user {
    const char *name; /* The account, or NULL where none is needed. It lasts for this step. */
    bool is_admin;
};
/* Who has sent a request that the guard has let in. */
struct http_user http_user_of(struct access *access, struct http_request *request);
/* The audit entry of a change that this user has posted, for audit_end. May be NULL. */
struct audit_entry *http_begin_audit(struct access *access, struct http_request *request,
                                     struct http_user user);
