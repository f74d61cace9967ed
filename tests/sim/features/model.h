/* A feature's clients: what they ask, what they remember of the answers, and what must follow. */
#pragma once

#include <stdlib.h>

#include "tests/sim/features/pair.h"
#include "tests/unit/store/rig.h"

#define STEPS 300
#define NO_ANSWER (-1)
#define GROUP "sim_group"

struct model {
    const char *topic;
    const char *attributes;
    void (*reset)(void);
    /* One request, at most, and one new message. */
    void (*act)(struct pair *pair);
    /* After the last fault: brings everything to an end, and judges it. Returns how many times the
     * guarantee was put to the test. */
    int (*finish)(struct pair *pair);
};
extern const struct model delay_model, transaction_model, lock_model, pop_model, duplicate_model,
    forward_model, deletion_model, consumer_model;

#define EXPECT(pair, condition, what)                                                              \
    if (!(condition))                                                                              \
    fail_msg("%s; replay with SIM_SEED=%d", what, (int)(pair)->seed)

/* response is NULL, and code is NO_ANSWER, where the connection was lost. */
typedef void (*answer_callback)(struct pair *pair, int number, int code,
                                const struct frame *response);
void ask(struct pair *pair, int code, const struct fields *fields, const char *body, int number,
         answer_callback answered);
void ask_with(struct pair *pair, int code, const struct fields *fields, struct bytes body,
              int number, answer_callback answered);
/* Over any connection. It waits for the answer, so the request must need no replication. */
void ask_on(struct pair *pair, struct client *client, int code, const struct fields *fields,
            int number, answer_callback answered);
void commit_half(struct pair *pair, int64_t queue_offset, int64_t log_offset, int number,
                 answer_callback answered);
/* Of the last message that a send's answer names. */
int64_t log_offset_in(const struct frame *response);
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
