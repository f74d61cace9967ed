/* node/broker/transaction/transactions.h: parks half messages, carries out decisions, and asks
 * producers about the undecided. A commit and its mark are one atomic append, so it happens once.
 */
#pragma once

#include "node/broker/consume/clients.h"
#include "node/broker/transaction/halves.h"

#define UNDECIDED_MAX 500000

struct transactions;

struct transactions *transactions_new(const struct journal *journal, struct access *access,
                                      const struct node_settings *settings,
                                      const struct metadata *metadata,
                                      const struct clients *clients);
void transactions_free(struct transactions *transactions);

/* Readdresses a transactional send as a half message, and gives it its transaction id. */
bool transactions_park(struct transactions *transactions, struct send *send,
                       struct refusal *refusal);
/* Whether the half at the record's two offsets still waits for a decision. */
bool transactions_is_undecided(const struct transactions *transactions,
                               const struct record *record);
/* Authorizes the half's topic. */
void transactions_end(struct transactions *transactions, const struct caller *caller,
                      const struct transaction_end *end, done_callback done, void *arg);
void transactions_resume(struct transactions *transactions, uint64_t offset, done_callback done,
                         void *arg);
/* Makes a check of the half due, and starts its count of checks afresh. */
bool transactions_check_soon(struct transactions *transactions, struct half_id id,
                             struct refusal *refusal);

struct transaction_counts {
    uint64_t undecided;
    uint64_t given_up; /* Retained, and still open. */
    int64_t oldest_ms; /* The store time of the first that is undecided, or 0. */
};
struct transaction_counts transactions_count(const struct transactions *transactions);
/* The first undecided half at or past the queue offset, or NULL. The others follow by its link. */
const struct half *transactions_first_from(const struct transactions *transactions,
                                           uint64_t queue_offset);
/* Visits the log offsets of the given-up records that are no longer open: they were taken up again,
 * or their topic was deleted. Only a master knows the second kind. */
void transactions_each_closed(const struct transactions *transactions,
                              void (*visit)(void *arg, uint64_t offset), void *arg);

/* Stages the offsets from which Apache RocketMQ could take the undecided over. */
void transactions_note_progress(struct transactions *transactions);
