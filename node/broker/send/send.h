/* node/broker/send/send.h: a send request, read into the records that it would store. */
#pragma once

#include "common/remoting/origin.h"
#include "node/journal.h"
#include "node/settings.h"

#define BATCH_MAX_MESSAGES 65536
/* Below PROPERTIES_MAX_BYTES by what a delay, a transaction, a retry and a dead letter may add. A
 * client that sends a retry itself leaves most of those on the message, and adds its own. */
#define SENT_PROPERTIES_MAX_BYTES 30720
#define SENT_RETRY_PROPERTIES_MAX_BYTES 32000

/* What a send asks for besides being stored, in the order in which features get to rewrite it. */
enum send_trait {
    SEND_RETRY,       /* To a %RETRY% topic. */
    SEND_TRANSACTION, /* A half message. */
    SEND_DEFERRED,    /* Has DELAY or a TIMER_ property. */
    SEND_TRAIT_COUNT
};

/* Borrows from the request. Reading into it again reuses its memory. */
struct send {
    struct request *request;
    struct bytes producer_group;
    struct bytes topic;
    struct bytes template_topic;
    int32_t template_queues;
    int32_t queue_id;       /* As answered; negative until one is chosen. */
    int64_t max_reconsumes; /* Negative when not given. */
    struct forward_id forward_id;
    bool batch;
    unsigned traits; /* One bit for each send_trait. */

    struct record *records;
    size_t count;
    size_t capacity;
    struct buffer properties; /* Behind every record's properties. */

    /* One more field for the answer, which a feature may set. */
    const char *answer_key;
    struct bytes answer_value;
};

struct send_limits {
    const struct node_settings *settings;
    size_t max_body_bytes;
};

/* Checks all that can be checked without the topic, and adds the broker's properties. */
bool send_read(struct send *send, struct request *request, struct send_limits limits,
               struct refusal *refusal);
void send_free(struct send *send);
/* Call after changing a record's properties. */
bool check_properties_size(struct bytes properties, struct refusal *refusal);
