/* store/commit/reserve.h: the end of the allocated log, which sends may not use. Its blocks are the
 * node's already, so no other program can take them. It does no I/O. */
#pragma once

#include <stdint.h>

/* Each may use more of the reserve than the one before it, so none can starve a later one. */
enum append_rank {
    RANK_SEND,
    RANK_RETRY,    /* A consumer's failure, of which there can be any number. */
    RANK_DELIVERY, /* What frees old log for deletion: a due delay, a moved timer, a decision. */
    RANK_STATE,    /* Offsets, locks, acknowledgements, topics. */
    RANK_COPY,     /* A master's bytes. */
    RANK_RESCUE,   /* What leading and deleting need. */
};

/* How much must stay allocated past such an append, while no more can be allocated. */
uint64_t reserve_kept_from(enum append_rank rank, uint64_t log_bytes, uint64_t segment_bytes);
