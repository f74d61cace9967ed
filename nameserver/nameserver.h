/* nameserver/nameserver.h: the nameserver as a program. */
#pragma once

#include <stddef.h>

#include "common/error.h"

/* Serves until SIGTERM or SIGINT. config_path may be NULL; each override is "key=value". */
bool nameserver_run(const char *config_path, char *const *overrides, size_t override_count,
                    struct error *err);
