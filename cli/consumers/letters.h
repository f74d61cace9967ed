/* cli/consumers/letters.h: finds a consumer group's dead letters for a command. */
#pragma once

#include "admin/client/letters.h"
#include "cli/shared/session.h"

/* A group without dead letters has no queues. The caller frees letters even after a failure. */
bool letters_open(struct session *session, const char *group, struct letters *letters,
                  struct error *err);
