/* node/journal.h: how features append to the log. It admits appends only on a master, and turns
 * refusals and commit outcomes into answers. The loop's thread only. */
#pragma once

#include "common/remoting/server.h"
#include "ha/replica.h"
#include "store/store.h"

struct journal {
    struct loop *loop;
    struct store *store;
    struct replica *replica;
    struct access *access;
};

/* A response code with its cause. */
struct refusal {
    int code;
    struct error why;
};

/* Returns false, so that a failing function can end with it. */
bool refuse(struct refusal *refusal, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void reply_refusal(struct request *request, const struct refusal *refusal);

bool journal_is_master(const struct journal *journal);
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
void journal_when_applied(const struct journal *journal,
                          void (*done)(void *arg, const struct refusal *refusal), void *arg);
/* Takes the request, and answers it with plain success at that point. */
void journal_reply_when_applied(const struct journal *journal, struct request *request);
