/* node/broker/admission.h: the one step before every call of a client: serve it here, forward it to
 * the master, hold it, or refuse it. It also says when to stop reading from senders.
 *
 * Stock clients learn of a new master only every 30 s. So with forwarding on, any other node passes
 * a call that needs the master to it, one hop, and holds it through a short election. With it off
 * it does so only for courtesy_ms after it has handed over. Calls that append are numbered, so that
 * one which is forwarded again is stored once. The loop's thread only. */
#pragma once

#include "common/forward_id.h"
#include "node/broker/journal.h"

/* Within the 3 s that clients give a send. */
#define ADMISSION_HOLD_MS 2500
#define ADMISSION_MAX_BYTES (64 << 20)
/* Of the sends under one quota. Past a quarter of it, an adapter should slow their senders. */
#define ADMISSION_SHARE_MAX_BYTES (32 << 20)

enum call_trait {
    CALL_MASTER_ONLY = 1,
    /* Goes to the master where calls are forwarded, and is served here otherwise. */
    CALL_MASTER_FIRST = 2,
    CALL_ALWAYS_FORWARDED = 4, /* On fixed roles too. */
    CALL_APPENDS = 8,
    CALL_FROM_PRODUCER = 16,
    CALL_WAS_FORWARDED = 32, /* By another node, to this one. */
    CALL_FROM_CLIENT = 64,   /* A producer's or a consumer's. */
};

struct admission;

struct admission *admission_new(const struct journal *journal, bool forwards, int64_t courtesy_ms);
/* Refuses what is held, and every call from now on. */
void admission_stop(struct admission *admission);
void admission_free(struct admission *admission);

/* What the nameservers say of this node's group. Clients keep a deleted topic's last route, so
 * leaving the routes is not enough to keep them from a group that was forgotten. */
enum route_standing {
    STANDING_GOOD,
    STANDING_UNASKED, /* Only a slave serves clients yet. */
    STANDING_FORGOTTEN,
};
/* It starts as good. */
void admission_set_standing(struct admission *admission, enum route_standing standing);
/* Whether that lets it serve producers and consumers. */
bool admission_check_standing(const struct admission *admission, struct refusal *refusal);

enum admission_verdict {
    ADMISSION_SERVE,
    ADMISSION_WAIT, /* Keep the call, and give it to admission_wait. */
    ADMISSION_REFUSE,
};
enum admission_verdict admission_check(struct admission *admission, unsigned traits,
                                       struct refusal *refusal);

struct waiting_call;

/* The adapter's part. The id's relay is 0 for a call that has no number. */
struct waiting_call_type {
    /* These two give the call back. It is served without another check. */
    void (*serve)(struct waiting_call *call, struct forward_id id);
    void (*refuse)(struct waiting_call *call, const struct refusal *refusal);
    /* Sends it to the master, and later calls admission_retry or admission_finish. */
    void (*forward)(struct waiting_call *call, struct forward_id id);
};

/* Embed it, and set the first four members. */
struct waiting_call {
    const struct waiting_call_type *type;
    unsigned traits;
    size_t bytes;
    /* NULL, or the quota's own count of bytes. The master may keep such sends waiting, which must
     * not push back on other senders. */
    size_t *share;

    uint64_t number;
    int64_t deadline_ms;
    bool is_numbered; /* A master may have seen it with an id. */
    TAILQ_ENTRY(waiting_call) link;
    TAILQ_ENTRY(waiting_call) append_link;
};
/* Refuses a call whose share is used up. Takes NULL too. */
bool admission_check_share(const size_t *share, struct refusal *refusal);
void admission_wait(struct admission *admission, struct waiting_call *call);
/* For a forwarded call that got no answer, or that its receiver did nothing with. False if it is
 * too late to hold it again, and then the adapter finishes it. */
bool admission_retry(struct admission *admission, struct waiting_call *call);
/* Gives a forwarded call back to the adapter, to be answered. */
void admission_finish(struct admission *admission, struct waiting_call *call);

/* Adapters stay until after admission_stop. */
struct admission_watcher {
    /* The address to forward to from now on, or NULL. Calls on their way to another must fail. */
    void (*master_changed)(void *arg, const char *address);
    /* While held, calls that append should be left unread on their connections. */
    void (*hold_appends)(void *arg, bool held);
    void *arg;
};
void admission_watch(struct admission *admission, struct admission_watcher watcher);

/* Whether this node has taken sends as master, and has a courtesy to extend to their senders. */
bool admission_owes_producers(const struct admission *admission);
/* What is left of courtesy_ms since this node last handed over. */
int64_t admission_courtesy_left_ms(const struct admission *admission);
/* Whether some forwarded or held call that appends has no answer yet. */
bool admission_is_busy(const struct admission *admission);
