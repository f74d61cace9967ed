/* node/node.h: a master or slave of one replica group. */
#pragma once

#include <stddef.h>

#include "common/error.h"

/* Serves until SIGTERM or SIGINT. config_path may be NULL; each override is "key=value". */
bool node_run(const char *config_path, char *const *overrides, size_t override_count,
              struct error *err);
