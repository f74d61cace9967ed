/* node/broker/consume/clients.h: serves heartbeats, and tells consumers when to rebalance. Slaves
 * do this too, and subscriptions outlive their connections, so a failover needs no new heartbeat.
 */
#pragma once

#include "node/broker/consume/client_registry.h"
#include "node/broker/consume/subscriptions.h"
#include "node/broker/state/metadata.h"

struct clients;

struct clients *clients_new(const struct journal *journal, const struct node_settings *settings,
                            const struct metadata *metadata, struct access *access);
void clients_free(struct clients *clients);

/* Authorizes each consumer group by itself. A member that loses its rights later is dropped. */
bool clients_take_heartbeat(struct clients *clients, const struct caller *caller,
                            const struct heartbeat *heartbeat, struct refusal *refusal);
/* Leaves alone what another account has joined under that id. */
void clients_leave(struct clients *clients, const struct caller *caller,
                   const struct farewell *farewell);
/* Refuses an id under which another account is connected in the group. */
bool clients_check_consumer_id(const struct clients *clients, const struct caller *caller,
                               struct bytes group, struct bytes id, struct refusal *refusal);
void clients_drop_session(struct clients *clients, struct client_session *session);

const struct client_registry *clients_producers(const struct clients *clients);
const struct client_registry *clients_consumers(const struct clients *clients);
/* A group's name to its struct subscriptions. */
const struct table *clients_all_subscriptions(const struct clients *clients);
/* NULL for a group that has sent no heartbeat lately. */
const struct subscriptions *clients_subscriptions(const struct clients *clients,
                                                  struct bytes group);
/* Whether the group's heartbeats say that it is not of push consumers. */
bool clients_pull_by_themselves(const struct clients *clients, struct bytes group);

/* The group's member that has this connection's client id, or NULL. */
const struct group_member *clients_find_member(const struct clients *clients,
                                               struct client_session *session, struct bytes group);
/* Whether a heartbeat for the group has come on this connection. */
bool clients_have_member(const struct clients *clients, struct client_session *session,
                         struct bytes group);
/* Whether a member on this connection subscribed before that time, by its own wall clock. */
bool clients_subscribed_before(const struct clients *clients, struct client_session *session,
                               struct position position, int64_t time_ms);
/* False until this node has run long enough for every client to have sent a heartbeat. */
bool clients_are_all_heard(const struct clients *clients);

/* Notes how far a consumer has been served, to tell what is in flight from what waits. */
void clients_note_pull(struct clients *clients, struct position position, uint64_t next);
/* NO_OFFSET unless the group is connected, shares its queues, and has pulled from this node. */
int64_t clients_pulled_to(const struct clients *clients, struct position position);

struct puller {
    struct client_session *session;
    struct position position;
    int64_t version; /* Of its subscription. */
    bool by_tags;
};
/* The filter of a pull that leaves it to the heartbeats: the member's own, since another's would
 * drop messages that it wants. It is valid until the loop's next step. */
bool clients_find_filter(const struct clients *clients, struct puller puller,
                         const struct group *group, const struct filter **filter,
                         struct refusal *refusal);
