/* A master moves its group to the newest record format once every other node has said that it
 * reads it. Until then any node can go back to the release before. */
#include <stdio.h>

#include "common/log.h"
#include "ha/driver.h"

/* A node leaves the in-sync set while it is restarted, and may come back with the old release. */
#define ABSENCE_MS (10 * 60 * 1000)

static void await(struct upgrade *upgrade, const char *address, int64_t now_ms)
{
    size_t place = 0;
    while (place < upgrade->count && strcmp(upgrade->awaited[place].address, address) != 0)
        place++;
    if (place == REPLICA_LIST_MAX)
        return;
    upgrade->count = MAX_OF(upgrade->count, place + 1);
    snprintf(upgrade->awaited[place].address, HA_ADDRESS_BYTES, "%s", address);
    upgrade->awaited[place].known_ms = now_ms;
}

static void note_known_nodes(struct replica *replica, int64_t now_ms)
{
    const char *listed[REPLICA_LIST_MAX];
    for (size_t i = 0, count = peers_listed(replica, listed); i < count; i++)
        await(&replica->upgrade, listed[i], now_ms);
    const struct link *link;
    TAILQ_FOREACH (link, &replica->links, entry)
        if (link->peer.replicates)
            await(&replica->upgrade, link->peer.address, now_ms);
}

static bool all_read_newest(const struct replica *replica, int64_t now_ms)
{
    const struct upgrade *upgrade = &replica->upgrade;
    for (size_t i = 0; i < upgrade->count; i++) {
        const struct link *link = peers_link_to(replica, upgrade->awaited[i].address);
        if (link ? link->peer.newest_format < STORE_NEWEST_FORMAT
                 : now_ms - upgrade->awaited[i].known_ms < ABSENCE_MS)
            return false;
    }
    return true;
}

void upgrade_consider(struct replica *replica, int64_t now_ms)
{
    struct error tried_again_later;
    if (store_format(replica->store) == STORE_NEWEST_FORMAT)
        return;
    note_known_nodes(replica, now_ms);
    if (replica->status->may_append && all_read_newest(replica, now_ms) &&
        store_raise_format(replica->store, &tried_again_later) == APPEND_OK)
        log_info("the group now writes record format %d", STORE_NEWEST_FORMAT);
}
