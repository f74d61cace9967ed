/* nameserver/audit.h: a nameserver has no replicated log, so a master keeps its audit entries. */
#pragma once

#include "common/remoting/auditor.h"
#include "nameserver/routes/routes.h"

/* The routes may start later, and outlast the result. */
struct auditor *nameserver_auditor_new(struct loop *loop, struct server *server,
                                       struct routes *routes, int64_t port);
