/* store/retention/policy.h: what retention may delete. It does no I/O and reads no clock. */
#pragma once

#include "store/log/disk.h"
#include "store/settings.h"

/* The time by which data expires. A zeroed one is ready. */
struct expiry_clock {
    bool is_set;
    int64_t wall_minus_steady_ms;
    bool doubts_jump;
    int64_t jumped_at_ms; /* On the steady clock. */
};
/* Follows the wall clock, but believes a jump forward only after reserved_ms, by when all that was
 * stored before the jump has truly expired. */
int64_t expiry_clock_now(struct expiry_clock *clock, int64_t wall_now_ms, int64_t steady_now_ms,
                         int64_t reserved_ms);

bool may_delete_expired(const struct store_settings *settings, struct disk_space disk, int hour);
/* For the oldest segment, though it has not expired. */
bool must_delete_for_space(const struct store_settings *settings, struct disk_space disk,
                           uint64_t log_bytes);
/* Then space must come back at once, whatever that costs senders. */
bool deleting_falls_behind(const struct store_settings *settings, struct disk_space disk);
bool disk_is_full(const struct store_settings *settings, struct disk_space disk);
