#include "node/broker/consume/conflicts.h"

#include "common/memory.h"
#include "node/broker/state/names.h"

struct agreement {
    struct bytes meaning; /* Of the first member that subscribes to the topic. */
    size_t members;       /* Those that say the same. */
};

static void tally(struct table *agreements, const struct group_member *member)
{
    TABLE_FOREACH (at, &member->subscribed) {
        const struct own_subscription *own = at.value;
        struct agreement *agreement = table_get(agreements, at.key);
        if (!agreement) {
            agreement = NEW(struct agreement);
            agreement->meaning = buffer_bytes(&own->shared->meaning);
            table_put(agreements, at.key, agreement);
        }
        agreement->members += bytes_equal(agreement->meaning, buffer_bytes(&own->shared->meaning));
    }
}

void conflicts_find(const struct clients *clients, struct bytes group, struct table *topics)
{
    const struct subscriptions *all = clients_subscriptions(clients, group);
    if (!all || !all->differed_ms || all->style.broadcast)
        return;
    struct table agreements = {0};
    size_t heard = 0; /* A member may not have named its subscriptions yet. */
    TABLE_FOREACH (at, client_registry_members(clients_consumers(clients), group)) {
        const struct group_member *member = at.value;
        heard += member->subscribed.count > 0;
        tally(&agreements, member);
    }
    TABLE_FOREACH (at, &agreements)
        if (((const struct agreement *)at.value)->members < heard &&
            !bytes_start_with(at.key, BYTES(RETRY_PREFIX)))
            table_put(topics, at.key, topics);
    table_clear(&agreements, free);
}

void conflicts_put_json(const struct table *topics, struct buffer *out)
{
    json_open_array(out);
    TABLE_FOREACH (at, topics)
        json_put_text(out, at.key);
    json_close_array(out);
}
