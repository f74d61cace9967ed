/* common/remoting/settings.h: the settings of a server's port, for nodes and nameservers alike. */
#pragma once

#include "common/net/tls/settings.h"

#define DEFAULT_MAX_CONNECTIONS 20000
#define DEFAULT_MAX_BUFFERED_BYTES 100663296
#define DEFAULT_IDLE_SECONDS 120

struct server_settings {
    int64_t max_connections;
    int64_t max_buffered_bytes;
    int64_t idle_seconds;
    int64_t network_loops; /* -1 to go by the cores. */
    char *balancers;
    struct tls_settings tls;
};

void server_settings_bind(struct settings *table, struct server_settings *settings);
