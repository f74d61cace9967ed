/* store/retention/policy.h: what retention may delete. It does no I/O and reads no clock. */
#pragma once

#include "store/log/disk.h"
#include "store/settings.h"

#define GROUP_VIEW_MAX_SLAVES 32

enum retention_role {
    RETENTION_DECIDES,      /* The master, for all replicas. */
    RETENTION_OBEYS,        /* It deletes what a master has released, and nothing else. */
    RETENTION_EXPIRES_ONLY, /* Its master releases nothing: Apache's broker, or release 0.1. */
};

enum clock_trust {
    CLOCK_TRUSTED,
    CLOCK_ALONE,     /* It has no replica that could confirm its clock. */
    CLOCK_UNCHECKED, /* It has replicas, and none has answered. */
    CLOCK_DISPUTED,
};

struct group_view {
    enum retention_role role;
    enum clock_trust clock;
    int64_t clock_held_ms; /* Since the start, or the clock's last jump. */
    size_t copies;         /* That a send needs. */
    struct disk_space slave_disks[GROUP_VIEW_MAX_SLAVES];
    size_t slave_count;
};

/* Once a clock has run for keep_ms without a jump, all that another clock stamped has truly
 * expired, so it no longer matters whether this one is right. */
bool may_go_by_clock(const struct group_view *group, int64_t keep_ms);

struct retention_facts {
    struct group_view group;
    struct disk_space disk;
    uint64_t log_bytes;
    int hour;
    bool is_asked;    /* An operator wants what has expired to go now. */
    bool has_expired; /* The oldest segment, by this node's clock. */
    bool is_archived; /* A shared archive has all of it, so its going loses nothing. */
};

enum retention_verdict {
    RETENTION_KEEP,
    RETENTION_EXPIRED,
    RETENTION_ARCHIVED,  /* For space, while its messages stay readable. */
    RETENTION_FOR_SPACE, /* Though it has not expired. */
};

/* Whether to give up the oldest segment, which no master has released yet. */
enum retention_verdict retention_decide(const struct store_settings *settings,
                                        const struct retention_facts *facts);
/* Then space must come back at once, whatever that costs senders. */
bool deleting_falls_behind(const struct store_settings *settings, struct disk_space disk);
bool disk_is_full(const struct store_settings *settings, struct disk_space disk);
