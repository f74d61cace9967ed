/* ha/stream/vitals.h: what a master and its slaves keep telling each other of their machines. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

struct vitals {
    int64_t machine_ms; /* Its machine's own clock. */
    int64_t group_ms;   /* The time that it goes by, which its group may have corrected. */
    bool time_is_agreed;
    bool time_was_agreed;
    uint64_t disk_total_bytes;
    uint64_t disk_free_bytes;
    uint64_t disk_measured_first; /* Where its log started then. */
    uint64_t released;            /* The group has given up its log before this. */
    uint64_t archived;            /* Its manifests cover the log up to here. */
    bool has_room;                /* For messages. */
    bool has_lease;               /* See ha/read_lease.h. */
    uint64_t fresh_end;           /* See ha/freshness.h. */
    uint64_t first;
    uint64_t unrepaired_damages;
};

void vitals_encode(const struct vitals *vitals, struct buffer *out);
bool vitals_decode(struct bytes input, struct vitals *vitals, struct error *err);
