/* store/repair/scrub.h: finds damage before a reader does. It reads the log at a set rate, newest
 * segment first, and looks once a second for segment files that were shortened or deleted. */
#pragma once

#include "store/internal.h"

void scrub_start(struct store *store);
/* After the store's worker has finished. Does nothing where it never started. */
void scrub_free(struct store *store);
