#include "nameserver/web/web.h"

#include <stdio.h>

#include "common/auth/http_guard.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/net/tls/tls.h"
#include "nameserver/nameserver.h"
#include "nameserver/web/metrics.h"
#include "nameserver/web/view.h"

/* Far from listenPort, since nameservers on one machine often have neighbouring ones. */
#define USUAL_PORT 8876

static void print_address(const char *bind_name, uint16_t port)
{
    if (strcmp(bind_name, "0.0.0.0") == 0 || strcmp(bind_name, "::") == 0)
        bind_name = "127.0.0.1";
    bool bare_ipv6 = strchr(bind_name, ':') && *bind_name != '[';
    printf(CONSOLE_WORDS "%s://%s%s%s:%u/\n", tls_serves_http() ? "https" : "http",
           bare_ipv6 ? "[" : "", bind_name, bare_ipv6 ? "]" : "", port);
}

bool web_start(struct web *web, struct loop *loop, struct error *err)
{
    const struct nameserver_settings *settings = web->routes->settings;
    const char *bind_name = settings->http_bind_address;
    if (settings->http_port < 0)
        return true;
    bool chosen = settings->http_port > 0;
    web->http = http_server_new(loop, bind_name,
                                (uint16_t)(chosen ? settings->http_port : USUAL_PORT), err);
    if (!web->http && !chosen)
        web->http = http_server_new(loop, bind_name, 0, err);
    /* Settings that say nothing of HTTP must start, also where there is no loopback. */
    if (!web->http && !chosen && strcmp(bind_name, "127.0.0.1") == 0) {
        log_warn("no console or metrics: %s", err->text);
        return true;
    }
    if (!web->http)
        return error_context(err, chosen ? "httpListenPort" : "httpBindAddress");
    web->loop = loop;
    web->started_ms = wall_ms();
    web->view = view_of_routes(web->routes, web->access);
    /* The console's gate comes first, so that no other site can make a browser ask for a login. */
    web->mounted = web->console->mount(loop, web->http, &web->view);
    http_guard(web->http, web->access);
    http_add_routes(web->http, nameserver_metrics_routes, web);
    print_address(bind_name, http_server_port(web->http));
    return true;
}

void web_stop(struct web *web)
{
    http_server_free(web->http);
    if (web->mounted)
        web->console->unmount(web->mounted);
}
