/* store/retention/trim.h: the state behind store/trim.h. Internal to store/. */
#pragma once

#include "store/internal.h"

#define TRIM_TOPIC "rmq_sys_gantry_trim"
#define TRIM_PART "trim"
#define FLOOR_BYTES 12

void trims_attach(struct store *store);
void trims_free(struct store *store);
