/* ha/repair/startup_repair.h: repairs a store that is too damaged to open, before the node takes
 * any part in its group. Meanwhile it lends what it has, so that damaged nodes can repair each
 * other.
 *
 * Threads: the loop's. */
#pragma once

#include "ha/replica.h"

struct startup_repair;

/* Stops the loop once all is repaired, or every known replica has said that it lacks the rest. */
struct startup_repair *startup_repair_start(struct loop *loop, struct server *server,
                                            const struct identity *identity,
                                            const struct store_settings *store,
                                            const struct ha_settings *settings, struct error *err);
/* Frees it, also where the loop was stopped early. Adds to the counts. *has_changed says whether
 * opening the store is worth another try. */
bool startup_repair_end(struct startup_repair *startup_repair, struct repair_stats *counts,
                        bool *has_changed, struct error *err);
