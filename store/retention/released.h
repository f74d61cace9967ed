/* store/retention/released.h: how much of its log the group has given up. The master says so in a
 * record, and no replica deletes more. Internal to store/. */
#pragma once

#include "store/internal.h"

void released_attach(struct store *store);
/* For a master, from format 2 on. It takes effect when it is applied. */
bool released_append(struct store *store, uint64_t end, bool is_early, struct error *err);
