/* node/broker/consume/lock_index.h: each group's locks in the order in which they were last
 * granted, so that the newest tells whether the group holds any. A zeroed index is empty and ready.
 */
#pragma once

#include "common/table.h"

struct lock_index {
    struct table groups;
};

/* key is the lock's position_key. Times must not fall from call to call. */
void lock_index_put(struct lock_index *index, struct bytes key, int64_t seen_ms);
void lock_index_remove(struct lock_index *index, struct bytes key);
/* False if the group has no lock. */
bool lock_index_newest(const struct lock_index *index, struct bytes group, int64_t *seen_ms);
void lock_index_clear(struct lock_index *index);
