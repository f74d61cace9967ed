/* common/access/gate.h: access control for a server's requests. The loop's thread only. */
#pragma once

#include "common/access/access.h"
#include "common/access/rules.h"

/* Whether the account may use the topics and groups that a request names. */
typedef bool claims_judge(const struct account *account, const struct request *request,
                          struct error *why);

/* Puts the gate before every handler, so call it before any other gate is added. The judge is
 * asked about each request that does not need an admin. Without one, PUB and SUB need an admin. */
void access_guard(struct access *access, struct server *server, claims_judge *judge);
/* The account behind a request that has passed the gate, until the loop's next pass. With access
 * control off it may do everything, and if it has since been removed, nothing. */
const struct account *access_caller(struct access *access, const struct request *request);
/* Likewise for a client whose earlier request passed the gate with this access key. */
const struct account *access_client(const struct access *access, const struct host *host,
                                    const char *access_key);
bool account_need_admin(const struct account *account, struct error *why);
