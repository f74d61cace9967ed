/* admin/console/console.h: the web console: its files, and the requests that they make. Unmounting
 * it waits for a change that is under way. */
#pragma once

#include "ha/nameserver_view.h"

extern const struct nameserver_site console_site;
