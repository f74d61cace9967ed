/* common/auth/settings.h: the settings of access control, which node and nameserver share. */
#pragma once

#include "common/settings.h"

struct access_settings {
    bool acl;
    bool authentication;
    bool authorization;
    char *trusted_networks;
    char *acl_path;
    char *users_path;
    char *admin_users;
    char *access_key;
    char *secret_key;
    char *initial_user;
    char *inner_client;
    char *apache_slaves;   /* A node's only. */
    bool anonymous_routes; /* A nameserver's only. */
};

/* Bind the first, and one of the others, to the same struct. */
extern const struct setting access_setting_rows[];
extern const struct setting node_access_setting_rows[];
extern const struct setting nameserver_access_setting_rows[];
