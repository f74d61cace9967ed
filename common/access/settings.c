#include "common/access/settings.h"

#include "common/access/addresses.h"

#define AT(member) offsetof(struct access_settings, member)

const struct setting access_setting_rows[] = {
    {"aclEnable", SETTING_BOOL, AT(acl), "false",
     "Refuses every request that no account's rules allow."},
    {"authenticationEnabled", SETTING_BOOL, AT(authentication), "false",
     "The same, but when it is the only one set, every account in usersFile is an admin."},
    {"authorizationEnabled", SETTING_BOOL, AT(authorization), "false", "The same as aclEnable."},
    {"aclFile", SETTING_TEXT, AT(acl_path), "",
     "Accounts and their permissions. Empty means plain_acl.yml or acl/plain_acl.yml, beside the "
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
    {0},
};

const struct setting node_access_setting_rows[] = {
    {"classicSlaveAddresses", SETTING_TEXT, AT(classic_slaves), "",
     "With access control on, the addresses from which Apache's slaves may follow this node.",
     .check = address_list_check},
    {0},
};

const struct setting nameserver_access_setting_rows[] = {
    {"anonymousRoutes", SETTING_BOOL, AT(anonymous_routes), "false",
     "With access control on, gives routes and the list of brokers to clients that do not sign "
     "their requests for them."},
    {0},
};
