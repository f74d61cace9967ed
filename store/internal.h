/* store/internal.h: the store's state, for the files of store/ only. The loop's thread owns it. */
#pragma once

#include "common/net/workers.h"
#include "store/checkpoint/format.h"
#include "store/folder.h"
#include "store/log/commitlog.h"
#include "store/log/disk.h"
#include "store/space.h"

#define RELEASED_TOPIC "rmq_sys_gantry_released"

struct part_slot {
    const struct store_part *part;
    void *module;
};

struct store_watcher {
    void (*changed)(void *arg, enum store_event event);
    void *arg;
};

struct released {
    uint64_t end;
    uint64_t early_end; /* Of the last segment that went for space, before it expired. */
};

enum store_phase {
    STORE_OPENED,
    STORE_SERVING,
    STORE_CLOSING,
};

struct store {
    struct loop *loop;
    const struct store_settings *settings;
    struct host host;
    struct store_folder folder;
    enum store_phase phase;
    struct store_recovery recovery;
    bool failed;
    struct error failure;
    struct error rejection; /* Empty until a part cannot read a record. */

    struct commitlog *log;
    struct store_ends ends;
    uint64_t parts_end;      /* Records below it are in the parts' state already. */
    uint64_t last_applied;   /* That record's offset, or NO_RECORD. */
    int64_t last_applied_ms; /* Its store time. */
    uint32_t last_fingerprint;
    int64_t last_appended_ms; /* The newest store time in the log. */
    int applied_format;
    int appended_format;
    struct store_stats stats;

    struct released released;       /* By applied records. */
    uint64_t released_unrecorded;   /* In format 1, or by the word of a master. */
    uint64_t release_pending_until; /* The end of the last such record that this node appended. */
    group_viewer view_group;        /* May be NULL. */
    void *view_group_arg;

    struct part_slot *parts;
    size_t part_count;
    struct part_slot *general_parts; /* Those that see every topic, again. */
    size_t general_part_count;
    struct store_watcher *watchers;
    size_t watcher_count;

    struct intake *intake;
    struct committer *committer;
    struct checkpointer *checkpointer;
    struct retention *retention;
    struct trims *trims;
    struct expiry_clock *expiry_clock;
    struct archive *archive;
    struct repairer *repairer;
    struct scrub *scrub;
    struct rewind *rewind;  /* The truncation or reseed under way, or NULL. */
    struct workers *chores; /* One thread, so its jobs run in order. */

    struct queues *queues;
    struct key_index *index;
    struct store_reader *reader;
};
