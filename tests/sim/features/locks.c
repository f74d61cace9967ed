/* Consumers contend for one queue. No two of them may believe at once that they hold it. */
#include "tests/sim/features/model.h"

#define TOPIC "Locked"
#define CONSUMERS 3

static struct attempt {
    int consumer;
    int64_t asked_ms;
    bool given_up; /* Its consumer has unlocked since. */
} attempts[STEPS];
static int count, last_holder, changes;
static int64_t held_until_ms[CONSUMERS];

static void reset(void)
{
    memset(held_until_ms, 0, sizeof held_until_ms);
    count = last_holder = changes = 0;
}

static void answered(struct pair *pair, int number, const struct sim_answer *answer)
{
    const struct attempt *attempt = &attempts[number];
    int64_t until_ms = attempt->asked_ms + pair->master->config.node.lock_lease_ms;
    if (!answer->granted || attempt->given_up || until_ms <= steady_ms())
        return;
    for (int other = 0; other < CONSUMERS; other++)
        EXPECT(pair, other == attempt->consumer || held_until_ms[other] <= steady_ms(),
               "two consumers hold one queue");
    held_until_ms[attempt->consumer] = until_ms;
    changes += last_holder != attempt->consumer;
    last_holder = attempt->consumer;
}

static void act(struct pair *pair)
{
    int consumer = pair_draw(pair, CONSUMERS);
    static const char *const names[CONSUMERS] = {"0", "1", "2"};
    struct position queue = {BYTES(TOPIC), BYTES(GROUP)};
    if (pair_draw(pair, 3)) {
        attempts[count] = (struct attempt){consumer, steady_ms()};
        ask_lock((struct sim_call){pair, count++, answered}, queue, names[consumer]);
        return;
    }
    held_until_ms[consumer] = 0;
    for (int i = 0; i < count; i++)
        attempts[i].given_up |= attempts[i].consumer == consumer;
    ask_unlock((struct sim_call){pair}, queue, names[consumer]);
}

static int finish(struct pair *pair)
{
    run_healthy(pair, 1);
    return changes;
}

const struct model lock_model = {TOPIC, "", reset, act, finish};
