/* common/remoting/gate.h: access control for a server's requests. The loop's thread only. */
#pragma once

#include "common/auth/access.h"
#include "common/auth/rules.h"
#include "common/remoting/server.h"

/* Puts the gate before every handler, so call it before any other gate is added. It authenticates,
 * and checks the row's permission. Unless the handlers authorize the topics and groups that they
 * use, PUB and SUB need an admin. */
void access_guard(struct access *access, struct server *server, bool handlers_authorize);
/* For a handler that has no caller to authorize: refuses, and returns true, without such a right.
 */
bool reply_unless_allowed(struct request *request, struct resource resource, unsigned rights);
