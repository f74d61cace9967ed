#include "ha/freshness.h"

#include "ha/driver.h"

static struct history history_of(const struct replica *replica)
{
    struct log_view log = driver_log_view(replica);
    return (struct history){log.epochs, log.epoch_count, log.first, log.appended};
}

void replica_note_topic_removal(struct replica *replica)
{
    struct history ours = history_of(replica);
    replica->last_removal = history_mark(&ours, store_ends(replica->store).applied);
}

uint64_t replica_fresh_end(const struct replica *replica)
{
    if (replica->status->role != HA_MASTER)
        return 0;
    struct history ours = history_of(replica);
    bool is_in_epoch = epoch_compare(replica->last_removal.epoch, history_last_epoch(&ours)) == 0;
    return MAX_OF(replica->status->epoch_end, is_in_epoch ? replica->last_removal.end : 0);
}

/* Nameservers may lag, so only the newest word counts. */
void replica_hear_witness(struct replica *replica, const struct witness *witness)
{
    struct history ours = history_of(replica);
    int order = epoch_compare(witness->epoch, replica->fresh_from.epoch);
    if (witness->fresh_end && !witness_is_foreign(witness, &ours) &&
        (order > 0 || (order == 0 && witness->fresh_end > replica->fresh_from.end)))
        replica->fresh_from = (struct log_mark){witness->epoch, witness->fresh_end};
}

bool replica_is_stale(const struct replica *replica)
{
    struct log_mark needed = replica->fresh_from;
    if (!needed.end)
        return false;
    struct history ours = history_of(replica);
    struct epoch last = history_last_epoch(&ours);
    /* A later master may have given that place up. A mere restart can be that of a stale copy. */
    if (last.term > needed.epoch.term ||
        (replica->status->role == HA_MASTER && epoch_compare(last, needed.epoch) >= 0))
        return false;
    /* A log whose epochs were lost with its checkpoints can only be judged by its length. */
    bool lacks_place = history_log_id(&ours) && !history_holds(&ours, needed);
    return lacks_place || store_ends(replica->store).applied < needed.end;
}
