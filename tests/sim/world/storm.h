/* tests/sim/world/storm.h: a random run, as its two modes share it. */
#pragma once

#include "tests/sim/world/parts.h"

struct storm {
    struct world *world;
    uint64_t blows;     /* A bit for each that this run uses. */
    uint64_t accidents; /* The same for the mode's accidents. Half of the runs have none. */
    bool reckless;      /* It may lose more disks than the group can survive. */
    bool overdone;      /* It has. */
    bool torn;
    bool cloned; /* A clone runs, or the group has not got over one yet. */
    bool had_clone;
    bool tried_out;
    bool apache_ran;
    bool may_need_recovery;
    const struct snapshot *snapshots[MAX_NODES]; /* The last of each node, or NULL. */
    struct witness witness_backup;
    struct group_record record_backup; /* version is 0 if there is none. */
};

/* storm.c */
int draw_node(struct world *world);
/* Whether the victim may lose acknowledged bytes now. */
bool may_damage(struct storm *storm, int victim);
bool has_master(const struct world *world);
void wipe_strangers(struct world *world);

/* storm_fixed.c */
void accident_on_fixed_roles(struct storm *storm, int victim);
/* Whether a promotion may be tried now. */
bool may_promote(struct storm *storm);
void repair_fixed_roles(struct storm *storm);

/* storm_controlled.c */
void accident_in_controller_mode(struct storm *storm, int victim);
/* A clone or an old record uses up one of the losses that the group survives. */
uint32_t accidents_at_large(const struct storm *storm);
void repair_controlled(struct storm *storm);
