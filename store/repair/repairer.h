/* store/repair/repairer.h: the list of the log's damage, and its repair with bytes that a fetcher
 * brings from other replicas. It also lends them its own.
 *
 * Threads: the loop's, where every callback runs too, never from inside the call that asked for it.
 *          The disk's work goes to the one thread that also cuts and deletes segments. */
#pragma once

#include "common/net/workers.h"
#include "store/repair/disk_repair.h"
#include "store/store.h"

struct repairer;

/* The log as its owner sees it now. */
struct repairer_view {
    uint64_t first;
    uint64_t end;
    struct log_anchor last;
    bool is_being_cut;
};

struct repairer_owner {
    struct commitlog *log;
    const char *root;
    struct workers *chores;
    struct repairer_view (*view)(void *arg);
    void (*repaired)(void *arg, uint64_t end); /* A damage is gone. May be NULL. */
    void *arg;
};

struct repairer *repairer_new(struct loop *loop, struct repairer_owner owner);
/* Ends the waits and starts no more work. The chores must end between this and repairer_free. */
void repairer_stop(struct repairer *repairer);
void repairer_free(struct repairer *repairer);
struct repair_stats *repairer_stats(struct repairer *repairer);
/* Adds what was found and repaired. */
void repair_stats_add(struct repair_stats *sum, const struct repair_stats *more);
struct repairer *store_repairer(const struct store *store);

/* Finding damage. */

enum suspicion {
    SUSPICION_PENDING, /* It is being looked at, or fetched. */
    SUSPICION_DAMAGED, /* And no good copy is at hand. */
    SUSPICION_UNFOUNDED,
};
/* For an offset at which a good record was expected. */
enum suspicion repairer_suspect(struct repairer *repairer, uint64_t offset);
/* Straight after SUSPICION_PENDING. ready runs exactly once, when asking again will get further. */
void repairer_wait(struct repairer *repairer, uint64_t offset, callback ready, void *arg);
bool repairer_has_waiters(const struct repairer *repairer);
void repairer_add(struct repairer *repairer, const struct log_damage *damage);
/* Before the log is cut or replaced: what is known or under way no longer counts. */
void repairer_forget(struct repairer *repairer);
/* Rises with each repairer_forget. */
uint64_t repairer_generation(const struct repairer *repairer);
/* Whether all damage that is left has been given up as final. */
bool repairer_is_at_rest(const struct repairer *repairer);
/* The damage that covers this offset, or NULL. */
const struct log_damage *repairer_damage_at(const struct repairer *repairer, uint64_t offset);

/* Fetching: one damage at a time, from repairer_take to a good offer or repairer_give_up. */

/* wanted runs when repairer_take may have something. stopped, which may be NULL, runs
 * inside repairer_stop. NULL for both removes the fetcher. */
void repairer_set_fetcher(struct repairer *repairer, callback wanted, callback stopped, void *arg);
bool repairer_take(struct repairer *repairer, struct disk_repair_request *request);
/* Copies the repair. done runs exactly once, and after an error the damage is still taken. */
void repairer_offer(struct repairer *repairer, struct disk_repair disk_repair, const char *source,
                    void (*done)(void *arg, const struct error *err), void *arg);
/* It is tried again later in any case. Final means that every replica has answered. */
void repairer_give_up(struct repairer *repairer, const char *why, bool is_final);

/* done runs exactly once. With system_code EAGAIN, asking again soon may succeed. */
void repairer_lend(struct repairer *repairer, const struct disk_repair_request *request,
                   void (*done)(void *arg, struct disk_repair disk_repair, const struct error *err),
                   void *arg);
