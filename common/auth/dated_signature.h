/* common/auth/dated_signature.h: access control for gRPC, whose clients sign only a date. Several
 * SDKs write their local time there, so its age cannot be checked, and without TLS the signature is
 * a password that anyone who sees it can use. The loop's thread only. */
#pragma once

#include "common/auth/access.h"
#include "common/auth/login.h"

struct dated_signature {
    struct bytes access_key;
    struct bytes date;
    struct bytes hex; /* Of the date's HMAC-SHA1, in either case. */
};

struct signed_caller {
    const struct host *from;
    struct peer_login *login;
    const char *what; /* For the log. */
    bool asks_for_route;
    struct dated_signature signature;
};

/* By the same rules as for remoting. Sets account if one has been proved, and counts and logs a
 * refusal. */
bool access_admits_signed(struct access *access, const struct signed_caller *caller,
                          struct bytes *account, struct error *why);
