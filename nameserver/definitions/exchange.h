/* nameserver/definitions/exchange.h: passes one cluster's definitions between replica groups. The
 * groups' logs are the truth. The file here serves a start while they are down.
 *
 * Crash: a lost or damaged file is filled again by the nodes. */
#pragma once

#include "common/definitions.h"
#include "common/remoting/server.h"

struct exchange;

/* The folder is made when first needed, and is_first marks it. The table outlives this. is_guarded
 * says that access control is on. Without it no account passes, in or out. */
struct exchange *exchange_new(struct loop *loop, struct definitions *table, const char *folder,
                              bool is_guarded, bool is_first);
/* Before any request. Waits for the disk. */
bool exchange_load(struct exchange *exchange, struct error *err);
/* After server_close. */
void exchange_close(struct exchange *exchange);

/* The requests of ha/definition_requests.h. */
void exchange_fetch(struct exchange *exchange, struct request *request);
void exchange_offer(struct exchange *exchange, struct request *request);
void exchange_drop_peer(struct exchange *exchange, const struct peer *peer);

/* For the nameserver's own changes. What is merged into the table is saved and spreads. */
struct definitions *exchange_table(const struct exchange *exchange);
typedef void (*spread_callback)(struct request *request, bool cannot_save);
/* Calls back, with that kept request, when an offer of all that the table holds would be answered.
 */
void exchange_when_spread(struct exchange *exchange, struct request *request, spread_callback done);
