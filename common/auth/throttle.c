#include "common/auth/throttle.h"

#include "common/memory.h"

#define REGAIN_ALL_MS ((int64_t)THROTTLE_BURST * THROTTLE_REGAIN_MS)

struct throttle_key {
    uint64_t account;
    uint8_t network[8];
};

static struct bytes key_bytes(const struct throttle_key *key)
{
    return (struct bytes){(const uint8_t *)key, sizeof *key};
}

static const int64_t *find(const struct throttle *throttle, const struct throttle_key *key)
{
    const int64_t *regained_ms = table_get(&throttle->recent, key_bytes(key));
    return regained_ms ? regained_ms : table_get(&throttle->older, key_bytes(key));
}

static struct throttle_key key_of(const struct throttle *throttle, struct attempt attempt)
{
    struct throttle_key key = {attempt.account};
    memcpy(key.network, attempt.from->ip, attempt.from->ipv6 ? 8 : 4);
    if (throttle->recent.count >= THROTTLE_MAX_ENTRIES && !find(throttle, &key))
        memset(key.network, 0xff, sizeof key.network);
    return key;
}

/* An entry that no failure has touched for a whole turn has regained all its tries. */
static void forget_old_entries(struct throttle *throttle, int64_t now_ms)
{
    if (now_ms - throttle->turned_ms < REGAIN_ALL_MS)
        return;
    table_clear(&throttle->older, free);
    throttle->older = throttle->recent;
    throttle->recent = (struct table){0};
    throttle->turned_ms = now_ms;
}

static int64_t owed_ms(const struct throttle *throttle, const struct throttle_key *key,
                       int64_t now_ms)
{
    const int64_t *regained_ms = find(throttle, key);
    return regained_ms ? MAX_OF(*regained_ms - now_ms, 0) : 0;
}

int throttle_tries_left(struct throttle *throttle, struct attempt attempt)
{
    forget_old_entries(throttle, attempt.now_ms);
    struct throttle_key key = key_of(throttle, attempt);
    return (int)((REGAIN_ALL_MS - owed_ms(throttle, &key, attempt.now_ms)) / THROTTLE_REGAIN_MS);
}

void throttle_count_failure(struct throttle *throttle, struct attempt attempt)
{
    struct throttle_key key = key_of(throttle, attempt);
    int64_t *regained_ms = NEW(int64_t);
    *regained_ms = attempt.now_ms + owed_ms(throttle, &key, attempt.now_ms) + THROTTLE_REGAIN_MS;
    free(table_put(&throttle->recent, key_bytes(&key), regained_ms));
}

void throttle_free(struct throttle *throttle)
{
    table_clear(&throttle->recent, free);
    table_clear(&throttle->older, free);
}
