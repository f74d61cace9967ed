#include "store/log/syncs.h"

#include "common/bytes.h"
#include "common/error.h"

/* A disk whose quickest sync takes less is busy rather than slow, and more syncs add to that. */
#define SLOW_SYNC_NS 1000000
#define OVERLAP_ROUNDS 128
#define REST_MIN_ROUNDS 2
#define REST_MAX_ROUNDS 256

int64_t syncs_next_ns(const struct syncs *syncs)
{
    uint64_t in_flight = syncs->begun - syncs->counted;
    if (in_flight == 0)
        return 0;
    if (!syncs->overlaps || in_flight == SYNC_LANES)
        return SYNC_NEVER;
    /* The first sends of a burst would otherwise take every lane, and the rest wait as before. */
    return syncs->lanes[(syncs->begun - 1) % SYNC_LANES].began_ns + syncs->lone_ns / SYNC_LANES;
}

int syncs_begin(struct syncs *syncs, uint64_t end, int64_t now_ns)
{
    INVARIANT(syncs->begun - syncs->counted < SYNC_LANES);
    int lane = (int)(syncs->begun++ % SYNC_LANES);
    syncs->lanes[lane] = (struct sync_lane){syncs->begun_end, end, now_ns};
    syncs->begun_end = end;
    return lane;
}

/* Without overlap a send waits for one and a half syncs on average, and with it for one and an
 * eighth. So overlap pays until it makes a sync a third slower. */
static void end_round(struct syncs *syncs)
{
    int64_t median_ns = syncs->took_ns[SYNCS_A_ROUND / 2];
    bool is_slow = syncs->took_ns[0] >= SLOW_SYNC_NS;
    if (!syncs->overlaps) {
        syncs->lone_ns = median_ns;
        syncs->rounds_left -= syncs->rounds_left > 0;
        syncs->overlaps = syncs->may_overlap && syncs->rounds_left == 0 && is_slow;
        if (syncs->overlaps)
            syncs->rounds_left = OVERLAP_ROUNDS;
    } else if (!is_slow || median_ns > syncs->lone_ns + syncs->lone_ns / 3) {
        syncs->overlaps = false;
        syncs->rest_rounds =
            MIN_OF(MAX_OF(2 * syncs->rest_rounds, REST_MIN_ROUNDS), REST_MAX_ROUNDS);
        syncs->rounds_left = syncs->rest_rounds;
    } else if (--syncs->rounds_left == 0 || median_ns < syncs->lone_ns / 2) {
        syncs->overlaps = false;
        syncs->rounds_left = 0;
    } else {
        syncs->rest_rounds /= 2;
    }
}

static void note_time(struct syncs *syncs, int64_t took_ns)
{
    int at = syncs->took_count++;
    for (; at > 0 && syncs->took_ns[at - 1] > took_ns; at--)
        syncs->took_ns[at] = syncs->took_ns[at - 1];
    syncs->took_ns[at] = took_ns;
    if (syncs->took_count < SYNCS_A_ROUND)
        return;
    syncs->took_count = 0;
    end_round(syncs);
}

void syncs_end(struct syncs *syncs, int lane, int64_t now_ns, uint64_t *synced)
{
    syncs->lanes[lane].has_ended = true;
    note_time(syncs, now_ns - syncs->lanes[lane].began_ns);
    while (syncs->counted < syncs->begun && syncs->lanes[syncs->counted % SYNC_LANES].has_ended)
        *synced = syncs->lanes[syncs->counted++ % SYNC_LANES].end;
}
