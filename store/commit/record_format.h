/* store/commit/record_format.h: which format of our own records the log may hold. A record raises
 * it, so that every replica changes at the same offset. Internal to store/. */
#pragma once

#include "store/internal.h"

void record_format_attach(struct store *store);
