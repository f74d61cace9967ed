/* common/settings/environment.h: the variables that hold settings, such as GANTRY_LISTEN_PORT. */
#pragma once

#include "common/bytes.h"

/* Start with *position 0. Skips empty variables, which is what templates make of unset ones. */
bool variable_next(size_t *position, struct bytes *name, struct bytes *value);
/* Only letters and digits count, in either case. */
bool variable_names(struct bytes name, struct bytes key);
/* The likely key of a variable that names no known one. The caller frees it. */
char *variable_in_camel_case(struct bytes name);
