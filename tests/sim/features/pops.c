/* A popped message stays invisible for its time, and comes back unless it was acknowledged. */
#include "tests/sim/features/model.h"

#define TOPIC "Popped"
#define PLACE ((struct position){BYTES(TOPIC), BYTES(GROUP)})
#define LONGEST_MS 3000

static struct job {
    bool stored;
    int64_t queue_offset;
    int64_t pop_ms;
    int64_t visible_ms;
    bool ack_asked;
    bool done;
} jobs[STEPS];
static int count, deliveries, redeliveries;

static void reset(void)
{
    memset(jobs, 0, sizeof jobs);
    count = deliveries = redeliveries = 0;
}

static void sent(struct pair *pair, int number, const struct sim_answer *answer)
{
    (void)pair;
    jobs[number].stored |= answer->ok;
}

static void popped(struct pair *pair, int number, const struct sim_answer *answer)
{
    (void)number;
    struct record record;
    struct error err;
    for (struct bytes rest = answer->ok ? answer->popped->records : NO_BYTES; rest.size;
         rest = bytes_after(rest, record.size)) {
        assert_true(record_decode(rest, &record, &err));
        struct job *job = &jobs[number_of(&record)];
        int64_t pop_ms = answer->popped->pop_ms;
        EXPECT(pair, !job->done, "an acknowledged message came back");
        EXPECT(pair, pop_ms >= job->visible_ms, "an invisible message was popped");
        EXPECT(pair, pop_ms > job->pop_ms, "a receipt handle was given out twice");
        deliveries++;
        redeliveries += job->pop_ms != 0;
        *job = (struct job){true, (int64_t)record.queue_offset, pop_ms, answer->popped->visible_ms};
    }
}

static void pop(struct pair *pair, int most, int64_t invisible_ms)
{
    ask_pop((struct sim_call){pair, 0, popped}, PLACE, most, invisible_ms);
}

static void acknowledged(struct pair *pair, int number, const struct sim_answer *answer)
{
    (void)pair;
    jobs[number].done |= answer->ok;
}

static void acknowledge(struct pair *pair, int number)
{
    struct job *job = &jobs[number];
    job->ack_asked = true;
    /* Once the message is visible, another pop may have replaced the handle. */
    ask_ack((struct sim_call){pair, number, wall_ms() < job->visible_ms ? acknowledged : NULL},
            (struct receipt_handle){PLACE, (uint64_t)job->queue_offset, job->pop_ms});
}

static void act(struct pair *pair)
{
    int some = pair_draw(pair, count + 1);
    if (some < count && jobs[some].pop_ms && !jobs[some].done && pair_draw(pair, 3))
        acknowledge(pair, some);
    else if (pair_draw(pair, 2))
        pop(pair, 1 + pair_draw(pair, 3), pair_draw(pair, 8) ? pair_draw(pair, LONGEST_MS) : 0);
    else
        send_numbered(pair, TOPIC, count++, "", sent);
}

static int finish(struct pair *pair)
{
    run_healthy(pair, LONGEST_MS + 250);
    int64_t drained_ms = wall_ms();
    /* A pop that may not wait comes back empty if it only clears what a failover cut in two. */
    for (int empty_in_a_row = 0; empty_in_a_row < 2;) {
        int before = deliveries;
        pop(pair, 32, 600000);
        run_healthy(pair, 1);
        empty_in_a_row = before == deliveries ? empty_in_a_row + 1 : 0;
    }
    for (int i = 0; i < count; i++)
        EXPECT(pair, !jobs[i].stored || jobs[i].ack_asked || jobs[i].pop_ms >= drained_ms,
               "an unacknowledged message never came back");
    return redeliveries;
}

const struct model pop_model = {TOPIC, "", reset, act, finish};
