/* ha/stream/compare.h: how far two logs hold the same bytes where no epoch vouches for them, as
 * in stores that Apache RocketMQ wrote. The loop's thread only. */
#pragma once

#include "ha/stream/link.h"
#include "store/store.h"

struct log_comparison;

/* same_end is the end of the last whole record up to which the logs are equal. */
typedef void (*compare_done)(void *arg, uint64_t same_end, const struct error *err);

/* A record starts at first. done runs once, never from inside this call, and may free the
 * comparison. Free it before the link closes. */
struct log_comparison *comparison_start(struct loop *loop, struct store *store, struct link *link,
                                        uint64_t first, uint64_t end, compare_done done, void *arg);
void comparison_take_digest(struct log_comparison *comparison, const struct wire_header *answer);
void comparison_free(struct log_comparison *comparison);
