/* cli/consumers/groups.h: what the commands about one consumer group share. */
#pragma once

#include "cli/shared/session.h"

/* Checks the name, asks for the cluster, and fails unless one of its nodes knows the group. */
bool need_consumer_group(struct session *session, const char *group, struct error *err);
