#include "ha/freshness.h"

#include "common/log.h"
#include "ha/driver.h"

static struct history history_of(const struct replica *replica)
{
    struct log_view log = driver_log_view(replica);
    return history_of_log(&log);
}

void replica_note_deletion(struct replica *replica)
{
    struct history ours = history_of(replica);
    replica->freshness.last_deletion = history_mark(&ours, ours.end);
}

void replica_note_applied_deletion(struct replica *replica)
{
    struct history ours = history_of(replica);
    replica->freshness.last_deletion = history_mark(&ours, store_ends(replica->store).applied);
}

uint64_t replica_fresh_end(const struct replica *replica)
{
    if (replica->status->role != HA_MASTER)
        return 0;
    struct history ours = history_of(replica);
    struct log_mark deletion = replica->freshness.last_deletion;
    if (epoch_compare(deletion.epoch, history_last_epoch(&ours)) != 0)
        return replica->status->epoch_end;
    /* What is not applied here may never reach a slave. */
    uint64_t end = MIN_OF(deletion.end, store_ends(replica->store).applied);
    return MAX_OF(replica->status->epoch_end, end);
}

struct log_mark replica_last_deletion(const struct replica *replica)
{
    struct history ours = history_of(replica);
    struct log_mark own = replica->freshness.last_deletion;
    struct log_mark heard = replica->freshness.heard_deletion;
    uint64_t end = MAX_OF(history_holds(&ours, own) ? own.end : 0,
                          history_holds(&ours, heard) ? heard.end : 0);
    return history_mark(&ours, MIN_OF(end, store_ends(replica->store).applied));
}

static bool is_news(const struct freshness *freshness, const struct witness *witness)
{
    int order = epoch_compare(witness->epoch, freshness->needed.epoch);
    return order > 0 || (order == 0 && witness->fresh_end > freshness->needed.end);
}

void replica_hear_witness(struct replica *replica, const struct witness *witness)
{
    if (is_news(&replica->freshness, witness))
        replica_take_witness(replica, witness);
}

/* A nameserver that has lost its files or was restored does not undo what it said, but a live
 * master does. */
void replica_take_witness(struct replica *replica, const struct witness *witness)
{
    struct freshness *freshness = &replica->freshness;
    struct history ours = history_of(replica);
    freshness->has_heard = true;
    freshness->lacks_witness = !witness->log_id || witness_is_foreign(witness, &ours);
    bool has_master = replica->status->following || replica->status->role == HA_MASTER;
    if (!freshness->lacks_witness && (has_master || is_news(freshness, witness))) {
        freshness->needed = (struct log_mark){witness->epoch, witness->fresh_end};
        freshness->heard_deletion = witness->deletion;
    } else if (replica->status->following) {
        freshness->needed = (struct log_mark){0};
    }
}

static bool may_lack_records(const struct replica *replica)
{
    const struct freshness *freshness = &replica->freshness;
    struct log_mark needed = freshness->needed;
    bool lacks_witness =
        freshness->has_heard ? freshness->lacks_witness : replica->decider_settings.has_nameservers;
    bool is_unproven = lacks_witness && !freshness->has_met_master;
    if ((!needed.end && !is_unproven) || replica->status->role == HA_MASTER)
        return false;
    struct history ours = history_of(replica);
    /* Nobody can say what happened while it was down. Apache's master has no witness to miss. */
    if (is_unproven && history_log_id(&ours) && !replica->status->under_apache)
        return true;
    /* A later master may have given that place up. A mere restart can be that of a stale copy. */
    if (!needed.end || history_last_epoch(&ours).term > needed.epoch.term)
        return false;
    /* A log whose epochs were lost with its checkpoints can only be judged by its length. */
    bool lacks_place = history_log_id(&ours) && !history_holds(&ours, needed);
    return lacks_place || store_ends(replica->store).applied < needed.end;
}

bool replica_refresh_freshness(struct replica *replica)
{
    struct freshness *freshness = &replica->freshness;
    const struct decider_status *status = replica->status;
    freshness->has_met_master |= status->role == HA_MASTER || status->has_caught_up;
    /* Every start is stale for a moment, which should change no route. Nor should each try of a
     * slave that connects and cannot copy. */
    bool is_cut_off = freshness->has_heard && (!status->following || freshness->is_cut_off) &&
                      status->is_slave &&
                      (read_lease_is_lost(replica) || may_lack_records(replica));
    if (is_cut_off == freshness->is_cut_off)
        return false;
    freshness->is_cut_off = is_cut_off;
    if (is_cut_off && store_ends(replica->store).appended > 0)
        log_info("this node may lack a deletion or a master's start, so it serves no consumers "
                 "until it has caught up or is promoted");
    return true;
}

bool replica_is_stale(const struct replica *replica)
{
    return !read_lease_holds(replica) || may_lack_records(replica);
}

bool replica_can_verify_witness(const struct replica *replica)
{
    return read_lease_is_renewed(replica) && !may_lack_records(replica);
}

bool replica_is_cut_off(const struct replica *replica)
{
    return replica->freshness.is_cut_off;
}
