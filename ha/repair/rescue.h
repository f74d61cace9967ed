/* ha/repair/rescue.h: mends a store that is too damaged to open, before the node takes any part in
 * its group. Meanwhile it lends what it has, so that damaged nodes can mend each other.
 *
 * Threads: the loop's. */
#pragma once

#include "ha/replica.h"

struct rescue;

/* Stops the loop once all is mended, or every known replica has said that it lacks the rest. */
struct rescue *rescue_start(struct loop *loop, struct server *server,
                            const struct identity *identity, const struct store_settings *store,
                            const struct ha_settings *settings, struct error *err);
/* Frees it, also where the loop was stopped early. Adds to the counts. *has_changed says whether
 * opening the store is worth another try. */
bool rescue_end(struct rescue *rescue, struct repair_stats *counts, bool *has_changed,
                struct error *err);
