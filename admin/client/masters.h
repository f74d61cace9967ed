/* admin/client/masters.h: the check before a change to several replica groups, so that it is
 * not made by half. Threads as in asker.h. */
#pragma once

#include "admin/client/asker.h"

/* Fails, saying that nothing was changed, unless each group has a master that answers and takes
 * changes. With a name in only, the other groups do not count. */
bool check_masters(struct asker asker, const struct group_list *groups, const char *only,
                   struct error *err);
