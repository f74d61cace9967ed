/* admin/client/search.h: finding messages. Each search adds to a list, which the caller frees
 * even after a failure; finding nothing is no failure. Threads as in asker.h. */
#pragma once

#include "admin/client/asker.h"
#include "admin/client/message.h"

/* Every broker has this consumer group, even one that creates none by itself. */
#define ANONYMOUS_GROUP "TOOLS_CONSUMER"
/* The most that a node gives in one answer. */
#define SEARCH_MAX_MESSAGES 1024

struct search {
    const char *topic; /* May be NULL for an offset id. */
    const char *id;    /* An offset id, or the id that applications see. */
    const char *key;
    int64_t since_ms;
    int64_t until_ms; /* Inclusive; INT64_MAX for no end. */
    size_t limit;
    /* Optional. Told before each queue of a search by time. */
    void (*progress)(void *arg, int64_t done, int64_t total);
    void *arg;
};

/* By id if there is one, else the newest with the key, else the oldest in the range of time. groups
 * is the topic's route, or without a topic the cluster. An address inside an id is never dialled.
 */
bool search_messages(struct asker asker, const struct group_list *groups,
                     const struct search *search, struct message_list *out, struct error *err);

struct queue_cursor {
    const struct listed_group *group;
    const char *topic;
    int32_t id;
    int64_t next;
    bool at_end;
};

/* One pull of up to count messages, which moves the cursor, also past what has expired. */
bool read_from_queue(struct asker asker, struct queue_cursor *cursor, size_t count,
                     struct message_list *out, struct error *err);

/* The fields of a pull that carries its subscription. It waits unless wait_ms is 0. */
void add_pull_fields(struct fields *fields, int64_t offset, size_t count, int64_t wait_ms,
                     const char *expression, bool sql);
