/* admin/client/consumers.h: a cluster's consumer groups, and their connected clients.
 * Threads and ownership as in asker.h. */
#pragma once

#include "admin/client/asker.h"
#include "common/file.h"

/* Sorted, each name once. With topic NULL all groups, else those that read the topic. The caller
 * frees out even after a failure. */
bool inquire_consumer_groups(struct asker asker, const struct group_list *cluster,
                             const char *topic, struct name_list *out, struct error *err);
/* The same, but an account without Get on the cluster is told of its own, and not refused. */
bool inquire_own_consumer_groups(struct asker asker, const struct group_list *cluster,
                                 const char *topic, struct name_list *out, struct error *err);
/* Fails unless one of these replica groups knows the consumer group. */
bool check_consumer_group(struct asker asker, const struct group_list *cluster, const char *group,
                          struct error *err);
/* Whether it is one that Apache's brokers and tools keep for themselves. */
bool is_built_in_group(const char *name);

/* Gives Apache's ConsumerConnection document, or NULL where no consumer is connected. */
bool inquire_consumers(struct asker asker, const struct group_list *cluster, const char *group,
                       const struct json **out, struct error *err);
/* The document may be NULL. */
int64_t count_consumers(const struct json *connections);
