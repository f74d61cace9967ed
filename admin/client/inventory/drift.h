/* admin/client/inventory/drift.h: finds where the replica groups of one cluster define a topic or a
 * consumer group differently. No I/O. */
#pragma once

#include "admin/client/inventory/inventory.h"

struct drift {
    bool is_topic;
    const char *name;
    const char *model; /* Two replica groups. */
    const char *other;
    struct bytes difference; /* As traits_describe_change, from the model to the other. */
};

/* The group whose settings of a consumer group count: the first that has any. Or NULL. */
const struct inventory *drift_model_of_consumer_group(const struct inventories *all,
                                                      const char *name);
/* Tells of each name once at most. */
void drift_find(const struct inventories *all, void (*found)(void *arg, const struct drift *drift),
                void *arg);
