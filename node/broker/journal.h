/* node/broker/journal.h: how modules append to the log. It admits appends only on a master, and
 * gives reasons for refusals and commit outcomes. The loop's thread only. */
#pragma once

#include "ha/replica.h"
#include "node/broker/leader_watch.h"
#include "node/broker/reason.h"
#include "store/store.h"

struct journal {
    struct loop *loop;
    struct store *store;
    struct replica *replica;
    struct leader_watch *leader_watch;
};

bool journal_is_master(const struct journal *journal);
/* Whether this node may show messages to anyone; see ha/freshness.h. */
bool journal_admits_reads(const struct journal *journal, struct refusal *refusal);
/* The broker's own records, which go on when the group is full. */
bool journal_admits(const struct journal *journal, struct refusal *refusal);
/* A client's new messages. journal_append does not ask this. */
bool journal_admits_sends(const struct journal *journal, struct refusal *refusal);
bool journal_append(const struct journal *journal, struct record *records, size_t count,
                    struct refusal *refusal);
/* Appends a record of our own to queue 0 of a system topic. */
bool journal_append_own(const struct journal *journal, struct bytes topic, struct bytes body,
                        struct refusal *refusal);

/* Calls back once all that was appended so far is applied, with refusal NULL, or is in doubt. On
 * fixed roles a missing slave does not hold it back. */
void journal_when_applied(const struct journal *journal, done_callback done, void *arg);
/* The end of most operations: that if it has appended, and otherwise its refusal at once. */
void journal_finish(const struct journal *journal, bool has_appended, const struct refusal *refusal,
                    done_callback done, void *arg);
