/* ha/apache/replication.h: replication with Apache RocketMQ's brokers, on fixed roles.
 *
 * The decider sees them as it sees any node. The files here speak for them: what our own peers say
 * in a handshake is asked for on the client port, and the Apache stream becomes messages.
 * Internal to ha/, on the loop's thread. */
#pragma once

#include "common/net/connection.h"
#include "ha/control/lookup.h"

struct replica;
struct apache_master;
struct apache_slave;

/* What a promotion must know of the Apache master that this node follows, or last followed. */
struct apache_group {
    char master[HA_ADDRESS_BYTES];
    uint32_t
        copies; /* That whatever it acknowledged, and this node lacks, must have. 0: unknown. */
    struct node_set others; /* That may hold those copies, the master among them. */
};

struct apache {
    struct apache_master *master;
    struct apache_group group;
    apache_document_watcher polled;
    void *polled_arg;

    LIST_HEAD(, apache_slave) slaves;
    struct node_set listed;    /* The group's other nodes, as of the last look-up. */
    struct node_set foreign;   /* Those of them that are not ours. */
    struct error last_refusal; /* Which is not logged again. */
};

/* Each carry_out returns false if the effect is not for a link of its own. */

/* master.c: the link to an Apache master. */
bool apache_master_carry_out(struct replica *replica, const struct ha_effect *effect);
void apache_master_on_progress(struct replica *replica);
void apache_master_on_lookup(struct replica *replica, const struct lookup_result *found);
void apache_master_close(struct replica *replica);

/* slaves.c: links from Apache's slaves. */
/* Takes a connection to the HA port whose first report has been read. */
void apache_slaves_accept(struct replica *replica, struct connection *connection, link_id id,
                          uint64_t reported_end);
bool apache_slaves_carry_out(struct replica *replica, const struct ha_effect *effect);
void apache_slaves_on_progress(struct replica *replica);
void apache_slaves_close(struct replica *replica);
