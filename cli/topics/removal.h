/* cli/topics/removal.h: deleting a topic from its nodes and from every nameserver. */
#pragma once

#include "cli/shared/session.h"

/* Changes nothing while one of the topic's replica groups has no master. */
bool remove_topic(struct session *session, const char *topic, bool may_be_absent,
                  struct error *err);
