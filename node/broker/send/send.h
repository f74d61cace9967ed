/* node/broker/send/send.h: one send: its messages as a producer gave them, which become the records
 * to store, and then its results. */
#pragma once

#include "node/broker/caller.h"
#include "node/settings.h"

#define BATCH_MAX_MESSAGES 65536
/* Below PROPERTIES_MAX_BYTES by what a delay, a transaction, a retry and a dead letter may add. A
 * client that sends a retry itself leaves most of those on the message, and adds its own. */
#define SENT_PROPERTIES_MAX_BYTES 30720
#define SENT_RETRY_PROPERTIES_MAX_BYTES 32000

/* What a send asks for besides being stored. A batch has none of these. */
enum send_trait {
    SEND_RETRY = 1,       /* To a %RETRY% topic. */
    SEND_TRANSACTION = 2, /* A half message. */
    SEND_DEFERRED = 4,    /* Has DELAY or a TIMER_ property. */
};

/* What the producer needs to refer to its message later. The notes of forwarded sends keep these
 * numbers in the log. */
enum send_token_kind {
    TOKEN_NONE,
    TOKEN_TRANSACTION_ID,
    TOKEN_RECALL_HANDLE,
    TOKEN_KIND_COUNT
};

enum send_pace {
    PACE_MAY_WAIT,
    PACE_MUST_WAIT,  /* Its turn is granted however late it is. */
    PACE_ONE_WAY,    /* It is never refused for a quota. Its sender waits afterwards. */
    PACE_HAS_WAITED, /* For a turn that was granted. */
};

/* When a send that a quota holds up goes on. */
struct send_turn {
    struct quota_subject *subject; /* NULL if none does. */
    int64_t at_ns;
    bool is_granted; /* It may then be sent again. Otherwise its refusal is due then. */
    bool is_late;    /* If it is granted all the same, its sender must be paused until then. */
    size_t bytes;
};

/* Embed it, and set both. */
struct turn_waiter {
    void (*done)(struct turn_waiter *waiter);
    struct send_turn turn;
};

/* Zeroed at first. Using it again reuses its memory. */
struct send {
    /* The adapter sets all of these, with count at 0, and then adds the messages. */
    struct bytes producer_group;
    struct bytes topic;
    struct bytes template_topic; /* Optional. A missing topic is made like this one. */
    int32_t template_queues;
    int32_t queue_id;       /* Negative lets the broker choose. */
    int64_t max_reconsumes; /* Of a retry. Negative for the group's. */
    bool is_resent;         /* An operator brings it back: a dead letter, or a cut timer. */
    /* A restore's send passes a topic that is closed to all clients. It is stored at restored_at
     * in its queue or not at all, so one that is refused leaves no gap before those behind it. */
    bool is_restored;
    uint64_t restored_at;
    bool batch;
    enum send_pace pace;
    size_t body_bytes; /* As sent, to compare with maxMessageSize. */
    size_t count;

    /* The results, with queue_id: each record's offsets and store host, and a token that lasts
     * until the next operation. */
    struct record *records;
    enum send_token_kind token_kind;
    struct bytes token;
    struct send_turn turn;       /* Beside REASON_OVER_QUOTA, and after a one-way send. */
    struct new_route *new_route; /* For the send's waiter. */

    struct forward_id forward_id;
    unsigned traits;
    size_t capacity;
    struct buffer properties; /* Behind every record's properties. */
};

/* Takes the flags, reconsume_times, born_ms, body and properties, and borrows their bytes. */
bool send_add(struct send *send, const struct record *message, struct refusal *refusal);
void send_free(struct send *send);

struct send_limits {
    const struct node_settings *settings;
    size_t max_body_bytes;
};

/* Checks all that can be checked without the topic, and adds the broker's properties. */
bool send_prepare(struct send *send, const struct caller *caller, struct send_limits limits,
                  struct refusal *refusal);
/* Call after changing a record's properties. */
bool check_properties_size(struct bytes properties, struct refusal *refusal);
