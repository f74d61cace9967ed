/* common/auth/sources.h: which account files the settings ask for. These calls wait for the disk.
 */
#pragma once

#include "common/auth/settings.h"
#include "common/file.h"

/* Each is NULL where it is not in use. */
struct account_sources {
    char *acl_file; /* As named, so it must exist. */
    char *acl_home; /* The folder that has plain_acl.yml, acl/ or both. */
    char *users_file;
};

/* A file that merely lies about is never used: Apache RocketMQ ships a sample plain_acl.yml, and
 * its dashboard has a users.properties of its own. settings_path may be NULL. */
bool account_sources_find(struct account_sources *sources, const struct access_settings *settings,
                          const char *settings_path, struct error *err);
/* Adds the paths of the ACL files as they are now, in the order in which Apache reads them. */
bool account_sources_list_acl(const struct account_sources *sources, struct name_list *paths,
                              struct error *err);
void account_sources_free(struct account_sources *sources);
