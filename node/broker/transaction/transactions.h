/* node/broker/transaction/transactions.h: parks half messages, carries out decisions, and asks
 * producers about the undecided. A commit and its mark are one atomic append, so it happens once.
 */
#pragma once

#include "node/broker/consume/clients.h"
#include "node/broker/send/produce.h"

#define UNDECIDED_MAX 500000

struct transactions;

struct transactions *transactions_new(const struct metadata *metadata, struct produce *produce,
                                      const struct clients *clients, struct server *server);
void transactions_free(struct transactions *transactions);
/* Stages the offsets from which Apache RocketMQ could take the undecided over. */
void transactions_note_progress(struct transactions *transactions);
