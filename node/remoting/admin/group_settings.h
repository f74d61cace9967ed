/* node/remoting/admin/group_settings.h: serves and changes the node's settings. What a master is
 * told goes into the log, so it holds on every replica, over restarts and failovers, until it is
 * unset. */
#pragma once

#include "node/remoting/admin/admin.h"

struct group_settings;

/* Between store_open and store_recover. */
struct group_settings *group_settings_new(const struct admin *admin, struct settings *settings,
                                          struct server *server);
void group_settings_free(struct group_settings *group);
