/* nameserver/grpc/service.h: the nameserver as the SDKs' access point. It answers routes and
 * assignments, which name the nodes, and passes recalls on to them. The loop's thread only. */
#pragma once

#include "common/grpc/server.h"
#include "nameserver/routes/routes.h"

struct access_point;

/* Prints its address. NULL if a port that the settings chose is taken. */
struct access_point *access_point_open(struct loop *loop, struct server *server,
                                       struct access *access, const struct routes *routes,
                                       struct error *err);
/* After server_close. Takes NULL too. */
void access_point_close(struct access_point *point);
