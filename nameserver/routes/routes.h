/* nameserver/routes/routes.h: serves the registry, to brokers that register and to clients that
 * ask. The loop's thread only. */
#pragma once

#include "common/net/workers.h"
#include "common/remoting/server.h"
#include "nameserver/kv/kv.h"
#include "nameserver/routes/forgotten.h"
#include "nameserver/routes/known_file.h"
#include "nameserver/routes/registry.h"
#include "nameserver/routes/witnesses.h"
#include "nameserver/settings.h"

struct routes {
    struct registry registry;
    struct witnesses witnesses;
    struct forgotten forgotten;
    const struct kv *kv;
    const struct nameserver_settings *settings;
    struct timer *scan;
    struct workers *decoder;       /* Of large registrations. */
    struct known_file *known_file; /* Of registry.known. The owner opens and closes it. */
};

void routes_start(struct routes *routes, struct loop *loop, struct server *server,
                  const struct kv *kv, struct clusters *clusters,
                  const struct nameserver_settings *settings);
/* After server_close. Takes a zeroed one too. */
void routes_stop(struct routes *routes);

/* Their module is the routes. */
extern const struct request_type registration_requests[];
extern const struct request_type route_requests[];
extern const struct request_type route_admin_requests[];

/* The bodies of a cluster listing, and of a route that names the nodes and no balancer. Both
 * have what is missing too. */
void routes_put_cluster(const struct routes *routes, struct buffer *out);
void routes_put_direct_route(const struct routes *routes, struct bytes topic, struct buffer *out);
/* Adds the group's term, and the master's addresses unless it is the asker. */
void add_leadership_fields(struct fields *fields, struct registered_leadership leadership,
                           struct bytes asker);
/* Answers with success, and frees the body. */
void reply_with_body(struct request *request, const struct fields *fields, struct buffer *body);
