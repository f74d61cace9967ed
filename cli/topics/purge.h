/* cli/topics/purge.h: saying which of a topic's messages would go, and asking first. */
#pragma once

#include "admin/client/keeping.h"
#include "cli/shared/session.h"

/* The session has the topic's route. Without yes it asks at a terminal, and elsewhere refuses. */
bool confirm_purge(struct session *session, const char *topic, const struct purge_plan *plan,
                   bool yes, struct error *err);
