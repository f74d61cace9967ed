/* A relay repeats each send until it has the answer, also to the next master. It is stored once. */
#include <stdio.h>

#include "common/memory.h"
#include "tests/sim/features/model.h"

#define TOPIC "Forwarded"
#define FAILING_GROUP "sim_failing"
#define RELAYS 2

enum kind {
    PLAIN,
    WITHOUT_KEY,
    BATCH_OF_TWO,
    AT_A_LEVEL,
    AT_A_TIME,
    HALF,
    SEND_BACK,
    KIND_COUNT
};

static const char *const kind_properties[KIND_COUNT] = {
    [AT_A_LEVEL] = "DELAY\0011\002",
    [AT_A_TIME] = "TIMER_DELAY_MS\001700\002",
    [HALF] = "TRAN_MSG\001true\002",
};

static struct forward {
    enum kind kind;
    int failed; /* Of a send-back: the number of its message. */
    bool is_sent_back;
    bool is_answered;
    bool has_place;
    int tries;
    int64_t queue_offset;
    int64_t log_offset;
} forwards[STEPS];
static int count;
static bool loses_answers;

static void reset(void)
{
    memset(forwards, 0, sizeof forwards);
    count = 0;
    loses_answers = true;
}

static void answered(struct pair *pair, int number, const struct sim_answer *answer)
{
    struct forward *forward = &forwards[number];
    if (!answer->ok)
        return;
    if (forward->kind != SEND_BACK) {
        int64_t log_offset = answer->log_offset;
        int64_t queue_offset = answer->queue_offset;
        EXPECT(pair,
               !forward->has_place ||
                   (forward->log_offset == log_offset && forward->queue_offset == queue_offset),
               "a forwarded send was stored twice, or its answers differ");
        forward->has_place = true;
        forward->log_offset = log_offset;
        forward->queue_offset = queue_offset;
    }
    /* The master may be lost between confirming a send and answering it. */
    forward->is_answered |= !loses_answers || pair_draw(pair, 3);
}

static int lowest_unanswered(int from, int step)
{
    while (from < count && forwards[from].is_answered)
        from += step;
    return from;
}

static void forward(struct pair *pair, int number)
{
    int relay = number % RELAYS;
    struct sim_call call = {
        pair,
        number,
        answered,
        {(uint64_t)relay + 1, (uint64_t)number, (uint64_t)lowest_unanswered(relay, RELAYS)}};
    enum kind kind = forwards[number].kind;
    forwards[number].tries++;
    if (kind == SEND_BACK) {
        ask_send_back(call, FAILING_GROUP, forwards[forwards[number].failed].log_offset, -1);
        return;
    }
    bool has_key = kind != WITHOUT_KEY && kind != BATCH_OF_TWO;
    char *properties = has_key ? text_format("UNIQ_KEY\001%032X\002%s", (unsigned)number,
                                             kind == PLAIN ? "" : kind_properties[kind])
                               : NULL;
    ask_send(call, TOPIC, properties, kind == BATCH_OF_TWO ? 2 : 1);
    free(properties);
}

static void act(struct pair *pair)
{
    int waiting = lowest_unanswered(pair_draw(pair, 2) ? 0 : MAX_OF(count - 3, 0), 1);
    if (waiting < count && pair_draw(pair, 2)) {
        forward(pair, waiting);
        return;
    }
    struct forward *next = &forwards[count];
    *next = (struct forward){(enum kind)pair_draw(pair, KIND_COUNT), pair_draw(pair, count + 1)};
    struct forward *failed = &forwards[next->failed];
    if (next->kind == SEND_BACK &&
        (failed->kind > WITHOUT_KEY || !failed->has_place || failed->is_sent_back))
        next->kind = PLAIN;
    failed->is_sent_back |= next->kind == SEND_BACK;
    forward(pair, count++);
}

static int finish(struct pair *pair)
{
    loses_answers = false;
    run_healthy(pair, 1);
    for (int i = 0; i < count; i++)
        if (!forwards[i].is_answered)
            forward(pair, i);
    run_healthy(pair, 1);
    for (int i = 0; i < count; i++)
        if (forwards[i].kind == HALF)
            ask_end_transaction((struct sim_call){pair}, forwards[i].queue_offset,
                                forwards[i].log_offset, true);
    run_healthy(pair, 1500);

    struct stored stored[STEPS];
    struct stored buried[STEPS];
    int repeats = 0;
    read_stored(pair, TOPIC, stored);
    read_stored(pair, "%DLQ%" FAILING_GROUP, buried);
    for (int i = 0; i < count; i++) {
        enum kind kind = forwards[i].kind;
        int copies = kind == BATCH_OF_TWO ? 2 : kind != SEND_BACK;
        EXPECT(pair, forwards[i].is_answered, "a forwarded send was refused");
        EXPECT(pair, stored[i].copies <= copies && buried[i].copies <= forwards[i].is_sent_back,
               "a forwarded send was stored twice");
        EXPECT(pair, stored[i].copies == copies && buried[i].copies == forwards[i].is_sent_back,
               "a forwarded send was lost");
        EXPECT(pair,
               kind > BATCH_OF_TWO ||
                   stored[i].queue_offset == forwards[i].queue_offset + copies - 1,
               "a forwarded send is not where its answer said");
        repeats += forwards[i].tries > 1;
    }
    return repeats;
}

const struct model forward_model = {TOPIC, "", reset, act, finish};
