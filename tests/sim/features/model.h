/* A feature's clients: what they ask, what they remember of the answers, and what must follow. */
#pragma once

#include <stdlib.h>

#include "tests/sim/features/pair.h"
#include "tests/unit/store/rig.h"

#define STEPS 300
#define GROUP "sim_group"

struct model {
    const char *topic;
    const char *attributes;
    void (*reset)(void);
    /* One request, at most, and one new message. */
    void (*act)(struct pair *pair);
    /* After the last fault: brings everything to an end, and checks it. Returns how many times the
     * guarantee was put to the test. */
    int (*finish)(struct pair *pair);
};
extern const struct model delay_model, transaction_model, lock_model, pop_model, duplicate_model,
    forward_model, deletion_model, consumer_model;

#define EXPECT(pair, condition, what)                                                              \
    if (!(condition))                                                                              \
    fail_msg("%s; replay with SIM_SEED=%d", what, (int)(pair)->seed)

/* What a client learns of an operation. After a crash it learns nothing: neither member is set. */
struct sim_answer {
    bool ok;
    const struct refusal *refusal;

    int64_t queue_offset; /* Of a send's first message. */
    int64_t log_offset;   /* Of its last. */
    struct bytes token;
    const struct pull_result *pulled;
    const struct pop_result *popped;
    bool granted;
};
typedef void (*answer_callback)(struct pair *pair, int number, const struct sim_answer *answer);

/* One operation on the master, and whom to tell of its answer. answered may be NULL. */
struct sim_call {
    struct pair *pair;
    int number;
    answer_callback answered;
    struct forward_id forward_id;
};

/* Each of these asks broker.h, and lets the pair settle. Names must last. */
void ask_put_topic(struct sim_call call, const char *topic, const char *attributes);
void ask_put_group(struct sim_call call, const char *config);
void ask_delete(struct sim_call call, enum deleted_kind kind, const char *name);
/* Sends so many copies of the message whose body is the call's number. Several are a batch. */
void ask_send(struct sim_call call, const char *topic, const char *properties, size_t copies);
void ask_end_transaction(struct sim_call call, int64_t queue_offset, int64_t log_offset,
                         bool commit);
void ask_recall(struct sim_call call, const char *topic, const char *handle);
void ask_send_back(struct sim_call call, const char *group, int64_t log_offset, int delay_level);
/* From any node. It waits for the answer, so the pull must not wait for messages. */
void ask_pull(struct sim_call call, struct sim_session *session, const struct pull_request *pull);
void ask_commit_one_way(struct sim_call call, struct position position, int64_t offset);
void ask_query_offset(struct sim_call call, struct position position);
void ask_lock(struct sim_call call, struct position position, const char *client_id);
void ask_unlock(struct sim_call call, struct position position, const char *client_id);
void ask_pop(struct sim_call call, struct position position, int most, int64_t invisible_ms);
void ask_ack(struct sim_call call, struct receipt_handle handle);

/* Sends the message with this number, which is its body and its UNIQ_KEY. */
void send_numbered(struct pair *pair, const char *topic, int number, const char *properties,
                   answer_callback answered);
int number_of(const struct record *record);
/* Lets time pass, with replication keeping up. */
void run_healthy(struct pair *pair, int64_t ms);

struct stored {
    int copies;
    int64_t store_ms;
    int64_t queue_offset;
};
/* What queue 0 holds of each number, which must be the same on both nodes. */
void read_stored(struct pair *pair, const char *topic, struct stored stored[STEPS]);
