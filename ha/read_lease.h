/* ha/read_lease.h: for how long this node may serve messages without further word of its group.
 *
 * A node that is cut off cannot see that a new master, or the old one, has deleted messages. So it
 * serves them only for READ_LEASE_MS after it was last assured, in one of two ways:
 *
 * - By its group. A slave hears a master that holds a lease, and has applied its last deletion. A
 *   master hears the slaves that a send needs, so it has not been replaced.
 * - By half of the nameservers, each of which has heard the group's master since its own start. A
 *   deletion is answered once more than half have heard of it, so one of these has.
 *
 * It holds none before a nameserver has registered it, as its group may be forgotten. A node with
 * no nameservers needs none. Nothing of it is saved. The loop's thread only. */
#pragma once

#include "ha/replica.h"

#define READ_LEASE_MS 5000
#define READ_LEASE_LOST "neither its group nor half of the nameservers can tell it what was deleted"

/* Times are by uptime_ms, which also runs while the machine is suspended. */
struct read_lease {
    bool is_registered;
    bool was_master;
    bool is_lost;
    int64_t assured_ms;
    int64_t held_ms;
    int64_t reviewed_ms;
    int64_t trusts_links_from_ms;
};

bool read_lease_holds(const struct replica *replica);
/* It has had none for longer than a start or a change of master explains. */
bool read_lease_is_lost(const struct replica *replica);
/* Whether the group has not renewed it lately, so that the nameservers should be asked. */
bool read_lease_is_due(const struct replica *replica);
void read_lease_set_registered(struct replica *replica, bool is_registered);
/* Enough nameservers have answered what this node asked at that time or later. */
void read_lease_renew(struct replica *replica, int64_t asked_ms);
/* Several times a second, and when vitals have come. */
void read_lease_review(struct replica *replica);
/* After each step. */
void read_lease_note_role(struct replica *replica);
