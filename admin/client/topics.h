/* admin/client/topics.h: creating a topic, or changing one. Threads and ownership as in
 * asker.h. */
#pragma once

#include "admin/client/asker.h"

#define DEFAULT_QUEUES 8

struct topic_wish {
    const char *topic;
    const char *broker_name; /* NULL for every replica group. */
    int queues;              /* 0 for as it is, or is elsewhere, or else DEFAULT_QUEUES. */
    int permissions;         /* ROUTE_ bits. 0 for as it is, or else both. */
    const char *attributes;  /* Changes, as in "+key=value,-key". May be NULL. */
};

/* Apache's TopicConfig. NULL where the group lacks the topic or, as Apache 4.9, cannot be asked. */
const struct json *inquire_topic_config(struct asker asker, const struct listed_group *group,
                                        const char *topic);
bool topic_wish_covers(const struct topic_wish *wish, const struct listed_group *group);
/* Refuses to hide messages by removing queues, and to start while a group has no master. route is
 * the topic's, and empty for a new one. */
bool check_topic_wish(struct asker asker, const struct topic_wish *wish,
                      const struct group_list *cluster, const struct group_list *route,
                      struct error *err);
/* The queues that the topic is to have in that group. */
int wished_queues(const struct topic_wish *wish, const struct listed_group *group,
                  const struct group_list *route);
/* Those of them that producers are to write to, which may be fewer while a topic shrinks. */
int wished_write_queues(const struct topic_wish *wish, const struct listed_group *group,
                        const struct group_list *route);
/* Carries the wish out in one group of the cluster, and keeps what it does not mention. A group
 * that lacks the topic takes that from one that has it. */
bool put_topic(struct asker asker, const struct topic_wish *wish, const struct listed_group *group,
               const struct group_list *route, struct error *err);
