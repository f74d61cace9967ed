#include "node/cluster/drain.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"

#define CHECK_MS 50

struct drain {
    const struct journal *journal;
    const struct admission *admission;
    struct timer *timer;
    int64_t master_seen_ms;
    callback done;
    void *arg;
};

/* A node that leads again has failed to hand over, and one with no master can forward nothing. */
static void check(void *arg)
{
    struct drain *drain = arg;
    const struct replica *replica = drain->journal->replica;
    struct error ignored;
    int64_t now_ms = steady_ms();
    if (replica_role(replica) == ROLE_SLAVE && replica_master_address(replica))
        drain->master_seen_ms = now_ms;
    if (admission_courtesy_left_ms(drain->admission) > 0 &&
        !replica_may_append(replica, &ignored) &&
        now_ms - drain->master_seen_ms < ADMISSION_HOLD_MS)
        timer_once(drain->timer, CHECK_MS);
    else
        drain->done(drain->arg);
}

struct drain *drain_start(const struct journal *journal, const struct admission *admission,
                          callback done, void *arg)
{
    struct error ignored;
    if (!admission_owes_producers(admission))
        return NULL;
    replica_hand_over(journal->replica);
    int64_t left_ms = admission_courtesy_left_ms(admission);
    if (left_ms <= 0 || replica_may_append(journal->replica, &ignored))
        return NULL;
    log_info("forwarding to the new master for %d s, while clients learn of it; signal again to "
             "stop now",
             (int)((left_ms + 999) / 1000));
    struct drain *drain = NEW(struct drain);
    *drain = (struct drain){journal,     admission, timer_new(journal->loop, check, drain),
                            steady_ms(), done,      arg};
    timer_once(drain->timer, CHECK_MS);
    return drain;
}

void drain_free(struct drain *drain)
{
    if (drain)
        timer_free(drain->timer);
    free(drain);
}
