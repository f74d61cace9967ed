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
    if (!syncs->overlaps || in_flight == SYNC_SLOTS)
        return SYNC_NEVER;
    /* The first sends of a burst would otherwise take every slot, and the rest wait as before. */
    return syncs->slots[(syncs->begun - 1) % SYNC_SLOTS].began_ns + syncs->lone_ns / SYNC_SLOTS;
}

int syncs_begin(struct syncs *syncs, uint64_t end, int64_t now_ns)
{
    INVARIANT(syncs->begun - syncs->counted < SYNC_SLOTS);
    int slot = (int)(syncs->begun++ % SYNC_SLOTS);
    syncs->slots[slot] = (struct sync_slot){syncs->begun_end, end, now_ns};
    syncs->begun_end = end;
    return slot;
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

void syncs_end(struct syncs *syncs, int slot, int64_t now_ns, uint64_t *synced)
{
    syncs->slots[slot].has_ended = true;
    note_time(syncs, now_ns - syncs->slots[slot].began_ns);
    while (syncs->counted < syncs->begun && syncs->slots[syncs->counted % SYNC_SLOTS].has_ended)
        *synced = syncs->slots[syncs->counted++ % SYNC_SLOTS].end;
}
