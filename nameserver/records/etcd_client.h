/* nameserver/records/etcd_client.h: calls to etcd, as a user if one is set. It logs in when etcd
 * asks for that, so authentication can be turned on, and tokens can expire, while it runs.
 *
 * Threads: the loop's thread only. */
#pragma once

#include "nameserver/records/gateway.h"

struct etcd_client;

/* user and password are empty for none. */
struct etcd_client *etcd_client_new(struct loop *loop, const char *endpoints, const char *user,
                                    const char *password, struct error *err);
/* Fails the calls under way first. Their callbacks must not post again. */
void etcd_client_free(struct etcd_client *client);
/* As gateway_post. */
void etcd_client_post(struct etcd_client *client, const char *path, struct bytes body,
                      bool needs_leader, gateway_callback *done, void *arg);
