/* admin/client/leftovers.h: what would be lost with a replica group, be it ours or Apache's.
 * Threads and ownership as in asker.h. */
#pragma once

#include "admin/client/asker.h"

struct leftovers {
    int64_t unread; /* Once for each consumer group that has yet to get the message. */
    int64_t in_flight;
    int64_t delayed; /* With the timers. */
    int64_t timers;
    int64_t undecided;
    int64_t stored; /* The sum of the queues' ends. */
    /* The log's ends. A record between them, such as a timer's delivery, is in no figure. */
    int64_t appended;
    int64_t applied;
    char largest[512]; /* Who or what has the most unread, or empty. */
    int64_t largest_count;
};

/* Asks the master. The topics and consumer groups in abandoned, which may be NULL, do not count. */
bool inquire_leftovers(struct asker asker, const struct group_list *cluster,
                       const struct listed_group *group, const struct name_list *abandoned,
                       struct leftovers *out, struct error *err);
bool leftovers_are_none(const struct leftovers *left);
/* The figures are not of one moment, so zeros prove nothing until a later inquiry confirms them. */
bool leftovers_stay_none(const struct leftovers *earlier, const struct leftovers *later);
