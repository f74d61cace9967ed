/* node/broker/quota/quotas.h: the quotas that this node enforces, and what each account has used.
 * They are the cluster's definitions, but each node counts only its own traffic, in memory.
 *
 * A rate is kept as the time until which it has been paid for. That time may run a second ahead of
 * the steady clock, which allows a burst. Past that, sends (send_turns.h) and reads (consume/)
 * wait. The loop's thread only. */
#pragma once

#include "common/quota.h"
#include "common/table.h"
#include "node/broker/caller.h"
#include "node/broker/state/shared.h"

#define QUOTA_BURST_NS INT64_C(1000000000)
/* Leaves time for the commit within the 3 s that clients give a send. */
#define QUOTA_WAIT_MAX_MS 2000

struct quotas;

struct quota_use {
    uint64_t amounts[QUOTA_RATE_COUNT];
    uint64_t delayed; /* Requests. */
    uint64_t delay_ns;
    uint64_t refused;
};

/* A topic or group that has had a quota, or an account that has been seen. It lasts as long as the
 * quotas do. */
struct quota_subject {
    struct quota quota;
    int64_t paid_until_ns[QUOTA_RATE_COUNT];
    size_t connections;
    size_t topics;
    struct quota_use use;    /* Of an account, under whichever quota. */
    uint64_t times_exceeded; /* Requests that this quota has delayed or refused. */

    size_t waiting_sends;
    size_t waiting_bytes;
    size_t forwarded_bytes;
    TAILQ_HEAD(, read_turn) readers; /* The longest waiting first. */
    struct timer *readers_timer;     /* NULL until one has waited. */
};

/* Those that a request counts against, by kind. Any may be NULL. */
struct quota_subjects {
    struct quota_subject *of[QUOTA_KIND_COUNT];
};

/* access may be NULL. */
struct quotas *quotas_new(struct shared *shared, struct access *access);
/* Once no request waits. */
void quotas_free(struct quotas *quotas);

/* Appends a change, for shared_finish. */
bool quotas_change(struct quotas *quotas, const struct caller *caller, struct quota change,
                   struct refusal *refusal);
/* The documents, as the items of an array. */
void quotas_write_all(const struct quotas *quotas, struct buffer *out);
/* Subjects by name. */
const struct table *quotas_subjects(const struct quotas *quotas, enum quota_kind kind);

/* NULL for NO_BYTES. */
struct quota_subject *quotas_account(struct quotas *quotas, struct bytes account);
/* Any name may be NO_BYTES. False if there is no subject, and so nothing to count. */
bool quotas_find(struct quotas *quotas, struct bytes topic, struct bytes group,
                 struct bytes account, struct quota_subjects *out);

/* In these, rate is QUOTA_SEND_MESSAGES or QUOTA_RECEIVE_MESSAGES, and stands for its bytes too. */

/* From when the subject allows more. 0 if it has never been limited. */
int64_t quota_next_turn_ns(const struct quota_subject *subject, enum quota_limit rate);
void quotas_charge(const struct quota_subjects *subjects, enum quota_limit rate, uint64_t messages,
                   uint64_t bytes);
/* Starts a timer for a time of the steady clock. It may still fire a little early. */
void timer_once_at(struct timer *timer, int64_t at_ns);

/* Counts a connection, known by any address in memory, for the caller's account until it is dropped
 * or another account uses it. Refuses one too many, unless that is an admin's. */
bool quotas_admit_connection(struct quotas *quotas, const void *connection,
                             const struct caller *caller, struct refusal *refusal);
void quotas_drop_connection(struct quotas *quotas, const void *connection);
