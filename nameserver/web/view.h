/* nameserver/web/view.h: the routes, as the console sees them. */
#pragma once

#include "ha/nameserver_view.h"
#include "nameserver/routes/routes.h"

/* Borrows both. */
struct nameserver_view view_of_routes(const struct routes *routes, struct access *access);
