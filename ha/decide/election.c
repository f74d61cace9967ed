/* When a slave gives up on its master and stands (rules 5 and 13). */
#include <inttypes.h>

#include "ha/decide/internal.h"

bool election_is_member(const struct decider *d)
{
    const struct member *member = group_record_member(&d->status.record, d->state.node_id);
    return member && member->incarnation == d->state.incarnation;
}

void election_on_life(struct decider *d)
{
    d->election.alive_ms = d->now_ms;
    d->election.gone = false;
}

void election_on_new_epoch(struct decider *d)
{
    struct election *election = &d->election;
    election_on_life(d);
    poll_end(d);
    election->invited = election->was_ready = false;
    election->churn++;
    election->backoff_ms = 0;
    if (election->churn > 2) {
        uint64_t base_ms = (uint64_t)125 << MIN_OF(election->churn - 3, 5);
        election->backoff_ms = (int64_t)(base_ms + draw_id(d) % base_ms);
    }
}

static void note_gone(struct decider *d)
{
    if (d->election.gone)
        return;
    d->election.gone = true;
    d->election.gone_ms = d->now_ms;
}

void election_on_refused(struct decider *d, const struct hello *peer)
{
    const struct group_record *record = &d->status.record;
    /* The winner of an election may not have heard of it yet. */
    bool unaware =
        peer && peer->boot_nonce == record->boot_nonce && peer->promised.term < record->epoch;
    if (!unaware)
        note_gone(d);
}

static bool is_time_to_stand(struct decider *d)
{
    const struct group_record *record = &d->status.record;
    struct election *election = &d->election;
    int64_t silence_ms = d->settings.silence_ms;
    if (election->invited)
        return true;
    if (record->master_id == d->state.node_id) {
        /* A restarted master stands at once. One that resigned lets the others go first. */
        note_gone(d);
        bool resigned = record->boot_nonce == d->boot_nonce;
        return d->now_ms >= election->gone_ms + election->backoff_ms + (resigned ? silence_ms : 0);
    }
    /* A master that the nameservers still hear gets time to drop us instead. */
    int64_t due_ms = election->gone
                         ? election->gone_ms
                         : election->alive_ms + silence_ms * (election->master_heard ? 2 : 1);
    return d->now_ms >= due_ms + election->backoff_ms;
}

static void stand(struct decider *d)
{
    struct group_record next = d->status.record;
    /* Also in a handover: the old master may be stopping, and otherwise rejoins at once. */
    bool needs_its_word =
        !vouching_is_sure(d) && (d->election.poll.master_answered || !poll_has_witnesses(d));
    if (next.master_id != d->state.node_id && !needs_its_word &&
        (next.member_count > next.min_in_sync || WEAKENED(WEAK_NO_FLOOR)))
        in_sync_remove(&next, next.master_id);
    for (size_t i = 0; i < next.member_count; i++)
        if (next.members[i].node_id == d->state.node_id)
            next.members[i] = own_member(d);
    next.epoch++;
    next.master_id = d->state.node_id;
    next.boot_nonce = d->boot_nonce;
    emit_note(d, step_text(d, "standing for epoch %" PRIu64, next.epoch));
    d->status.role = HA_CANDIDATE;
    control_propose(d, &next);
}

const char *election_obstacle(const struct decider *d)
{
    if (!d->status.record.version || d->control.health != RECORD_GOOD ||
        d->now_ms - d->election.alive_ms <= 2 * d->settings.silence_ms)
        return NULL;
    if (election_is_member(d))
        return vouching_lacks_witnessed(d)
                   ? "the nameserver knows of acknowledged messages that this node lacks, as after "
                     "a restore; start a node that has them, or run gantry recover to give them up"
                   : NULL;
    return "the master is down, and this node is not in the in-sync set, so it may lack "
           "acknowledged messages; start a node that is, or run gantry recover";
}

void election_advance(struct decider *d)
{
    struct election *election = &d->election;
    if (d->control.swapping || d->command.kind != COMMAND_NONE)
        return;
    if (!election_is_member(d) || vouching_lacks_witnessed(d)) {
        if (d->control.fresh && election_obstacle(d))
            emit_warning(d, election_obstacle(d));
        return;
    }
    bool ready = is_time_to_stand(d) && is_settled(d) && durable_end(d) == d->log->appended &&
                 d->status.record.epoch >= d->state.promised.term;
    if (ready)
        ready = poll_lets_stand(d);
    else if (election->poll.version)
        poll_end(d);
    if (ready && d->control.fresh)
        stand(d);
    else if (ready && !election->was_ready)
        d->control.urgent = true;
    election->was_ready = ready;
}
