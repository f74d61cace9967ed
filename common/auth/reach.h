/* common/auth/reach.h: at start-up, whether the settings let in the machines that they name. */
#pragma once

#include "common/auth/access.h"

enum machines_form {
    MACHINES_HOSTS,     /* Names or addresses. */
    MACHINES_ADDRESSES, /* host:port, or URLs. */
    MACHINES_ANY,       /* Whatever its value, the setting is there for other machines. */
};

/* A setting that may name other machines, separated by "," or ";". */
struct named_machines {
    const char *key; /* NULL ends a table. */
    const char *value;
    enum machines_form form;
};

/* Fails if the server would serve only its own machine although a setting names another. Waits for
 * the resolver; a name that does not resolve proves nothing. */
bool access_check_reach(const struct access *access, const char *bind_name,
                        const struct named_machines *rows, struct error *err);
