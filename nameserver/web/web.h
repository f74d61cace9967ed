/* nameserver/web/web.h: the nameserver's HTTP port, with /metrics, /health and the console.
 * The loop's thread only. */
#pragma once

#include "common/auth/access.h"
#include "ha/nameserver_view.h"
#include "nameserver/records/records.h"
#include "nameserver/routes/routes.h"

/* The owner fills the first part, and leaves the rest zeroed. */
struct web {
    const struct routes *routes;
    const struct records *records;
    const struct server *server;
    struct access *access;
    const struct nameserver_site *console;

    const struct loop *loop;
    int64_t started_ms;
    struct http_server *http;
    struct nameserver_view view;
    void *mounted;
};

/* Prints the console's address. Only a port that the settings chose has to be free. */
bool web_start(struct web *web, struct loop *loop, struct error *err);
/* Takes a zeroed one too. */
void web_stop(struct web *web);
