/* nameserver/definitions/exchange.h: passes the cluster's definitions between replica groups. The
 * groups' logs are the truth. The file here serves a start while they are down.
 *
 * Crash: a lost or damaged file is filled again by the nodes. */
#pragma once

#include "common/definitions.h"
#include "common/remoting/server.h"

struct exchange;

/* Loads the table from the folder, which is made when first needed. The table outlives this.
 * is_guarded says that access control is on. Without it no account passes, in or out. */
struct exchange *exchange_open(struct loop *loop, struct server *server, struct definitions *table,
                               const char *folder, bool is_guarded, struct error *err);
/* After server_close. Takes NULL. */
void exchange_close(struct exchange *exchange);
