#include "store/commit/reserve.h"

#include "common/bytes.h"

/* A segment, but less for a short log, so that a disk of one or two segments is still of use. */
static uint64_t whole_reserve(uint64_t log_bytes, uint64_t segment_bytes)
{
    return MIN_OF(MAX_OF(log_bytes / 3, segment_bytes / 16), segment_bytes);
}

uint64_t reserve_kept_from(enum append_rank rank, uint64_t log_bytes, uint64_t segment_bytes)
{
    static const uint64_t sixty_fourths[] = {[RANK_SEND] = 64,
                                             [RANK_RETRY] = 40,
                                             [RANK_DELIVERY] = 16,
                                             [RANK_STATE] = 4,
                                             [RANK_COPY] = 1};
    return rank == RANK_RESCUE ? 0
                               : whole_reserve(log_bytes, segment_bytes) * sixty_fourths[rank] / 64;
}
