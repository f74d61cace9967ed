/* node/broker/broker.h: all that a client can ask of a node, in no protocol's terms. An adapter
 * authenticates, passes the call through admission.h, and calls one operation, which authorizes
 * the values that it uses.
 *
 * Threads:   the loop's.
 * Answers:   an operation with a callback runs it exactly once, perhaps before it returns. A change
 *            is answered once it is confirmed, so it survives a failover.
 * Ownership: an operation copies the caller and its struct of arguments. The bytes that those name
 *            must last until the callback, unless it says otherwise. A result lasts for the
 *            callback only. */
#pragma once

#include "common/json.h"
#include "common/quota.h"
#include "common/retry_policy.h"
#include "common/table.h"
#include "node/broker/caller.h"
#include "node/broker/send/send.h"
#include "node/broker/state/position.h"
#include "node/broker/state/topics.h"

struct broker;

/* Producing. */

/* Appends the messages, borrowing nothing past its return, and fills in the send's results. A
 * refused send stores nothing, not even a new topic. */
bool broker_send(struct broker *broker, const struct caller *caller, struct send *send,
                 struct refusal *refusal);
struct sent_kind {
    enum message_type type;
    struct bytes group; /* Messages that share one go to one queue. */
    int32_t priority;
};
/* The same, if the topic takes that kind, and to the queue that the kind calls for. */
bool broker_send_typed(struct broker *broker, const struct caller *caller, struct send *send,
                       struct sent_kind kind, struct refusal *refusal);
/* Embed it, and set done and the send's new_route. doubt is NULL if the messages are safe. */
struct send_waiter {
    void (*done)(struct send_waiter *waiter, const struct refusal *doubt);
    struct new_route *new_route;
    struct commit_waiter commit;
};
/* No send may be acknowledged before this calls back, which is never before it returns. It is a
 * call of its own so that the adapter can keep the waiter and the results in one allocation. */
void broker_confirm_send(struct broker *broker, struct send_waiter *waiter);

/* For a send's turn that has a subject. Never calls back before it returns. */
void broker_await_turn(struct broker *broker, struct turn_waiter *waiter);
/* For admission.h. NULL unless a quota limits the caller's sends to this topic. */
size_t *broker_forwarding_share(struct broker *broker, const struct caller *caller,
                                struct bytes topic);

/* Pushes a message to the producer that its property REPLY_TO_CLIENT names, and stores nothing. */
void broker_reply(struct broker *broker, const struct caller *caller, struct send *send,
                  done_callback done, void *arg);

struct transaction_end {
    struct half_id half;
    struct bytes producer_group;
    struct bytes transaction_id; /* Optional. */
    bool commit;
};
void broker_end_transaction(struct broker *broker, const struct caller *caller,
                            const struct transaction_end *end, done_callback done, void *arg);
/* Takes up again the transaction that was given up as the record at this log offset. */
void broker_resume_transaction(struct broker *broker, const struct caller *caller, uint64_t offset,
                               done_callback done, void *arg);

/* Takes back a timer message that is not due yet, by the handle that its send gave. */
typedef void (*recall_callback)(void *arg, struct bytes message_id, const struct refusal *refusal);
void broker_recall(struct broker *broker, const struct caller *caller, struct bytes topic,
                   struct bytes handle, recall_callback done, void *arg);

/* Pulling, from a master or a slave. */

struct filter_text {
    struct bytes type; /* TAG or SQL92. Absent means TAG. */
    struct bytes expression;
};
bool broker_check_filter(struct broker *broker, struct filter_text text, struct refusal *refusal);

struct pull_request {
    struct position position;
    uint64_t offset;
    bool is_before_start; /* The client named a negative offset, and offset is 0. */
    int64_t max_messages;
    int64_t max_bytes; /* 0 for the node's limit. */
    bool may_wait;
    int64_t wait_ms;
    /* Without an expression of its own, it gets the filter of the group's heartbeats, which must
     * have reached this version. */
    bool has_filter;
    struct filter_text filter;
    int64_t subscription_version;
    int64_t consumed; /* How far the consumer has come, or NO_OFFSET. */
    bool commits;     /* That offset. */
    bool is_managed;  /* A library keeps the offset, and asks for the bounds before a seek. */
    bool hides_maker; /* Only its heartbeat tells whether a library keeps the offset. */
    bool is_look_up;  /* A read at an offset of its choice, and no step of a consumer. */
};

enum pull_outcome {
    PULL_FOUND,
    PULL_NOTHING_NEW,
    /* Pull again at once, from next_offset. */
    PULL_NOTHING_MATCHED,
    PULL_BEING_REMOVED,
    PULL_REWOUND, /* The offset may date from before the queue's offsets were used again. */
    /* The consumer must drop what it holds, and move to next_offset. */
    PULL_MOVED_BY_RESET,
    PULL_MOVED_TO_START,
    PULL_MOVED_TO_END,
    PULL_MOVED_BY_REWIND,
};

struct pull_result {
    enum pull_outcome outcome;
    struct slice *records; /* The callback releases each. */
    size_t count;
    uint64_t next_offset;
    uint64_t min_offset;
    uint64_t max_offset;
    int64_t suggested_node; /* The broker id to pull from next. */
    /* Only these two are set beside a refusal. */
    int64_t began_ns;
    bool has_waited;
};

/* Most pulls are answered at once, so they borrow nothing past their return. */
struct pull_listener {
    void (*done)(void *arg, const struct pull_result *result, const struct refusal *refusal);
    /* Runs before a pull outlives its call, with the bytes that it holds. Returns the new arg. */
    void *(*keep)(void *arg, size_t bytes);
    void *arg;
};
void broker_pull(struct broker *broker, const struct caller *caller,
                 const struct pull_request *request, struct pull_listener listener);

struct offset_commit {
    struct position position;
    int64_t offset;
    /* Nobody reads the answer. It comes once the commit is staged, and may be lost in a failover.
     */
    bool is_one_way;
    bool is_deliberate; /* A tool sets the offset. Otherwise a consumer reports its own. */
};
void broker_commit_offset(struct broker *broker, const struct caller *caller,
                          const struct offset_commit *commit, done_callback done, void *arg);
/* With or_start, a group that is new to a young queue gets 0 in place of REASON_NO_OFFSET. */
typedef void (*offset_callback)(void *arg, int64_t offset, const struct refusal *refusal);
void broker_query_offset(struct broker *broker, const struct caller *caller,
                         struct position position, bool or_start, offset_callback done, void *arg);

/* A queue's first offset, or its end. Any caller may ask, and may then pull from there. */
uint64_t broker_queue_bound(struct broker *broker, const struct caller *caller,
                            struct topic_queue queue, bool start);

/* A stored message that a group has failed to consume. */
struct failed_message {
    struct bytes group;
    uint64_t offset;     /* In the log. */
    int64_t delay_level; /* 0 lets the broker choose, and a negative one makes a dead letter. */
    int64_t max_retries; /* Negative for the group's. */
};
void broker_send_back(struct broker *broker, const struct caller *caller,
                      const struct failed_message *failed, done_callback done, void *arg);

/* Borrows nothing past its return. */
struct lock_request {
    struct bytes group;
    struct bytes client_id;
    const struct topic_queue *queues;
    size_t count;
};
/* granted has one item for each queue. */
typedef void (*lock_callback)(void *arg, const bool *granted, const struct refusal *refusal);
void broker_lock(struct broker *broker, const struct caller *caller,
                 const struct lock_request *request, lock_callback done, void *arg);
void broker_unlock(struct broker *broker, const struct caller *caller,
                   const struct lock_request *request, done_callback done, void *arg);

/* POP, from the master. */

#define POP_MAX_MESSAGES 32
#define INVISIBLE_MAX_MS (366 * 24 * 3600 * 1000LL)

struct pop_request {
    struct position position; /* A negative queue id stands for all. */
    struct filter_text filter;
    size_t max_messages; /* From 1 to POP_MAX_MESSAGES. */
    int64_t invisible_ms;
    int64_t wait_ms;
    bool from_start; /* Where a group that is new to a queue begins. */
    bool ordered;
    struct bytes attempt_id; /* An ordered pop that repeats it gets the same messages. */
    bool only_peeks;         /* The messages stay visible, and the group stays where it is. */
    /* For a client that does not read its group's retry topic itself. What waits there comes first,
     * unfiltered, whichever topic it failed in. */
    bool with_retries;
};

struct popped_message {
    int32_t queue_id;
    uint64_t queue_offset;
};

struct pop_result {
    struct bytes retry_topic; /* Where they all are, or empty for the topic that was asked for. */
    struct bytes records;     /* One after another, those of a queue together and in order. */
    const struct popped_message *messages;
    size_t count;
    int64_t pop_ms; /* For the messages' receipt handles. */
    int64_t invisible_ms;
    int64_t visible_ms;
    bool ordered;
    uint64_t remaining;
};

/* Beside a refusal, the result holds no messages. */
struct pop_listener {
    void (*done)(void *arg, const struct pop_result *result, const struct refusal *refusal);
    /* Optional. Told once of the bytes that the pop holds until then. */
    void (*charge)(void *arg, size_t bytes);
    void *arg;
};
void broker_pop(struct broker *broker, const struct caller *caller,
                const struct pop_request *request, struct pop_listener listener);
/* How many pops wait with exactly this position. */
bool broker_count_waiting_pops(struct broker *broker, const struct caller *caller,
                               struct position position, size_t *count, struct refusal *refusal);

/* One delivery of a message. A handle that a later one has replaced changes nothing. */
struct receipt_handle {
    struct position position;
    uint64_t queue_offset;
    int64_t pop_ms;
    bool ordered;
};
void broker_ack(struct broker *broker, const struct caller *caller,
                const struct receipt_handle *handle, done_callback done, void *arg);
/* Makes a dead letter of the record at log_offset, and then acknowledges the handle. With a handle
 * that is no longer current it changes nothing, and succeeds. Borrows all until done has run. */
void broker_bury(struct broker *broker, const struct caller *caller,
                 const struct receipt_handle *handle, uint64_t log_offset, done_callback done,
                 void *arg);

/* Bit i, lowest first, stands for the handle whose queue offset is i past that of first. */
struct ack_set {
    struct receipt_handle first;
    struct bytes bits;
};
/* Borrows nothing past its return. A set with a bad name is refused, and the others are kept. */
void broker_ack_sets(struct broker *broker, const struct caller *caller, const struct ack_set *sets,
                     size_t count, done_callback done, void *arg);

/* The message is visible again at the sum of the two, and pop_ms goes into its new handle. */
struct invisibility {
    int64_t pop_ms;
    int64_t invisible_ms;
};
typedef void (*invisibility_callback)(void *arg, struct invisibility now,
                                      const struct refusal *refusal);
void broker_change_invisibility(struct broker *broker, const struct caller *caller,
                                const struct receipt_handle *handle, int64_t invisible_ms,
                                invisibility_callback done, void *arg);

/* For a message of an answered pop that the adapter could not pass on. It is visible again at once,
 * and has not used up a delivery. */
void broker_take_back(struct broker *broker, const struct receipt_handle *handle);

/* Keeps the messages of an answered pop invisible while their holder, any name for one client, is
 * heard from, and so is the connection that they went to. Pop them for LEASE_MS. These four borrow
 * nothing past their return. */
#define LEASE_MS 60000
void broker_lease(struct broker *broker, struct bytes holder, const struct host *from,
                  struct position position, const struct pop_result *popped);
void broker_extend_leases(struct broker *broker, struct bytes holder, const struct host *from);
/* The connection still works, which does not show that the holder does. */
void broker_hear_lease_connection(struct broker *broker, struct bytes holder,
                                  const struct host *from);
/* Makes them visible after that time, unless the holder is heard from before. */
void broker_end_leases(struct broker *broker, struct bytes holder, int64_t after_ms);

/* For clients that are told how to consume by their group's settings. */
bool broker_group_is_fifo(const struct broker *broker, struct bytes group);
bool broker_retry_policy(struct broker *broker, const struct caller *caller, struct bytes group,
                         struct retry_policy *policy, struct refusal *refusal);

/* Membership, which each node keeps for its own clients. These answer at once. */

struct subscribed_topic {
    struct bytes topic;
    struct filter_text filter;
    int64_t version;
    const struct json *document; /* What tools are shown: Apache's SubscriptionData. */
};

enum consumer_kind {
    CONSUMER_PULLS,
    CONSUMER_PUSHED,
    CONSUMER_POPS,
};

struct consumer_style {
    enum consumer_kind kind;
    bool broadcast;
    const char *starts_from; /* What tools are shown. It must last. */
};

struct consumer_heartbeat {
    struct bytes group;
    struct consumer_style style;
    const struct subscribed_topic *topics;
    size_t topic_count;
};

struct heartbeat {
    struct bytes client_id;
    const char *language; /* It must last. */
    int version;
    const struct consumer_heartbeat *consumers;
    size_t consumer_count;
    bool lacks_subscriptions; /* Those of earlier heartbeats stay in force. */
    const struct bytes *producer_groups;
    size_t producer_group_count;
    struct bytes sdk_version; /* A gRPC client's, as it spells it. */
};
/* Makes the caller's session a member of these groups, until it closes or falls silent. */
bool broker_heartbeat(struct broker *broker, const struct caller *caller,
                      const struct heartbeat *heartbeat, struct refusal *refusal);

/* Either group may be absent. */
struct farewell {
    struct bytes client_id;
    struct bytes producer_group;
    struct bytes consumer_group;
};
bool broker_leave(struct broker *broker, const struct caller *caller,
                  const struct farewell *farewell, struct refusal *refusal);
void broker_session_closed(struct broker *broker, struct client_session *session);
/* Counts a connection, known by any address in memory, against its account's quota. */
bool broker_admit_connection(struct broker *broker, const void *connection,
                             const struct caller *caller, struct refusal *refusal);
void broker_drop_connection(struct broker *broker, const void *connection);

/* The keys are the client ids. Valid until the next operation, and NULL after a refusal. */
const struct table *broker_consumers(struct broker *broker, const struct caller *caller,
                                     struct bytes group, struct refusal *refusal);

struct consume_mode {
    enum request_mode mode;
    int64_t share; /* How many other consumers' queues a popping one shares. */
};
bool broker_consume_mode(struct broker *broker, const struct caller *caller, struct bytes group,
                         struct bytes topic, struct consume_mode *mode, struct refusal *refusal);

/* Administration. Past their return these borrow only the caller's audit entry. */

/* In place of its attributes, each has changes to them: "+key=value" and "-key", with commas. If
 * one topic is bad, none is put. A topic's consumer groups start at the beginning of added queues.
 */
void broker_put_topics(struct broker *broker, const struct caller *caller,
                       const struct topic *topics, size_t count, done_callback done, void *arg);
void broker_delete_topic(struct broker *broker, const struct caller *caller, struct bytes name,
                         done_callback done, void *arg);
struct trim_plan;
void broker_purge_topic(struct broker *broker, const struct caller *caller,
                        const struct trim_plan *plan, done_callback done, void *arg);
/* Takes Apache's SubscriptionGroupConfig, which is also how a group is stored, and those that
 * follow it in its array. If one is bad, none is put. */
void broker_put_groups(struct broker *broker, const struct caller *caller, const struct json *first,
                       done_callback done, void *arg);
/* Its offsets go too. Its dead letters stay: they are a topic of their own. */
void broker_delete_group(struct broker *broker, const struct caller *caller, struct bytes name,
                         done_callback done, void *arg);
/* For the whole cluster. */
void broker_change_quota(struct broker *broker, const struct caller *caller,
                         const struct quota *change, done_callback done, void *arg);
/* The documents, as the items of an array. */
void broker_write_quotas(const struct broker *broker, struct buffer *out);
