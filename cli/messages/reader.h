/* cli/messages/reader.h: pulls all of a topic's queues. It joins no rebalance: a group here is
 * only a name that offsets are kept under. */
#pragma once

#include "admin/client/remote.h"
#include "store/record.h"

struct queue_wish {
    struct bytes broker_name; /* Empty for every replica group. */
    int64_t id;
    int64_t offset; /* Where to start, or negative. */
};

struct reader_options {
    const char *topic;
    const char *group; /* NULL keeps no offsets. */
    const char *expression;
    bool sql;      /* Else the expression lists tags. */
    bool from_end; /* For a queue in which the group has no offset. */
    int64_t back;  /* With from_end, starts this many messages before the end. */
    bool follow;
    int64_t since_ms;
    int64_t until_ms;              /* Inclusive, or 0 for no end. */
    const struct queue_wish *only; /* NULL for all queues. */
    int64_t max_messages;          /* 0 for no limit. */

    /* A failure of either ends the reading. Offsets move only past what has been flushed. */
    bool (*deliver)(void *arg, const char *broker_name, const struct record *record,
                    struct error *err);
    bool (*flush)(void *arg, struct error *err);
    /* Optional. Told once every queue is read up to where it ended at the start. */
    bool (*caught_up)(void *arg, struct error *err);
    void *arg;
};

/* Reads one queue after another up to its present end, then follows them all if asked to. SIGINT
 * and SIGTERM save the offsets and end it, which is a failure unless it follows. */
bool read_topic(const char *nameservers, const struct reader_options *options, struct error *err);
