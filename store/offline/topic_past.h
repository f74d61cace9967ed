/* store/offline/topic_past.h: the messages that one topic had at some time, or just before it was
 * deleted. All of it waits for the disk. */
#pragma once

#include "common/table.h"
#include "store/offline/history.h"

/* Its messages are those from first to next, but for the gaps. */
struct past_queue {
    int32_t id;
    uint64_t first;
    uint64_t next;
    uint64_t log_first; /* Records before it belong to an earlier topic of the name. */
    uint64_t log_last;  /* Those after it belong to a later one, or to a restore under way. */
    /* Offsets that a repair gave up, or that left the log unarchived, as after a deletion. */
    struct buffer gaps;
    bool is_in_log;
};

struct topic_past {
    const struct store_history *history;
    struct bytes topic;
    uint64_t end; /* As store_history_find_end gives it. */
    int64_t until_ms;
    /* Told of the broker's own records in the log, and of each deletion of the topic. */
    void (*note)(void *arg, const struct record *record);
    void (*deleted)(void *arg);
    void *arg;

    struct table queues; /* Of struct past_queue. */
    struct table saved;  /* Of the queues in the oldest checkpoint. */
    uint64_t messages;
    uint64_t missing;   /* In the gaps. */
    bool is_deleted;    /* It has had no message since. */
    int64_t deleted_ms; /* The last time, or 0. */
};

/* The caller fills the first part, zeroes the rest, and ends with topic_past_free. */
bool topic_past_find(struct topic_past *past, struct error *err);
void topic_past_free(struct topic_past *past);
/* Whether the history's oldest checkpoint is from before the end. */
bool topic_past_has_oldest(const struct topic_past *past);
/* NULL where it has no messages. */
const struct past_queue *topic_past_queue(const struct topic_past *past, int32_t id);
/* How many of its messages lie before this queue offset. */
uint64_t past_queue_count_before(const struct past_queue *queue, uint64_t offset);
/* Each queue's in order. */
bool topic_past_each(const struct topic_past *past, record_visitor visit, void *arg,
                     struct error *err);
