/* One store's life, with every kind of change to its files, and what it has promised so far. */
#pragma once

#include "tests/unit/store/rig.h"

struct promises {
    /* The log ends, and the count of messages lies, between what was acknowledged and what was
     * offered. */
    uint64_t acknowledged_end;
    uint64_t offered_end;
    int acknowledged;
    int offered;
    uint64_t may_start_at; /* The log's first offset is no higher. */
    bool is_reseeding;     /* The queue may lag behind the count. */
    bool may_have_expired; /* In the archive. */
};

struct story {
    struct rig *rig;
    struct promises promises; /* Changes only while the disk is held. */
};

/* Each goes on as far as the disk lets it, says whether that was the end, and closes the store. */
bool story_from_empty(struct story *story);
bool story_of_recovery(struct story *story);

/* Recovers the rig's folder: all that was acknowledged is there, nothing else but what was offered,
 * batches are whole, and the store takes more. */
void expect_promises_kept(struct rig *rig, const struct promises *promises);

/* These expect to reach their ends, as no failure of the archive may stop the store. */
bool story_of_archiving(struct story *story);
void prepare_story_of_copying(struct loop *loop);
bool story_of_copying(struct story *story);
/* Recovers the rig's folder: every message can be read, before and after the store has finished the
 * archiving, and nothing is left over in the archive's folder. */
void expect_history_kept(struct rig *rig, const struct promises *promises);
