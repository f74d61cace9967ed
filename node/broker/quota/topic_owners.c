/* A key is a topic, and its value the account. */
#include "node/broker/quota/topic_owners.h"

#include <inttypes.h>

#include "common/memory.h"
#include "node/broker/state/replicated_map.h"

#define SINCE_FORMAT 2

struct topic_owners {
    const struct journal *journal;
    struct quotas *quotas;
    struct replicated_map *map;
    struct table counted; /* From topics to the subjects in whose counts they are. */
};

static void parse(struct bytes key, struct bytes value, void *parsed)
{
    (void)key;
    *(struct bytes *)parsed = value;
}

static void uncount(void *value)
{
    struct quota_subject *account = value;
    if (account)
        account->topics--;
}

static void recount(void *module, struct bytes topic)
{
    struct topic_owners *owners = module;
    if (!topic.data) {
        table_clear(&owners->counted, uncount);
        return;
    }
    uncount(table_remove(&owners->counted, topic));
    const struct bytes *name = replicated_map_latest(owners->map, topic);
    struct quota_subject *account = name ? quotas_account(owners->quotas, *name) : NULL;
    if (account) {
        table_put(&owners->counted, topic, account);
        account->topics++;
    }
}

static const struct replicated_map_kind owners_kind = {
    .name = "topic_owners",
    .parsed_bytes = sizeof(struct bytes),
    .parse = parse,
    .latest_changed = recount,
};

bool topic_would_count(const struct topics *topics, struct bytes name)
{
    return !bytes_start_with(name, BYTES(RETRY_PREFIX)) && !topics_find(topics, name);
}

bool topic_owners_check_room(struct topic_owners *owners, struct bytes account, size_t count,
                             struct refusal *refusal)
{
    struct quota_subject *subject = quotas_account(owners->quotas, account);
    int64_t limit = subject ? subject->quota.limits[QUOTA_TOPICS] : 0;
    if (!limit || !count || subject->topics + count <= (size_t)limit)
        return true;
    subject->use.refused++;
    subject->times_exceeded++;
    return refuse(refusal, REASON_LIMIT_REACHED,
                  "over quota: account %s may create %" PRId64 " topics here, and has %zu",
                  subject->quota.name, limit, subject->topics);
}

void topic_owners_note(struct topic_owners *owners, struct bytes topic, struct bytes account)
{
    struct refusal refusal;
    if (store_format(owners->journal->store) < SINCE_FORMAT ||
        !journal_admits(owners->journal, &refusal) ||
        (!account.size && !replicated_map_latest(owners->map, topic)))
        return;
    if (account.size)
        replicated_map_put(owners->map, topic, account);
    else
        replicated_map_remove(owners->map, topic);
    (void)replicated_map_flush(owners->map, &refusal);
}

struct topic_owners *topic_owners_new(const struct journal *journal, struct quotas *quotas)
{
    struct topic_owners *owners = NEW(struct topic_owners);
    *owners = (struct topic_owners){journal, quotas};
    owners->map = replicated_map_new(journal, &owners_kind, owners);
    return owners;
}

void topic_owners_free(struct topic_owners *owners)
{
    replicated_map_free(owners->map);
    table_clear(&owners->counted, NULL);
    free(owners);
}
