/* node/cluster/registration.h: keeps every nameserver told of this node's role and topics. Each is
 * told on its own, so a dead one delays no other. A node first catches up with that nameserver's
 * definitions, over the same connection. The loop's thread only. */
#pragma once

#include "common/remoting/client.h"
#include "node/broker/admission.h"
#include "node/broker/state/topics.h"
#include "node/cluster/spreading.h"

struct registration;

struct registration *registration_new(const struct journal *journal,
                                      const struct node_settings *settings, struct topics *topics,
                                      const struct identity *identity, struct spreading *spreading,
                                      struct admission *admission);
void registration_set_grpc_port(struct registration *registration, uint16_t port);
void registration_offer_spread_polls(struct registration *registration);
/* Nothing is sent before this. */
void registration_start(struct registration *registration);
/* Closing the connections is what takes this node out of the routes. Ends the waits. */
void registration_stop(struct registration *registration);
void registration_free(struct registration *registration);
/* Sends everything again, after a change that is not to one topic. */
void registration_refresh(struct registration *registration);
/* A nameserver that has been answering, or NULL. */
struct client *registration_nameserver(const struct registration *registration);

/* How many of the nameservers have heard. With none to tell, it is most. */
enum hearing {
    HEARD_BY_NONE,
    HEARD_BY_FEW, /* Half at most. */
    HEARD_BY_MOST,
};
typedef void (*told_callback)(void *arg, enum hearing hearing);
/* Calls back once each nameserver has heard all that is applied by now, deletions of messages too,
 * or has failed to answer. */
void registration_when_told(struct registration *registration, told_callback done, void *arg);
