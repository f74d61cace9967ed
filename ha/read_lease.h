/* ha/read_lease.h: for how long this node may serve messages without further word of its group.
 *
 * A node that is cut off cannot see that a new master, or the old one, has deleted messages. So it
 * serves them only for READ_LEASE_MS after one of these has renewed its lease:
 *
 * - Its group. A slave hears a master that holds a lease, and has applied its last deletion. A
 *   master hears the slaves that a send needs, so it has not been replaced.
 * - Half of the nameservers. A deletion succeeds once more than half have heard of it, so one of
 *   these has. A nameserver's file may be a restored one, so after its start it counts only once a
 *   node with a lease has verified its witness.
 * - An operator, by promoting it.
 *
 * It serves none before a nameserver has registered it, as its group may be forgotten. A node with
 * no nameservers needs no lease. Nothing of it is saved. The loop's thread only. */
#pragma once

#include "ha/replica.h"

#define READ_LEASE_MS 5000

/* Times are by uptime_ms, which also runs while the machine is suspended. */
struct read_lease {
    bool is_registered;
    bool was_master;
    bool is_lost;
    int64_t renewed_ms;
    int64_t held_ms; /* When a review last found nothing to warn of. */
    int64_t reviewed_ms;
    int64_t trusts_links_from_ms; /* What was read before this may have waited through a pause. */
};

bool read_lease_holds(const struct replica *replica);
/* The same, but for the registration. The replica's watchers run when this becomes true. */
bool read_lease_is_renewed(const struct replica *replica);
/* Whether the group has not renewed it lately, so that the nameservers should be asked. */
bool read_lease_is_due(const struct replica *replica);
/* It has run out for longer than a start or a change of master explains. */
bool read_lease_is_lost(const struct replica *replica);
/* If it is lost or the node is not registered: the cause and the cure. Otherwise NULL. */
const char *read_lease_trouble(const struct replica *replica);

void read_lease_set_registered(struct replica *replica, bool is_registered);
/* This node was known to be current at that time. */
void read_lease_renew(struct replica *replica, int64_t as_of_ms);
/* Several times a second, and when vitals have come. */
void read_lease_review(struct replica *replica);
/* After each step. */
void read_lease_note_role(struct replica *replica);
