/* node/broker/pop/leases.h: keeps popped messages invisible for as long as their consumer is heard
 * from, and so is the connection that carried them. A renewal moves only the time at which a
 * message is visible again, so its handle stays good.
 *
 * Leases are the master's alone. After a failover each runs out within LEASE_MS, and its message is
 * delivered again unless it has been acknowledged by then. An ack costs nothing here: a lease
 * learns of it at its next look. */
#pragma once

#include "node/broker/pop/acks.h"

struct leases;

struct leases *leases_new(const struct acks *acks);
void leases_free(struct leases *leases);
void leases_add(struct leases *leases, struct bytes holder, const struct host *from,
                struct position position, const struct pop_result *popped);
void leases_extend(struct leases *leases, struct bytes holder, const struct host *from);
void leases_hear_connection(struct leases *leases, struct bytes holder, const struct host *from);
void leases_end(struct leases *leases, struct bytes holder, int64_t after_ms);
