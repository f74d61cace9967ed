/* Whether this node's log can be trusted to be current (rules 21 to 23).
 *
 * A store that was restored or cloned with its replica.state looks like one that was only
 * restarted. So no node is sure of its log until it has caught up with a master. One that is
 * elected before then writes nothing until enough members have come to follow it with no more than
 * it holds. Those have left the old master, so nothing more can be confirmed behind its back. */
#include "ha/decide/internal.h"

/* In a longer gap between reads, the node may have left the set and an old record come back. */
#define RECORD_GAP_MS 2000
#define EXPLAIN_AFTER_MS 1000

bool vouching_is_sure(const struct decider *d)
{
    if (d->state.suspect)
        return WEAKENED(WEAK_TRUST_SUSPECT);
    return d->election.sure || WEAKENED(WEAK_TRUST_RESTART);
}

/* A recovery since then has given that up. What has expired here cannot be judged. */
bool vouching_lacks_witnessed(const struct decider *d)
{
    const struct election *election = &d->election;
    struct history ours = own_history(d);
    return election->witnessed_term >= d->status.record.lossy_epoch &&
           election->witnessed.end > ours.first && !history_holds(&ours, election->witnessed) &&
           !WEAKENED(WEAK_STAND_UNWITNESSED);
}

void vouching_on_record(struct decider *d, const struct witness *witness)
{
    struct election *election = &d->election;
    if (witness && witness->group_id && witness->group_id == d->state.group_id) {
        election->witnessed = witness->confirmed;
        election->witnessed_term = witness->epoch.term;
    }
    if (election->read_ms && d->now_ms - election->read_ms > RECORD_GAP_MS &&
        !WEAKENED(WEAK_TRUST_OLD_RECORD)) {
        election->sure = false;
        election->doubts_until_ms = d->now_ms + d->settings.silence_ms;
    }
    election->read_ms = d->control.called_ms;
}

void vouching_advance(struct decider *d)
{
    struct election *election = &d->election;
    const struct upstream *up = &d->upstream;
    const struct member *listed = group_record_member(&d->status.record, d->state.node_id);
    if (!listed || listed->incarnation != d->state.incarnation ||
        strcmp(listed->ha_address, d->settings.ha_address) != 0)
        election->sure = false;
    else if (is_leading(d))
        election->sure |= d->lead.phase > LEAD_PROMISING;
    else if (up->link && up->phase == UP_STREAMING && up->heard_ms >= election->doubts_until_ms)
        election->sure |= up->acked >= MAX_OF(up->peer_end, up->peer_confirm);
}

/* What a peer confirmed before the last recovery may have been given up. A peer with a recovery
 * that the record does not know of was run apart from the group. */
static bool lacks_confirmed(const struct decider *d, const struct hello *peer, uint64_t confirm)
{
    const struct history *theirs = &peer->history;
    struct history ours = own_history(d);
    uint64_t recovered = d->status.record.lossy_epoch;
    if (peer->group_id != d->state.group_id || theirs->first == theirs->end ||
        history_last_epoch(theirs).term < MAX_OF(recovered, 1))
        return false;
    struct common_history common = history_in_common(&ours, theirs);
    bool ran_apart = history_ran_apart(theirs, &ours) ||
                     (common.lossy && recovered <= history_last_epoch(&ours).term);
    bool expired = common.kinship != KIN_SHARED && theirs->end <= ours.first;
    return !ran_apart && !expired && common.end < MIN_OF(confirm, theirs->end);
}

static void give_way(struct decider *d, link_id link, const char *why)
{
    leading_step_down(d, why);
    greeting_refuse(d, link, VERDICT_NOT_MASTER, why);
}

/* A member that has lost its data cannot vouch, and is not worth waiting for. */
static void note_loss(struct decider *d, const struct member *peer)
{
    const struct group_record *record = &d->status.record;
    const struct member *former = group_record_member(record, peer->node_id);
    for (size_t i = 0; i < record->member_count; i++) {
        const struct member *member = &record->members[i];
        if (former ? member == former : strcmp(member->ha_address, peer->ha_address) == 0)
            d->lead.has_lost[i] = true;
    }
}

bool vouching_admits(struct decider *d, link_id link, const struct message *hello)
{
    const struct hello *peer = hello->hello;
    if (d->status.role == HA_ESTABLISHING && lacks_confirmed(d, peer, hello->confirm)) {
        give_way(d, link,
                 step_text(d, "%s holds acknowledged records that %s lacks, as after a restore",
                           peer->member.address, d->settings.address));
        renew_incarnation(d);
        return false;
    }
    /* A greeting that was meant for an earlier epoch describes a log that may have grown since. */
    if (!vouching_is_pending(d) || (hello->offset && hello->offset != d->state.promised.term))
        return true;
    const struct group_record *record = &d->status.record;
    const struct member *member = group_record_member(record, peer->member.node_id);
    struct history ours = own_history(d);
    if (!member || member->incarnation != peer->member.incarnation) {
        note_loss(d, &peer->member);
    } else if (history_compare(&peer->history, &ours) > 0) {
        give_way(d, link,
                 step_text(d, "%s holds more of the log than %s", peer->member.address,
                           d->settings.address));
        return false;
    } else {
        d->lead.has_vouched[member - record->members] = true;
    }
    return true;
}

/* A member whose word is still needed, or NULL. With fewer than minInSyncReplicas stores lost or
 * restored, one of that many is current. */
static const struct member *awaited_member(const struct decider *d)
{
    const struct group_record *record = &d->status.record;
    const struct member *absent = NULL;
    size_t present = 0;
    for (size_t i = 0; i < record->member_count; i++) {
        if (record->members[i].node_id == d->state.node_id || d->lead.has_vouched[i])
            present++;
        else if (!d->lead.has_lost[i])
            absent = &record->members[i];
    }
    return present < record->min_in_sync ? absent : NULL;
}

bool vouching_is_pending(const struct decider *d)
{
    return d->settings.controller_mode && d->lead.phase == LEAD_PROMISING &&
           d->lead.needs_vouching && awaited_member(d) && !WEAKENED(WEAK_LEAD_UNVOUCHED);
}

const char *vouching_obstacle(const struct decider *d)
{
    if (!vouching_is_pending(d) || d->now_ms - d->lead.began_ms < EXPLAIN_AFTER_MS)
        return NULL;
    return "this node was elected, but cannot know that its log is current until another in-sync "
           "node answers; start one, or run gantry recover if none can return";
}

void vouching_on_twin(struct decider *d, const char *why)
{
    const struct member *listed = group_record_member(&d->status.record, d->state.node_id);
    if (listed && strcmp(listed->ha_address, d->settings.ha_address) == 0)
        return;
    emit_warning(d, step_text(d, "%s; this node takes a new id, and joins as a new replica", why));
    withdraw(d);
    d->state.node_id = draw_id(d);
    d->state.led = false;
    renew_incarnation(d);
    election_on_life(d);
}
