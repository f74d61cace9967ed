/* node/broker/new_routes.h: topics that a message has just created, and that the nameservers may
 * not know yet. Answers for messages in such a topic wait until they do, or the sender's next
 * command would be told that there is no such topic. Other topics' answers never wait. */
#pragma once

#include "node/broker/journal.h"

struct new_routes;
struct new_route;

/* Owes one call of new_route_announced, once the nameservers have heard of all that is applied, or
 * have failed to. The messages are stored either way. */
typedef void (*route_announcer)(void *announcer, struct new_route *route);
void new_route_announced(struct new_route *route);

struct new_routes *new_routes_new(const struct journal *journal);
/* Without this no route is ever new. */
void new_routes_announce_by(struct new_routes *routes, route_announcer announce, void *announcer);
/* Ends every wait, and begins no other. */
void new_routes_stop(struct new_routes *routes);
void new_routes_free(struct new_routes *routes);

/* Call it once the topic is appended, and before its first message is waited for. */
void new_routes_add(struct new_routes *routes, struct bytes topic);
/* Usually NULL. It lasts until the caller returns to the loop, unless it is pinned. */
struct new_route *new_routes_find(const struct new_routes *routes, struct bytes topic);

void new_route_pin(struct new_route *route);
/* Takes the pin. Calls back in the order of these calls, and may do so before it returns. */
void new_route_when_known(struct new_route *route, callback done, void *arg);
