/* nameserver/console/console.h: the web console: its files, and the requests that they make. The
 * loop's thread only. */
#pragma once

#include "common/net/http.h"
#include "nameserver/routes/routes.h"

struct console;

/* Adds its gate and its routes. routes must outlive it. */
struct console *console_new(struct loop *loop, struct http_server *server,
                            const struct routes *routes);
/* After http_server_free. Waits for a change that is under way. Takes NULL too. */
void console_free(struct console *console);
