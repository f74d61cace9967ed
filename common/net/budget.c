#include "common/net/budget.h"

#include <pthread.h>
#include <stdatomic.h>

#include "common/bytes.h"
#include "common/clock.h"
#include "common/memory.h"

/* A claim gives way to smaller ones for a while, so large frames delay small ones little. */
#define BYTES_PER_MS_OF_GIVING_WAY (4u << 10)
/* A sender that stalls holds a claim for seconds, so those who have finished a frame go first. */
#define UNPROVEN_GIVING_WAY_MS 60000
/* Frames up to this size have a pool of their own, which no large frame can hold up. */
#define SMALL_CLAIM_BYTES (128u << 10)

struct claim {
    struct budget *budget;
    struct pool *pool;
    size_t size;
    int64_t turn_ms;
    atomic_bool granted;
    struct wakeup *wakeup;
    TAILQ_ENTRY(claim) link;
};
TAILQ_HEAD(claim_list, claim);

struct pool {
    size_t share;
    size_t claimed;
    struct claim_list waiting; /* By turn. */
};

struct budget {
    size_t input_share;
    size_t output_share;
    atomic_bool input_is_tight;
    atomic_bool has_waiting_claims;

    /* On a cache line of their own: every read looks at the flags, which seldom change. */
    char gap[64];
    atomic_size_t input;
    atomic_size_t output;
    atomic_size_t output_holders;
    atomic_size_t mailed_output;

    pthread_mutex_t lock;
    struct pool small;
    struct pool large;
};

struct budget *budget_new(size_t limit_bytes)
{
    struct budget *budget = NEW(struct budget);
    budget->input_share = limit_bytes / 4;
    budget->small.share = limit_bytes / 8;
    budget->large.share = limit_bytes / 4;
    budget->output_share = limit_bytes / 8 * 3;
    pthread_mutex_init(&budget->lock, NULL);
    TAILQ_INIT(&budget->small.waiting);
    TAILQ_INIT(&budget->large.waiting);
    return budget;
}

void budget_free(struct budget *budget)
{
    pthread_mutex_destroy(&budget->lock);
    free(budget);
}

void budget_count_input(struct budget *budget, size_t before, size_t after)
{
    atomic_fetch_add(&budget->input, after - before);
    /* Again after a change, or a slower thread could leave a stale answer standing. */
    for (bool tight; (tight = budget->input > budget->input_share) != budget->input_is_tight;)
        budget->input_is_tight = tight;
}

void budget_count_output(struct budget *budget, size_t before, size_t after)
{
    atomic_fetch_add(&budget->output, after - before);
    atomic_fetch_add(&budget->output_holders, (size_t)(after > 0) - (size_t)(before > 0));
}

void budget_count_mailed_output(struct budget *budget, size_t before, size_t after)
{
    atomic_fetch_add(&budget->mailed_output, after - before);
}

bool budget_input_is_tight(const struct budget *budget)
{
    return budget->input_is_tight;
}

bool budget_has_waiting_claims(const struct budget *budget)
{
    return budget->has_waiting_claims;
}

bool budget_output_is_tight(const struct budget *budget)
{
    return budget->output + budget->mailed_output > budget->output_share / 3;
}

bool budget_evicts_output(const struct budget *budget, size_t held_bytes, bool growing)
{
    /* The others' bytes, so that one answer of any size can always be sent. */
    size_t others = budget->output - held_bytes;
    size_t holders = budget->output_holders;
    size_t crowded = budget->output_share / 3 * 2;
    return (others > crowded && held_bytes > crowded / MAX_OF(holders, 1)) ||
           (growing && others > budget->output_share && held_bytes > BUDGET_FREE_BYTES);
}

/* With the lock held. The caller sees for itself what became of `asking`. */
static void grant_in_turn(struct budget *budget, struct pool *pool, const struct claim *asking)
{
    for (struct claim *claim; (claim = TAILQ_FIRST(&pool->waiting));) {
        if (pool->claimed > 0 && pool->claimed + claim->size > pool->share)
            break;
        TAILQ_REMOVE(&pool->waiting, claim, link);
        pool->claimed += claim->size;
        claim->granted = true;
        if (claim != asking)
            wakeup_signal(claim->wakeup);
    }
    budget->has_waiting_claims =
        !TAILQ_EMPTY(&budget->small.waiting) || !TAILQ_EMPTY(&budget->large.waiting);
}

struct claim *claim_new(struct budget *budget, size_t size, bool proven, struct loop *loop,
                        callback granted, void *arg)
{
    struct claim *claim = NEW(struct claim);
    struct pool *pool = size <= SMALL_CLAIM_BYTES ? &budget->small : &budget->large;
    claim->budget = budget;
    claim->pool = pool;
    claim->size = size;
    claim->turn_ms = steady_ms() + (int64_t)(size / BYTES_PER_MS_OF_GIVING_WAY) +
                     (proven ? 0 : UNPROVEN_GIVING_WAY_MS);
    claim->wakeup = wakeup_new(loop, granted, arg);

    pthread_mutex_lock(&budget->lock);
    struct claim *before = TAILQ_LAST(&pool->waiting, claim_list);
    while (before && before->turn_ms > claim->turn_ms)
        before = TAILQ_PREV(before, claim_list, link);
    if (before)
        TAILQ_INSERT_AFTER(&pool->waiting, before, claim, link);
    else
        TAILQ_INSERT_HEAD(&pool->waiting, claim, link);
    grant_in_turn(budget, pool, claim);
    pthread_mutex_unlock(&budget->lock);
    return claim;
}

size_t claim_granted_bytes(const struct claim *claim)
{
    return claim->granted ? claim->size : 0;
}

void claim_free(struct claim *claim)
{
    if (!claim)
        return;
    struct budget *budget = claim->budget;
    struct pool *pool = claim->pool;
    pthread_mutex_lock(&budget->lock);
    if (claim->granted)
        pool->claimed -= claim->size;
    else
        TAILQ_REMOVE(&pool->waiting, claim, link);
    grant_in_turn(budget, pool, NULL);
    pthread_mutex_unlock(&budget->lock);
    wakeup_free(claim->wakeup);
    free(claim);
}
