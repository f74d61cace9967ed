/* node/broker/transaction/transactions.h: parks half messages, carries out decisions, and asks
 * producers about the undecided. A commit and its mark are one atomic append, so it happens once.
 */
#pragma once

#include "node/broker/consume/clients.h"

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
/* Stages the offsets from which Apache RocketMQ could take the undecided over. */
void transactions_note_progress(struct transactions *transactions);
