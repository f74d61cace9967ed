/* common/net/tls/settings.h: the TLS settings, under Apache RocketMQ's keys where it has them. */
#pragma once

#include "common/settings.h"

#define TLS_ALL_PROTOCOLS "TLSv1.2,TLSv1.3"

enum tls_mode {
    TLS_DISABLED,
    TLS_PERMISSIVE,
    TLS_ENFORCING,
};

enum tls_client_auth {
    TLS_AUTH_NONE,
    TLS_AUTH_OPTIONAL,
    TLS_AUTH_REQUIRE,
};

enum tls_http {
    TLS_HTTP_AUTO,
    TLS_HTTP_OFF,
    TLS_HTTP_ON,
};

/* The paths of PEM files, and the key's password. Each is "" when unset. */
struct tls_files {
    char *certificate;
    char *key;
    char *password;
    char *trust;
};

struct tls_settings {
    char *config_path;
    bool test_mode;
    char *protocols;
    char *ciphers;

    int mode;        /* An enum tls_mode. */
    int client_auth; /* An enum tls_client_auth. */
    bool verifies_clients;
    char *member_names;
    int http; /* An enum tls_http. */
    struct tls_files server;

    bool dials;
    bool dials_by_alias;
    bool verifies_servers;
    bool checks_names;
    struct tls_files client;

    bool dials_etcd; /* Not a row: the nameserver sets it. */
    struct tls_files etcd;
};

extern const struct setting tls_setting_rows[];
/* For the nameserver, on the same struct. */
extern const struct setting tls_etcd_setting_rows[];

/* Fills in the defaults that follow from other values, and checks that the values agree. */
bool tls_settings_check(struct tls_settings *settings, struct error *err);
/* For a server: first reads tls.config.file and Apache's other sources through the table. */
bool tls_settings_complete(struct tls_settings *settings, struct settings *table,
                           struct error *err);
