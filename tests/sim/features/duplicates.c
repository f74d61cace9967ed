/* A send that is repeated is stored once, and every success names that one place. */
#include "tests/sim/features/model.h"

#define TOPIC "Deduplicated"

static struct {
    int successes;
    int64_t queue_offset;
} sends[STEPS];
static int count;

static void reset(void)
{
    memset(sends, 0, sizeof sends);
    count = 0;
}

static void sent(struct pair *pair, int number, const struct sim_answer *answer)
{
    if (!answer->ok)
        return;
    int64_t queue_offset = answer->queue_offset;
    EXPECT(pair, !sends[number].successes || sends[number].queue_offset == queue_offset,
           "a repeated send got another offset");
    sends[number].successes++;
    sends[number].queue_offset = queue_offset;
}

static void act(struct pair *pair)
{
    int recent = count - 1 - pair_draw(pair, 3);
    send_numbered(pair, TOPIC, recent >= 0 && pair_draw(pair, 3) ? recent : count++, "", sent);
}

static int finish(struct pair *pair)
{
    struct stored stored[STEPS];
    int repeats = 0;
    run_healthy(pair, 1);
    read_stored(pair, TOPIC, stored);
    for (int i = 0; i < count; i++) {
        EXPECT(pair, stored[i].copies <= 1, "a repeated send was stored twice");
        EXPECT(pair,
               !sends[i].successes ||
                   (stored[i].copies && stored[i].queue_offset == sends[i].queue_offset),
               "a send is not where its answer said");
        repeats += sends[i].successes > 1;
    }
    return repeats;
}

const struct model duplicate_model = {TOPIC, "+dedup.window.ms=600000", reset, act, finish};
