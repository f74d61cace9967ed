/* A delayed message arrives once and never early, unless it was recalled. */
#include "tests/sim/features/delays.h"

#include <stdio.h>

#include "tests/sim/features/model.h"

#define TOPIC "Delayed"
#define LONGEST_MS 3000

static struct delayed {
    int64_t not_before_ms;
    bool acknowledged;
    bool recall_asked;
    bool recalled;
    char handle[256];
} messages[STEPS];
static int count;

static void reset(void)
{
    memset(messages, 0, sizeof messages);
    count = 0;
}

static void sent(struct pair *pair, int number, const struct sim_answer *answer)
{
    (void)pair;
    struct delayed *message = &messages[number];
    message->acknowledged = answer->ok;
    struct bytes handle = message->acknowledged ? answer->token : NO_BYTES;
    if (handle.size)
        (void)snprintf(message->handle, sizeof message->handle, "%.*s", BYTES_ARG(handle));
}

static void recalled(struct pair *pair, int number, const struct sim_answer *answer)
{
    (void)pair;
    messages[number].recalled |= answer->ok;
}

static void recall(struct pair *pair, int number)
{
    messages[number].recall_asked = true;
    ask_recall((struct sim_call){pair, number, recalled}, TOPIC, messages[number].handle);
}

static void act(struct pair *pair)
{
    int recent = count - 1 - pair_draw(pair, 6);
    if (recent >= 0 && messages[recent].handle[0] && pair_draw(pair, 2)) {
        recall(pair, recent);
        return;
    }
    int level = pair_draw(pair, 5) - 2;
    int delay_ms = level > 0 ? 1000 * level : 1 + pair_draw(pair, LONGEST_MS);
    char properties[64];
    (void)snprintf(properties, sizeof properties, "%s\001%d\002",
                   level > 0 ? "DELAY" : "TIMER_DELAY_MS", level > 0 ? level : delay_ms);
    messages[count].not_before_ms = wall_ms() + delay_ms;
    send_numbered(pair, TOPIC, count++, properties, sent);
}

static int finish(struct pair *pair)
{
    struct stored stored[STEPS];
    int acknowledged = 0;
    run_healthy(pair, LONGEST_MS + 1000);
    read_stored(pair, TOPIC, stored);
    for (int i = 0; i < count; i++) {
        const struct delayed *message = &messages[i];
        int copies = stored[i].copies;
        EXPECT(pair, copies <= 1, "a delayed message arrived twice");
        EXPECT(pair, !copies || stored[i].store_ms >= message->not_before_ms, "one came early");
        EXPECT(pair, !copies || !message->recalled, "a recalled message arrived");
        EXPECT(pair, copies || !message->acknowledged || message->recall_asked,
               "a delayed message was lost");
        acknowledged += message->acknowledged;
    }
    return acknowledged;
}

const struct model delay_model = {TOPIC, "", reset, act, finish};

static enum reason last_reason;

static void refused(struct pair *pair, int number, const struct sim_answer *answer)
{
    (void)number;
    EXPECT(pair, answer->refusal, "a timer was acknowledged that its recall cancels");
    last_reason = answer->refusal->reason;
}

static void expect_refusal(struct pair *pair, const char *properties, enum reason reason)
{
    send_numbered(pair, TOPIC, 0, properties, refused);
    pair_replicate(pair, true);
    assert_int_equal(last_reason, reason);
}

/* No pass of the loop lies between the new term and the send. */
void a_recalled_timer_is_not_taken_while_the_timers_load(void **state)
{
    (void)state;
    static struct pair pair;
    char properties[64];
    pair_create(&pair, 1);
    reset();
    (void)snprintf(properties, sizeof properties, "TIMER_DELIVER_MS\001%lld\002",
                   (long long)wall_ms() + 600000);
    send_numbered(&pair, TOPIC, 0, properties, sent);
    pair_replicate(&pair, true);
    recall(&pair, 0);
    pair_replicate(&pair, true);
    assert_true(messages[0].recalled);

    sim_host_set_role(pair.master, false, pair.term);
    sim_host_set_role(pair.master, true, ++pair.term);
    expect_refusal(&pair, properties, REASON_OVERLOADED);
    expect_refusal(&pair, properties, REASON_BAD_DELAY);
    pair_destroy(&pair);
}
