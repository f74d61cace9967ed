/* node/cluster/drain.h: the first part of a stop. Stock clients go on sending to a former master
 * for up to 30 s, so it hands over and keeps forwarding until they have all asked for a new route.
 * The loop's thread only. */
#pragma once

#include "node/broker/admission.h"

struct drain;

/* NULL if no producer can depend on this node. Otherwise done runs once, unless it is freed first.
 */
struct drain *drain_start(const struct journal *journal, const struct admission *admission,
                          callback done, void *arg);
/* Takes NULL too. */
void drain_free(struct drain *drain);
