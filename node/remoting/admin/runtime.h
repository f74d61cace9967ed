/* node/remoting/admin/runtime.h: serves the request for this node's running figures. */
#pragma once

#include "node/bucket/publisher.h"
#include "node/remoting/admin/admin.h"

struct runtime;

struct runtime *runtime_new(const struct admin *admin, const struct publisher *publisher,
                            struct server *server);
void runtime_free(struct runtime *runtime);
