/* Consumers contend for one queue. No two of them may believe at once that they hold it. */
#include <stdio.h>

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

static void answered(struct pair *pair, int number, int code, const struct frame *response)
{
    const struct attempt *attempt = &attempts[number];
    int64_t until_ms = attempt->asked_ms + pair->master->config.node.lock_lease_ms;
    if (code != RES_SUCCESS || attempt->given_up || until_ms <= steady_ms() ||
        !memmem(response->body.data, response->body.size, TOPIC, strlen(TOPIC)))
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
    char body[256];
    (void)snprintf(body, sizeof body,
                   "{\"consumerGroup\":\"" GROUP "\",\"clientId\":\"%d\","
                   "\"mqSet\":[{\"topic\":\"" TOPIC "\",\"queueId\":0}]}",
                   consumer);
    if (pair_draw(pair, 3)) {
        attempts[count] = (struct attempt){consumer, steady_ms()};
        ask(pair, REQ_LOCK_BATCH_MQ, NULL, body, count++, answered);
        return;
    }
    held_until_ms[consumer] = 0;
    for (int i = 0; i < count; i++)
        attempts[i].given_up |= attempts[i].consumer == consumer;
    ask(pair, REQ_UNLOCK_BATCH_MQ, NULL, body, 0, NULL);
}

static int finish(struct pair *pair)
{
    run_healthy(pair, 1);
    return changes;
}

const struct model lock_model = {TOPIC, "", reset, act, finish};
