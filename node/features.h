/* node/features.h: wires the broker to what surrounds it: its protocols, the nameservers, an Apache
 * master, and those who watch it. */
#pragma once

#include "common/remoting/server.h"
#include "node/broker/admission.h"
#include "node/broker/modules.h"
#include "node/bucket/publisher.h"
#include "node/cluster/registration.h"
#include "node/config.h"

struct features;

/* Between store_open and store_recover. */
struct features *features_new(const struct journal *journal, struct admission *admission,
                              const struct publisher *publisher, struct node_config *config,
                              struct server *server);
/* After store_recover. */
bool features_start(struct features *features, struct error *err);
/* After replica_start, so that a default port here cannot take one that the settings chose. */
bool features_listen(struct features *features, struct error *err);
/* Closes the gRPC port and its clients, along with the server. */
void features_close(struct features *features);
struct broker *features_broker(const struct features *features);
struct registration *features_registration(const struct features *features);
/* Answers what is parked, and starts no more work. The server and the store close after this. */
void features_stop(struct features *features);
/* After admission_stop. */
void features_free(struct features *features);
