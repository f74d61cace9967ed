#include "node/broker/consume/lock_index.h"

#include <sys/queue.h>

#include "common/memory.h"
#include "node/broker/state/position.h"

struct lease {
    int64_t seen_ms;
    LIST_ENTRY(lease) link;
};

struct group_leases {
    struct table by_key;
    LIST_HEAD(, lease) newest_first;
};

static void free_group(void *leases)
{
    table_clear(&((struct group_leases *)leases)->by_key, free);
    free(leases);
}

void lock_index_put(struct lock_index *index, struct bytes key, int64_t seen_ms)
{
    struct bytes group = position_of_key(key).group;
    struct group_leases *leases = table_get(&index->groups, group);
    if (!leases)
        table_put(&index->groups, group, leases = NEW(struct group_leases));
    struct lease *lease = table_get(&leases->by_key, key);
    if (lease)
        LIST_REMOVE(lease, link);
    else
        table_put(&leases->by_key, key, lease = NEW(struct lease));
    lease->seen_ms = seen_ms;
    LIST_INSERT_HEAD(&leases->newest_first, lease, link);
}

void lock_index_remove(struct lock_index *index, struct bytes key)
{
    struct bytes group = position_of_key(key).group;
    struct group_leases *leases = table_get(&index->groups, group);
    struct lease *lease = leases ? table_remove(&leases->by_key, key) : NULL;
    if (!lease)
        return;
    LIST_REMOVE(lease, link);
    free(lease);
    if (leases->by_key.count == 0)
        free_group(table_remove(&index->groups, group));
}

bool lock_index_newest(const struct lock_index *index, struct bytes group, int64_t *seen_ms)
{
    const struct group_leases *leases = table_get(&index->groups, group);
    if (leases)
        *seen_ms = LIST_FIRST(&leases->newest_first)->seen_ms;
    return leases != NULL;
}

void lock_index_clear(struct lock_index *index)
{
    table_clear(&index->groups, free_group);
}
