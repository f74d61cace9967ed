/* node/admin/health.h: the HTTP checks by which a balancer follows the master. */
#pragma once

#include "common/net/http.h"
#include "ha/replica.h"
#include "node/settings.h"

/* Leaves *server NULL where HTTP is off, or where only the default port was taken. */
bool health_serve(struct loop *loop, const struct node_settings *settings, struct replica *replica,
                  struct http_server **server, struct error *err);
