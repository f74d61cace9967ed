#include "nameserver/nameserver.h"

#include <inttypes.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>

#include "common/auth/managed.h"
#include "common/auth/reach.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/tls/tls.h"
#include "common/remoting/gate.h"
#include "common/service.h"
#include "common/settings/audited.h"
#include "common/settings/reload.h"
#include "nameserver/audit.h"
#include "nameserver/controller.h"
#include "nameserver/definitions/clusters.h"
#include "nameserver/forget.h"
#include "nameserver/grpc/service.h"
#include "nameserver/kv/kv.h"
#include "nameserver/records/records.h"
#include "nameserver/routes/routes.h"
#include "nameserver/settings.h"
#include "nameserver/web/web.h"

struct nameserver {
    struct settings *bound;
    struct nameserver_settings settings;
    const char *settings_path;
    const struct nameserver_site *console;
    struct loop *loop;
    struct access *access;
    struct server *server;
    struct auditor *auditor;
    struct definitions *definitions;
    struct clusters *clusters;
    struct kv *kv;
    struct routes routes;
    struct records *records;
    struct forgetting forgetting;
    struct controller controller;
    struct web web;
    struct access_point *access_point;
};

static void handle_get_config(void *module, struct request *request)
{
    const struct nameserver *nameserver = module;
    struct buffer text = {0};
    settings_dump(nameserver->bound, &text);
    reply(request, RES_SUCCESS, NULL, buffer_bytes(&text));
    buffer_free(&text);
}

static void handle_update_config(void *module, struct request *request)
{
    struct nameserver *nameserver = module;
    struct error err;
    if (settings_check_live(nameserver->bound, request->frame.body, &err))
        audit_settings(request->to.audit, nameserver->bound, request->frame.body, false);
    if (settings_update_live(nameserver->bound, request->frame.body, &err))
        reply_ok(request);
    else
        reply_error(request, RES_NO_PERMISSION, "%s", err.text);
}

static const struct request_type config_requests[] = {
    {REQ_GET_NAMESRV_CONFIG, "get_config", NEEDS_ADMIN_READ, 0, handle_get_config},
    {REQ_UPDATE_NAMESRV_CONFIG, "update_config", NEEDS_ADMIN, 0, handle_update_config},
    {0},
};

/* The name has the port, since nameservers on one machine share their default folder. */
static char *own_path(const struct nameserver_settings *settings, const char *name)
{
    char *kv_path = nameserver_path(settings->kv_path, "kvConfig.json");
    char *path = text_format("%s/%s-%" PRId64, dirname(kv_path), name, settings->listen_port);
    free(kv_path);
    return path;
}

static bool open_exchange(struct nameserver *nameserver, struct error *err)
{
    char *folder = own_path(&nameserver->settings, "definitions");
    struct clusters_setup setup = {nameserver->loop,
                                   nameserver->server,
                                   nameserver->definitions,
                                   nameserver->settings.accounts_cluster,
                                   folder,
                                   access_is_on(nameserver->access),
                                   forgotten_hear,
                                   &nameserver->routes.forgotten};
    nameserver->clusters = clusters_open(&setup, err);
    free(folder);
    return nameserver->clusters != NULL;
}

static bool open_known_file(struct nameserver *nameserver, struct error *err)
{
    struct routes *routes = &nameserver->routes;
    char *path = own_path(&nameserver->settings, "known-groups");
    routes->known_file = known_file_open(nameserver->loop, path, &routes->registry.known, err);
    free(path);
    return routes->known_file != NULL;
}

static bool start(struct nameserver *nameserver, struct error *err)
{
    const struct nameserver_settings *settings = &nameserver->settings;
    struct server *server = nameserver->server;
    nameserver->access =
        access_open(nameserver->loop, &settings->access, nameserver->settings_path, err);
    if (!nameserver->access)
        return false;
    access_guard(nameserver->access, server, false);
    nameserver->auditor = nameserver_auditor_new(nameserver->loop, server, &nameserver->routes,
                                                 settings->listen_port);
    access_follow(nameserver->access, nameserver->definitions, "");
    const struct named_machines others[] = {
        {"etcdEndpoints", settings->etcd_endpoints, MACHINES_ADDRESSES},
        {"consoleHosts", settings->console_hosts, MACHINES_ANY},
        {NULL}};
    if (!access_check_reach(nameserver->access, settings->bind_address, others, err) ||
        !open_exchange(nameserver, err) ||
        !server_listen(server, settings->bind_address, (uint16_t)settings->listen_port, err))
        return false;
    server_add_handlers(server, config_requests, nameserver);

    char *kv_path = nameserver_path(settings->kv_path, "kvConfig.json");
    nameserver->kv = kv_open(nameserver->loop, kv_path, err);
    free(kv_path);
    if (!nameserver->kv)
        return false;
    server_add_handlers(server, kv_requests, nameserver->kv);

    routes_start(&nameserver->routes, nameserver->loop, server, nameserver->kv,
                 nameserver->clusters, settings);
    if (!open_known_file(nameserver, err))
        return false;
    nameserver->records =
        records_open(nameserver->loop, server, &nameserver->routes.registry, settings, err);
    nameserver->forgetting = (struct forgetting){&nameserver->routes, nameserver->records};
    server_add_handlers(server, forget_requests, &nameserver->forgetting);
    nameserver->controller =
        (struct controller){nameserver->loop, &nameserver->routes.registry, nameserver->records};
    server_add_handlers(server, controller_requests, &nameserver->controller);
    nameserver->web = (struct web){&nameserver->routes, nameserver->records, server,
                                   nameserver->access, nameserver->console};
    if (!nameserver->records || !web_start(&nameserver->web, nameserver->loop, err))
        return false;
    nameserver->access_point =
        access_point_open(nameserver->loop, server, nameserver->access, &nameserver->routes, err);
    return nameserver->access_point != NULL;
}

static void on_stop_signal(void *loop)
{
    log_info("stopping");
    service_notify(SERVICE_STOPPING);
    loop_stop(loop);
}

static bool serve(struct nameserver *nameserver, struct error *err)
{
    (void)signal(SIGPIPE, SIG_IGN);
    nameserver->loop = loop_new();
    nameserver->definitions = definitions_new();
    nameserver->server = server_new(nameserver->loop);
    server_configure(nameserver->server, &nameserver->settings.server);
    loop_on_stop_signal(nameserver->loop, on_stop_signal, nameserver->loop);
    struct reloader *reloader = reloader_new(nameserver->loop, nameserver->bound, NULL, NULL, NULL);
    bool ok = start(nameserver, err);
    if (ok) {
        printf("nameserver ready on %s:%" PRId64 "\n", nameserver->settings.bind_address,
               nameserver->settings.listen_port);
        (void)fflush(stdout);
        service_notify(SERVICE_READY);
        loop_run(nameserver->loop);
    }
    reloader_free(reloader);
    server_close(nameserver->server);
    access_point_close(nameserver->access_point);
    web_stop(&nameserver->web);
    controller_stop(&nameserver->controller);
    auditor_free(nameserver->auditor);
    records_close(nameserver->records);
    clusters_close(nameserver->clusters);
    witnesses_stop(&nameserver->routes.witnesses);
    known_file_close(nameserver->routes.known_file);
    routes_stop(&nameserver->routes);
    kv_close(nameserver->kv);
    server_free(nameserver->server);
    access_close(nameserver->access);
    definitions_free(nameserver->definitions);
    loop_free(nameserver->loop);
    return ok;
}

bool nameserver_run(const char *config_path, char *const *overrides, size_t override_count,
                    const struct nameserver_site *console, struct error *err)
{
    struct nameserver nameserver = {
        .bound = settings_new(), .settings_path = config_path, .console = console};
    nameserver_settings_bind(nameserver.bound, &nameserver.settings);
    bool ok = settings_load(nameserver.bound, config_path, overrides, override_count, err) &&
              nameserver_settings_complete(&nameserver.settings, nameserver.bound, err) &&
              tls_start(&nameserver.settings.server.tls, err) && serve(&nameserver, err);
    tls_stop();
    settings_free(nameserver.bound);
    return ok;
}
