/* node/config.h: all of a node's settings, read and checked, and the addresses that follow. */
#pragma once

#include "common/auth/settings.h"
#include "common/net/address_group.h"
#include "common/remoting/settings.h"
#include "ha/replica.h"
#include "node/broker/delay/settings.h"
#include "node/bucket/settings.h"
#include "node/settings.h"

struct node_config {
    struct settings *table;
    struct node_settings node;
    struct store_settings store;
    struct bucket_settings bucket;
    struct ha_settings ha;
    struct delay_settings delay;
    struct access_settings access;
    const char *path; /* Of the settings file, or NULL. */
    struct server_settings server;

    struct identity identity;
    struct host store_host; /* The advertised address, resolved for message ids. */
    char address[ADDRESS_MAX_BYTES];
    char outside_address[ADDRESS_MAX_BYTES];
    char ha_address[ADDRESS_MAX_BYTES];
    char nameservers[ADDRESS_GROUP_MAX_BYTES]; /* Expanded, and kept so, while the node runs. */
};

/* Binds every table of settings, at its defaults. The config must stay in place. */
void node_config_init(struct node_config *config);
/* Reads and checks, and changes nothing outside config. */
bool node_config_read(struct node_config *config, const char *path, char *const *overrides,
                      size_t override_count, struct error *err);
/* Also points the log where the settings say, and waits until the node's own names resolve. */
bool node_config_load(struct node_config *config, const char *path, char *const *overrides,
                      size_t override_count, struct error *err);
/* Again after logrotate has moved the file. */
bool node_config_open_log(const struct node_config *config, struct error *err);
void node_config_free(struct node_config *config);
