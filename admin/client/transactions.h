/* admin/client/transactions.h: the transactions that have no outcome, and giving them one. Threads
 * and ownership as in search.h. */
#pragma once

#include "admin/client/search.h"

/* A zeroed one is empty. */
struct open_transactions {
    int64_t undecided;
    int64_t given_up;
    struct message_list oldest; /* Their stored records, oldest first, for message_list_free. */
};

/* Counts all, and lists up to limit. */
bool inquire_transactions(struct asker asker, const struct group_list *cluster, size_t limit,
                          struct open_transactions *out, struct error *err);

/* Borrows from a listed record. */
struct transaction_facts {
    struct bytes topic;
    struct bytes producer_group;
    bool is_given_up;
    int64_t checks; /* By the present master, of an undecided one. */
};
struct transaction_facts transaction_facts(const struct record *record);
/* As message_put_json, around the message: "state", "topic", "producerGroup", "checks", "message".
 */
void transaction_put_json(struct buffer *out, const struct found_message *transaction,
                          size_t max_body_bytes);

/* Adds the open transactions that have this id or offset id, oldest first. */
bool find_open_transactions(struct asker asker, const struct group_list *cluster, const char *id,
                            struct message_list *out, struct error *err);

enum settlement {
    SETTLE_CHECK, /* Asks a producer again, and starts the count of checks afresh. */
    SETTLE_COMMIT,
    SETTLE_ROLL_BACK,
};
bool settle_transaction(struct asker asker, const struct group_list *cluster,
                        const struct found_message *transaction, enum settlement settlement,
                        struct error *err);
