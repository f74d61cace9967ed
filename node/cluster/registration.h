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
/* Calls back once each nameserver has heard all that is applied by now, deletions of messages too,
 * or has failed to answer. heard is false if there are nameservers and none did. */
void registration_when_told(struct registration *registration, void (*done)(void *arg, bool heard),
                            void *arg);
/* For that callback: if half of the nameservers or more have missed the last deletion, the address
 * of one of them. Otherwise NULL. */
const char *registration_missing_witness(const struct registration *registration);
