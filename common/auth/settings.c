#include "common/auth/settings.h"

#include "common/auth/initial.h"
#include "common/net/address_list.h"

#define AT(member) offsetof(struct access_settings, member)

const struct setting access_setting_rows[] = {
    {"trustedNetworks", SETTING_TEXT, AT(trusted_networks), "",
     "With access control off, the other machines that are served, such as 10.0.0.0/24,10.0.1.7. "
     "They may do everything.",
     .check = address_list_check},
    {"aclEnable", SETTING_BOOL, AT(acl), "false",
     "Turns access control on, with the accounts of aclFile."},
    {"authenticationEnabled", SETTING_BOOL, AT(authentication), "false",
     "Turns access control on, with the accounts of usersFile and initAuthenticationUser."},
    {"authorizationEnabled", SETTING_BOOL, AT(authorization), "false",
     "The same as authenticationEnabled."},
    {"aclFile", SETTING_TEXT, AT(acl_path), "",
     "Accounts and their permissions. Empty means plain_acl.yml and the files in acl/, beside the "
     "settings file or in $ROCKETMQ_HOME/conf."},
    {"usersFile", SETTING_TEXT, AT(users_path), "",
     "Accounts as name=secret, which may use every topic and group. Empty means users.properties "
     "in the same places."},
    {"adminUsers", SETTING_TEXT, AT(admin_users), "",
     "The accounts in usersFile that are admins, separated by commas."},
    {"accessKey", SETTING_TEXT, AT(access_key), "",
     "The admin account that this server calls others as. Empty means the first in its files."},
    {"secretKey", SETTING_TEXT, AT(secret_key), "",
     "That account's secret. Empty means the one in the files.", .flags = SETTING_SECRET},
    {"initAuthenticationUser", SETTING_TEXT, AT(initial_user), "",
     "A first admin, as JSON with a username and a password. It holds until it is changed while "
     "running.",
     .flags = SETTING_SECRET, .check = check_initial_user},
    {"innerClientAuthenticationCredentials", SETTING_TEXT, AT(inner_client), "",
     "An admin, as JSON with an accessKey and a secretKey, that this server calls others as unless "
     "accessKey is set.",
     .flags = SETTING_SECRET, .check = check_inner_client},
    {0},
};

const struct setting node_access_setting_rows[] = {
    {"classicSlaveAddresses", SETTING_TEXT, AT(apache_slaves), "",
     "The addresses from which Apache's slaves, which have no account, may follow this node.",
     .check = address_list_check},
    {0},
};

const struct setting nameserver_access_setting_rows[] = {
    {"anonymousRoutes", SETTING_BOOL, AT(anonymous_routes), "false",
     "With access control on, gives routes and the list of brokers to clients that do not sign "
     "their requests for them."},
    {0},
};
