/* common/auth/initial.h: the two admins that an Apache 5.x settings file can name, as JSON:
 * initAuthenticationUser and innerClientAuthenticationCredentials. Errors never quote them. */
#pragma once

#include "common/auth/rules.h"
#include "common/auth/settings.h"

/* For their rows. */
bool check_initial_user(const char *text, struct error *err);
bool check_inner_client(const char *text, struct error *err);

/* Adds those that are set. An account of the same name that is there already must agree. */
bool rules_add_from_settings(struct rules *rules, const struct access_settings *settings,
                             struct error *err);
/* Makes the process call others as the inner client. False if the settings have none. */
bool sign_as_inner_client(const struct access_settings *settings);
