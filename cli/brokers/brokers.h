/* cli/brokers/brokers.h: what the commands that add and retire replica groups share. */
#pragma once

#include "admin/client/inventory/inventory.h"
#include "cli/shared/session.h"

#define REORDER_OPTION(offset)                                                                     \
    {                                                                                              \
        "reorder", 0, OPTION_FLAG, offset, NULL, "Go on although an ordered topic's queues change" \
    }

/* In placing.c. Reads the cluster anew, and needs all of it. The caller frees all in any case. */
bool survey_inventories(struct session *session, struct inventories *all, struct error *err);
/* NULL, with the session's failure set, for an unknown name. */
struct inventory *need_inventory(struct session *session, const struct inventories *all,
                                 const char *name, struct error *err);
/* The queues to which producers send, in the open groups. */
int64_t count_open_queues(const struct inventories *all, const char *topic);
/* Prints what another number of queues does to an ordered topic, and returns whether it is one. */
bool tell_of_reordering(const char *topic, const struct sorted_map *traits, int64_t before,
                        int64_t after);
bool refuse_reordering(struct error *err);
/* Gives the topic to the target as its model has it, and prints that. */
bool spread_topic(struct session *session, const struct inventories *all, struct inventory *target,
                  const char *topic, struct error *err);
/* Gives the source's retention time to the target's topics that have none of their own and would
 * keep less, and prints that. It deletes no message. Sets *has_changed if it gave any. */
bool spread_retention(struct session *session, const struct inventories *all,
                      const struct inventory *source, struct inventory *target, bool *has_changed,
                      struct error *err);
bool spread_consumer_groups(struct session *session, const struct inventories *all,
                            const struct inventory *target, struct error *err);
/* Takes a group to that stage. Apache's has only open and read-only. */
bool set_intake(struct session *session, const struct inventory *inventory, enum openness intake,
                struct error *err);

/* In timers.c. */
struct timer_moving {
    const char *source;
    const char *target; /* NULL only finishes a batch that an earlier command began. */
    int64_t far_ms;
    int64_t passes;
    int64_t moved;
};
/* One pass over the source's timers. It may be repeated after any failure. */
bool move_timers(struct session *session, struct inventories *all, struct timer_moving *moving,
                 struct error *err);
