/* store/log/syncs.h: when the next sync of the log starts, and how far those that ended reach. It
 * does no I/O, and a zeroed one is ready but for its end.
 *
 * On a slow disk a send would wait for the sync before its own, so syncs overlap there, spread
 * evenly in time. They do so only while that is measured to leave each about as quick as a lone
 * one: on a quick disk more syncs only cost CPU, and a disk that takes them in turn gains nothing.
 *
 * Crash: Linux reports a failed write-back once to each open file description. So each sync in
 *        flight has a slot, with descriptors that no other uses. A sync also counts only after all
 *        that began before it, as one of those may yet report a failure that only it has seen. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SYNC_SLOTS 4
#define SYNCS_A_ROUND 16
#define SYNC_NEVER INT64_MAX

struct sync_slot {
    uint64_t from;
    uint64_t end;
    int64_t began_ns;
    bool has_ended;
};

struct syncs {
    uint64_t begun_end; /* Some sync covers the log up to here. */
    uint64_t begun;     /* The slots are a ring, and these count along it. */
    uint64_t counted;
    struct sync_slot slots[SYNC_SLOTS];

    bool may_overlap;
    bool overlaps;
    int64_t took_ns[SYNCS_A_ROUND]; /* Of this round, sorted. */
    int took_count;
    int64_t lone_ns; /* The median of the last round without overlap. */
    int rounds_left; /* Until overlap is tried again, or pauses to measure lone syncs. */
    int rest_rounds;
};

/* The earliest time for the next one. SYNC_NEVER until another has ended. */
int64_t syncs_next_ns(const struct syncs *syncs);
/* Returns the slot of a sync of the log up to end. */
int syncs_begin(struct syncs *syncs, uint64_t end, int64_t now_ns);
/* For one that has succeeded. Raises *synced as far as all earlier ones have too. */
void syncs_end(struct syncs *syncs, int slot, int64_t now_ns, uint64_t *synced);
