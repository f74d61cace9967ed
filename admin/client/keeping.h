/* admin/client/keeping.h: a topic's size and retention, and purging it. These are requests of our
 * own. Threads and ownership as in asker.h. */
#pragma once

#include "admin/client/queues.h"

struct topic_usage {
    int64_t local_bytes;
    int64_t archived_bytes;
    int64_t oldest_ms;  /* 0 without messages. */
    int64_t keep_ms;    /* INT64_MAX for ever. */
    int64_t keep_bytes; /* 0 for no limit. */
};

/* Fails for a group of Apache's brokers. */
bool inquire_topic_usage(struct asker asker, const struct listed_group *group, const char *topic,
                         struct topic_usage *usage, struct error *err);
/* Adds members to an open object. */
void topic_usage_put(const struct topic_usage *usage, struct buffer *out);

/* One of the three ways to say what goes. */
struct purge_wish {
    const char *topic;
    const char *broker_name; /* NULL for every group of the route. */
    const char *attributes;  /* What these changes would delete, if not NULL. */
    int64_t before_ms;       /* Otherwise, unless 0: what was stored before. */
    int32_t queue_id;        /* Otherwise: what this queue has before an offset. */
    int64_t before_offset;
};

/* What would go. The caller frees it, after a failure too. */
struct purge_plan {
    const struct json **groups; /* By their place in the route. NULL for one that was not asked. */
    size_t count;
    int64_t messages;
};

bool plan_purge(struct asker asker, const struct group_list *route, const struct purge_wish *wish,
                struct purge_plan *plan, struct error *err);
void purge_plan_free(struct purge_plan *plan);
/* How many of those messages a consumer group has yet to read, by its queues from inquire_lag. */
int64_t purge_plan_unread(const struct purge_plan *plan, const struct group_list *route,
                          const struct queue_list *lag);
/* Deletes just what the plan found, whatever has arrived since. */
bool purge(struct asker asker, const struct group_list *route, const char *topic,
           const struct purge_plan *plan, struct error *err);
