/* store/mend/mender.h: the list of the log's damage, and its repair with bytes that a fetcher
 * brings from other replicas. It also lends them its own.
 *
 * Threads: the loop's, where every callback runs too, never from inside the call that asked for it.
 *          The disk's work goes to the one thread that also cuts and deletes segments. */
#pragma once

#include "common/net/workers.h"
#include "store/mend/patch.h"
#include "store/store.h"

struct mender;

/* The log as its owner sees it now. */
struct mender_view {
    uint64_t first;
    uint64_t end;
    struct log_anchor last;
    bool is_being_cut;
};

struct mender_owner {
    struct commitlog *log;
    const char *root;
    struct workers *chores;
    struct mender_view (*view)(void *arg);
    void (*mended)(void *arg, uint64_t end); /* A damage is gone. May be NULL. */
    void *arg;
};

struct mender *mender_new(struct loop *loop, struct mender_owner owner);
/* Ends the waits and starts no more work. The chores must end between this and mender_free. */
void mender_stop(struct mender *mender);
void mender_free(struct mender *mender);
struct repair_stats *mender_stats(struct mender *mender);
/* Adds what was found and repaired. */
void repair_stats_add(struct repair_stats *sum, const struct repair_stats *more);
struct mender *store_mender(const struct store *store);

/* Finding damage. */

enum suspicion {
    SUSPICION_PENDING, /* It is being looked at, or fetched. */
    SUSPICION_DAMAGED, /* And no good copy is at hand. */
    SUSPICION_UNFOUNDED,
};
/* For an offset at which a good record was expected. */
enum suspicion mender_suspect(struct mender *mender, uint64_t offset);
/* Straight after SUSPICION_PENDING. ready runs exactly once, when asking again will get further. */
void mender_wait(struct mender *mender, uint64_t offset, callback ready, void *arg);
bool mender_has_waiters(const struct mender *mender);
void mender_add(struct mender *mender, const struct log_damage *damage);
/* Before the log is cut or replaced: what is known or under way no longer counts. */
void mender_forget(struct mender *mender);
/* Rises with each mender_forget. */
uint64_t mender_generation(const struct mender *mender);
/* Whether all damage that is left has been given up as final. */
bool mender_is_at_rest(const struct mender *mender);
/* The damage that covers this offset, or NULL. */
const struct log_damage *mender_damage_at(const struct mender *mender, uint64_t offset);

/* Fetching: one damage at a time, from mender_take to a good offer or mender_give_up. */

/* wanted runs when mender_take may have something. stopped, which may be NULL, runs
 * inside mender_stop. NULL for both removes the fetcher. */
void mender_set_fetcher(struct mender *mender, callback wanted, callback stopped, void *arg);
bool mender_take(struct mender *mender, struct patch_request *request);
/* Copies the patch. done runs exactly once, and after an error the damage is still taken. */
void mender_offer(struct mender *mender, struct patch patch, const char *source,
                  void (*done)(void *arg, const struct error *err), void *arg);
/* It is tried again later in any case. Final means that every replica has answered. */
void mender_give_up(struct mender *mender, const char *why, bool is_final);

/* done runs exactly once. With system_code EAGAIN, asking again soon may succeed. */
void mender_lend(struct mender *mender, const struct patch_request *request,
                 void (*done)(void *arg, struct patch patch, const struct error *err), void *arg);
