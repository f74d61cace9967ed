/* nameserver/settings.h: the nameserver's settings, under Apache's keys where it has them. */
#pragma once

#include "common/auth/settings.h"
#include "common/remoting/settings.h"

struct nameserver_settings {
    char *bind_address;
    int64_t listen_port;
    int64_t grpc_port;
    char *inside_networks;
    char *kv_path;
    char *accounts_cluster;
    int64_t scan_interval_ms;
    bool order_in_routes;
    bool order_to_brokers;
    bool list_all_topics;
    bool list_cluster_topics;

    char *http_bind_address;
    int64_t http_port;
    char *console_hosts;

    bool embedded_store;
    char *embedded_store_path;
    char *etcd_endpoints;
    char *etcd_key_prefix;
    char *etcd_user;
    char *etcd_password;
    /* Apache's, read only to refuse a set-up that would not work here. */
    char *controller_type;
    char *dledger_peers;
    char *jraft_peers;
    struct access_settings access;
    struct server_settings server;
};

/* Binds every table of a nameserver's settings. */
void nameserver_settings_bind(struct settings *table, struct nameserver_settings *settings);
/* After settings_load: fills in the values that follow from others, and checks them. */
bool nameserver_settings_complete(struct nameserver_settings *settings, struct settings *table,
                                  struct error *err);

/* The given path, or if that is empty ~/namesrv/name. The caller frees it. */
char *nameserver_path(const char *given, const char *name);
