/* node/features.h: wires the features together, and hands each what it needs. */
#pragma once

#include "node/cluster/registration.h"
#include "node/config.h"

struct features;

/* Between store_open and store_recover. */
struct features *features_new(const struct journal *journal, struct node_config *config,
                              struct server *server);
/* After store_recover. */
bool features_start(struct features *features, struct error *err);
/* After replica_start. */
bool features_serve_http(struct features *features, struct error *err);
struct registration *features_registration(const struct features *features);
/* Before a handover: appends the progress that is only staged. */
void features_save_progress(struct features *features);
/* First step of a stop, while the node can still append: saves what is only staged. */
void features_flush(struct features *features);
/* Answers what is parked, and starts no more work. The server and the store close after this. */
void features_stop(struct features *features);
void features_free(struct features *features);
