/* nameserver/records/gateway.h: HTTP calls to etcd's JSON gateway. It stays with a member that
 * answers, and otherwise tries each in turn under a short deadline, because a member that has lost
 * its leader would hold a call for seconds.
 *
 * Threads: the loop's thread only. */
#pragma once

#include "common/json.h"
#include "common/net/loop.h"

struct gateway;

/* Runs exactly once, never from inside gateway_post. Either answer, borrowed for the callback, or
 * err is NULL. Its system_code is ENOSPC if etcd is over its quota, EACCES if it wants a login, and
 * EPERM if it refuses the user. */
typedef void gateway_callback(void *arg, const struct json *answer, const struct error *err);

/* "http://host:port", "https://host:port" or "host:port", separated by "," or ";". */
bool gateway_check_endpoints(const char *endpoints, struct error *err);
struct gateway *gateway_new(struct loop *loop, const char *endpoints, bool has_user,
                            struct error *err);
/* Fails the calls under way first. Their callbacks must not post again. */
void gateway_free(struct gateway *gateway);
/* The body may reach several members, so it must be safe to repeat. */
void gateway_post(struct gateway *gateway, const char *path, struct bytes body, bool needs_leader,
                  gateway_callback *done, void *arg);
/* Posts a user's name and password. Later calls carry the token that etcd gives for them. */
void gateway_log_in(struct gateway *gateway, struct bytes body, gateway_callback *done, void *arg);
