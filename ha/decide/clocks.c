#include "ha/decide/clocks.h"

#include <stdlib.h>

/* A node with no replica believes a jump of its clock once it has lasted this long. */
#define JUMP_BELIEVED_MS 1000

static bool agree(int64_t one, int64_t other)
{
    return llabs(one - other) <= CLOCK_TOLERANCE_MS;
}

static size_t votes_for(const struct clock_readings *readings, int64_t clock)
{
    size_t votes = 0;
    for (size_t i = 0; i < readings->count; i++)
        votes += agree(readings->clocks[i], clock);
    return votes;
}

/* Between equals, the clock that has not jumped wins, and then this machine's. */
static int64_t most_voted(const struct clock_readings *readings, int64_t so_far)
{
    int64_t best = readings->clocks[0];
    size_t best_score = 0;
    for (size_t i = 0; i < readings->count; i++) {
        int64_t clock = readings->clocks[i];
        size_t score = 2 * votes_for(readings, clock) + agree(clock, so_far);
        if (score > best_score) {
            best = clock;
            best_score = score;
        }
    }
    return best;
}

/* Machines that have all just started have only the log to go by. Time that seems to have passed
 * since would fire timers, so the earliest clock that can be right is the safest. */
static int64_t earliest_possible(const struct clock_verdict *verdict,
                                 const struct clock_readings *readings)
{
    int64_t best = verdict->clock;
    for (size_t i = 0; i < readings->count; i++) {
        int64_t clock = readings->clocks[i];
        if (clock >= verdict->earliest && (clock < best || best < verdict->earliest))
            best = clock;
    }
    return best;
}

/* The clock that wins a tie. */
static int64_t favourite(const struct clock_verdict *verdict, const struct clock_readings *readings)
{
    if (verdict->was_agreed)
        return verdict->clock;
    /* A machine that has just started has no past to go by, and may have booted with any time. */
    if (readings->is_recalled)
        return readings->recalled;
    return verdict->was_trusted ? verdict->clock : earliest_possible(verdict, readings);
}

static int64_t choose(const struct clock_verdict *verdict, const struct clock_readings *readings)
{
    int64_t own = readings->clocks[0];
    if (readings->is_told)
        return agree(own, readings->told) ? own : readings->told;
    if (readings->count > 1)
        return most_voted(readings, favourite(verdict, readings));
    if (agree(own, verdict->clock))
        return own;
    bool has_lasted = verdict->differs_since_ms &&
                      readings->uptime_ms - verdict->differs_since_ms >= JUMP_BELIEVED_MS;
    return readings->silent == 0 && has_lasted ? own : verdict->clock;
}

void clocks_judge(struct clock_verdict *verdict, const struct clock_readings *readings)
{
    int64_t own = readings->clocks[0], now_ms = readings->uptime_ms;
    if (!verdict->is_known)
        *verdict = (struct clock_verdict){.is_known = true,
                                          .clock = own,
                                          .first_clock = own,
                                          .earliest = readings->log_clock - CLOCK_TOLERANCE_MS,
                                          .held_since_ms = now_ms};
    int64_t chosen = choose(verdict, readings);
    if (!agree(chosen, verdict->clock)) {
        verdict->has_jumped = true;
        verdict->was_agreed = false;
        verdict->held_since_ms = now_ms;
    }
    verdict->clock = chosen;

    bool is_own = agree(own, chosen);
    if (is_own)
        verdict->differs_since_ms = 0;
    else if (!verdict->differs_since_ms)
        verdict->differs_since_ms = now_ms;

    size_t votes = votes_for(readings, chosen);
    bool is_alone = readings->count == 1 && readings->silent == 0;
    verdict->is_agreed = readings->is_told || votes > 1;
    verdict->was_agreed |=
        verdict->is_agreed || (readings->is_recalled && agree(chosen, readings->recalled));
    verdict->is_trusted =
        is_own && (is_alone || (verdict->is_agreed && 2 * votes > readings->count));
    verdict->was_trusted |= verdict->is_trusted;
    verdict->has_compared |= readings->count > 1;

    bool is_back = verdict->has_jumped && agree(chosen, verdict->first_clock);
    verdict->is_certain =
        verdict->was_agreed || is_back || now_ms - verdict->held_since_ms >= CLOCK_PROVEN_MS;
}
