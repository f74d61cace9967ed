/* nameserver/nameserver.h: the nameserver as a program. */
#pragma once

#include <stddef.h>

#include "ha/nameserver_view.h"

/* Printed before the console's address. */
#define CONSOLE_WORDS "console at "
/* And before the address for gRPC clients. */
#define GRPC_WORDS "gRPC at "

/* Serves until SIGTERM or SIGINT. config_path may be NULL; each override is "key=value". */
bool nameserver_run(const char *config_path, char *const *overrides, size_t override_count,
                    const struct nameserver_site *console, struct error *err);
