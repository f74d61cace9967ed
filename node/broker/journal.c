#include "node/broker/journal.h"

#include "common/clock.h"
#include "common/memory.h"
#include "ha/freshness.h"

bool journal_is_master(const struct journal *journal)
{
    return replica_role(journal->replica) == ROLE_MASTER;
}

bool journal_admits_reads(const struct journal *journal, struct refusal *refusal)
{
    return !replica_is_stale(journal->replica) ||
           refuse(refusal, REASON_NOT_MASTER,
                  "this node may hold messages that its group has deleted, so it serves none for "
                  "now; see 'gantry status'");
}

bool journal_admits(const struct journal *journal, struct refusal *refusal)
{
    refusal->reason = REASON_NOT_WRITABLE;
    if (!store_takes_own_records(journal->store, &refusal->why))
        return false;
    refusal->reason = REASON_NOT_MASTER;
    return replica_may_append(journal->replica, &refusal->why);
}

bool journal_admits_sends(const struct journal *journal, struct refusal *refusal)
{
    if (!journal_admits(journal, refusal))
        return false;
    refusal->reason = REASON_NOT_WRITABLE;
    return replica_has_room(journal->replica, &refusal->why);
}

bool journal_append(const struct journal *journal, struct record *records, size_t count,
                    struct refusal *refusal)
{
    if (!journal_admits(journal, refusal))
        return false;
    enum append_result result = store_append(journal->store, records, count, &refusal->why);
    refusal->reason = result == APPEND_ILLEGAL      ? REASON_MESSAGE_TOO_LARGE
                      : result == APPEND_OVERLOADED ? REASON_OVERLOADED
                                                    : REASON_NOT_WRITABLE;
    return result == APPEND_OK;
}

bool journal_append_own(const struct journal *journal, struct bytes topic, struct bytes body,
                        struct refusal *refusal)
{
    struct record record = {.topic = topic, .body = body, .born_ms = wall_ms()};
    return journal_append(journal, &record, 1, refusal);
}

struct apply_wait {
    struct commit_waiter waiter;
    done_callback done;
    void *arg;
};

static void finish_apply_wait(struct commit_waiter *waiter, enum commit_outcome outcome)
{
    struct apply_wait *wait = CONTAINER_OF(waiter, struct apply_wait, waiter);
    if (outcome == COMMIT_FLUSH_TIMEOUT || outcome == COMMIT_ABANDONED) {
        struct refusal refusal;
        refuse(&refusal, REASON_IN_DOUBT, "the change may or may not be kept: %s",
               outcome == COMMIT_FLUSH_TIMEOUT ? "the disk did not sync in time"
                                               : "this node stopped leading before it confirmed");
        wait->done(wait->arg, &refusal);
    } else {
        wait->done(wait->arg, NULL);
    }
    free(wait);
}

void journal_when_applied(const struct journal *journal, done_callback done, void *arg)
{
    struct apply_wait *wait = NEW(struct apply_wait);
    *wait = (struct apply_wait){.waiter.done = finish_apply_wait, .done = done, .arg = arg};
    store_wait(journal->store, &wait->waiter);
}

void journal_finish(const struct journal *journal, bool has_appended, const struct refusal *refusal,
                    done_callback done, void *arg)
{
    if (has_appended)
        journal_when_applied(journal, done, arg);
    else
        done(arg, refusal);
}
