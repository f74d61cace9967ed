/* admin/client/queues.h: how far queues reach, how far a consumer group has read them, and
 * moving that group. Threads and ownership as in asker.h. */
#pragma once

#include "admin/client/asker.h"

/* Times are in milliseconds, and 0 where there is none. */
struct queue_state {
    char *topic;
    char *broker_name;
    int32_t id;
    int64_t first;
    int64_t end;
    int64_t last_stored_ms; /* Of a topic's queue. */
    int64_t committed;      /* This and the rest are a consumer group's. */
    int64_t lag;            /* Messages that are retained and not finished. */
    int64_t in_flight;      /* Those of them that consumers hold. */
    bool is_broadcast; /* Its consumers keep their own offsets, so these figures are not theirs. */
    int64_t waiting_since_ms;
    int64_t target; /* Where a reset moves it. */
};

/* Sorted by topic, broker and id. A zeroed list is empty. The inquiries add to it, and the caller
 * frees it even after a failure. */
struct queue_list {
    struct queue_state *queues;
    size_t count;
};

void queue_list_free(struct queue_list *list);

bool inquire_topic(struct asker asker, const struct group_list *route, const char *topic,
                   struct queue_list *out, struct error *err);
int64_t queue_list_messages(const struct queue_list *list);
/* A JSON array. */
void queue_list_put_bounds(const struct queue_list *list, struct buffer *out);

/* With topic NULL, for every queue of the topics that the consumer group reads anywhere. */
bool inquire_lag(struct asker asker, const struct group_list *cluster, const char *group,
                 const char *topic, struct queue_list *out, struct error *err);
int64_t queue_list_lag(const struct queue_list *list);
int64_t queue_list_in_flight(const struct queue_list *list);
/* The store time of the oldest unfinished message, or 0. */
int64_t queue_list_waiting_since_ms(const struct queue_list *list);
void queue_list_put_lag(const struct queue_list *list, struct buffer *out);

#define RESET_TO_END (-1)

struct reset {
    const char *group;
    const char *topic;
    int64_t time_ms;         /* 0 for the start, or RESET_TO_END. */
    const char *broker_name; /* NULL for all. */
    int32_t queue_id;        /* Negative for all. */
    int64_t offset;          /* For one queue, in place of the time. Negative for none. */
    bool dry_run;
};

/* Gives each queue that it moved, with committed as it was before. Changes nothing unless every
 * replica group concerned has a master. */
bool reset_offsets(struct asker asker, const struct group_list *route, const struct reset *reset,
                   struct queue_list *out, struct error *err);
/* How a reset changes the queue's lag: by messages to get again, or if negative to skip. */
int64_t queue_lag_added(const struct queue_state *queue);
void queue_list_put_reset(const struct queue_list *list, struct buffer *out);
