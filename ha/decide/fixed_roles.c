/* Who leads when the settings and gantry promote decide it: finding the master, and what makes a
 * running one step down. */
#include "ha/decide/internal.h"

#define LOOKUP_MS 1000

void fixed_roles_begin(struct decider *d)
{
    struct saved_state *state = &d->state;
    bool master = d->settings.broker_id == 0;
    bool first_start = !state->node_id;
    d->fixed.promoting = master && !state->configured_master && !first_start;
    if (first_start || (state->configured_master && !master))
        state->led = master;
    /* A promotion counts as done only once it has led. */
    if (!d->fixed.promoting)
        state->configured_master = master;
    d->fixed.claiming = state->led || d->fixed.promoting;
    /* After a promotion the master hands out the ids. */
    d->status.owns_broker_id = !master && state->promised.term == 0;
}

void fixed_roles_give_way(struct decider *d, struct epoch newer)
{
    if (is_leading(d))
        leading_step_down(d, "another node has been promoted");
    if (d->upstream.purpose == PURPOSE_COPY && d->command.kind == COMMAND_NONE)
        following_close(d);
    d->fixed.claiming = false;
    promise_epoch(d, epoch_compare(newer, d->state.promised) > 0 ? newer : d->state.promised,
                  false);
}

/* Either may be the copy. The one that is in the group stays as it is, so this one joins anew. */
void fixed_roles_on_twin(struct decider *d, const char *why)
{
    emit_warning(d, step_text(d, "%s; this node takes a new id, and joins as a new replica", why));
    d->state.node_id = draw_id(d);
    renew_incarnation(d);
}

/* It goes through the checks of a start once more. */
static void claim_anew(struct decider *d, const char *why)
{
    leading_step_down(d, why);
    d->state.led = d->fixed.claiming = true;
}

bool fixed_roles_is_offshoot(const struct decider *d, const struct hello *peer)
{
    struct hello own = own_hello(d);
    return log_has_more(peer, &own) && !history_holds(&peer->history, own.confirmed);
}

static bool is_listed(const struct decider *d, const struct member *member)
{
    const struct member *listed =
        member_at(d->log->replicas, d->log->replica_count, member->address);
    return listed && listed->node_id == member->node_id;
}

void fixed_roles_on_meeting(struct decider *d, const struct hello *peer)
{
    struct epoch own = d->state.promised;
    if (!is_leading(d) || d->command.kind != COMMAND_NONE || claim_is_stranger(d, peer))
        return;
    bool outranks = epoch_outranks(peer->promised, own);
    bool has_acknowledged = epoch_compare(d->state.confirmed.epoch, own) == 0;
    bool is_member = is_listed(d, &peer->member);
    if (WEAKENED(WEAK_STARTS_OUTRANK)
            ? outranks
            : peer->promised.term > own.term && is_member && !fixed_roles_is_offshoot(d, peer))
        fixed_roles_give_way(d, peer->promised);
    else if (!has_acknowledged && (claim_lacks_log_of(d, peer) ||
                                   (outranks && is_member && peer->promised.term == own.term)))
        claim_anew(d, step_text(d, "%s knows more of this log", peer->member.address));
}

/* Two masters of one term come from a copied store, and the one that began first stays. */
static bool is_outranked_by_master(const struct decider *d, const struct hello *rival)
{
    struct epoch own = d->state.promised;
    if (rival->promised.term != own.term)
        return rival->promised.term > own.term;
    return epoch_compare(rival->promised, own) < 0 &&
           epoch_compare(d->fixed.witness.epoch, own) != 0;
}

static void watch_rivals(struct decider *d, const struct ha_event *event)
{
    const struct group_seen *group = event->group;
    for (size_t i = 0; i < group->count && is_leading(d); i++) {
        const struct peer_seen *peer = &group->peers[i];
        if (!peer->hello || claim_is_stranger(d, peer->hello))
            continue;
        if (peer->leads && is_outranked_by_master(d, peer->hello))
            fixed_roles_give_way(d, peer->hello->promised);
        else if (!peer->leads)
            fixed_roles_on_meeting(d, peer->hello);
    }
    struct history ours = own_history(d);
    if (is_leading(d) && witness_is_of(&d->fixed.witness, &ours) &&
        epoch_compare(d->fixed.witness.epoch, d->state.promised) > 0)
        claim_anew(d, "the nameserver knows of a later master");
    else if (is_leading(d) && event->apache)
        emit_warning(d, step_text(d,
                                  "Apache RocketMQ at %s has registered as this group's master "
                                  "too, and clients may be sent there; stop it",
                                  event->address));
}

/* The master of the newest epoch. A stranger counts only where this log has no master. */
static const struct peer_seen *find_master(const struct decider *d, const struct group_seen *group)
{
    const struct peer_seen *best = NULL;
    bool best_is_kin = false;
    for (size_t i = 0; i < group->count; i++) {
        const struct peer_seen *peer = &group->peers[i];
        if (!peer->hello || !peer->leads)
            continue;
        /* A node that was restored has forgotten its promises, and the witness has not. */
        if (witness_is_of(&d->fixed.witness, &peer->hello->history) &&
            peer->hello->promised.term < d->fixed.witness.epoch.term && !d->fixed.claiming)
            continue;
        bool is_kin = !claim_is_stranger(d, peer->hello);
        if (best &&
            (is_kin == best_is_kin ? epoch_compare(peer->hello->promised, best->hello->promised) < 0
                                   : best_is_kin))
            continue;
        best = peer;
        best_is_kin = is_kin;
    }
    return best;
}

/* A master that this node cannot reach may still be running. */
static const struct peer_seen *find_follower(const struct decider *d,
                                             const struct group_seen *group)
{
    for (size_t i = 0; i < group->count; i++) {
        const struct peer_seen *peer = &group->peers[i];
        if (peer->hello && peer->follows && strcmp(peer->follows, d->settings.address) != 0 &&
            !claim_is_stranger(d, peer->hello))
            return peer;
    }
    return NULL;
}

/* The event's address is that of an Apache master or of haMasterAddress, which names the configured
 * master: a promoted one goes before it. False if there is no master to try. */
static bool note_master(struct decider *d, const struct ha_event *event,
                        const struct peer_seen *master)
{
    struct fixed_roles *fixed = &d->fixed;
    if (master && (!event->address || event->apache || master->is_promoted)) {
        copy_address(fixed->master, master->hello->member.ha_address);
        fixed->master_is_apache = false;
    } else if (event->address) {
        copy_address(fixed->master, event->address);
        fixed->master_is_apache = event->apache;
    }
    return master || event->address;
}

static void seek_master(struct decider *d, const struct ha_event *event, bool found)
{
    struct fixed_roles *fixed = &d->fixed;
    bool answered = event->kind == EV_MASTER_SEEN;
    const struct peer_seen *follower = fixed->claiming ? find_follower(d, event->group) : NULL;
    if (found || (fixed->master[0] && !fixed->claiming)) {
        if (fixed->master_is_apache)
            following_connect_to_apache(d, fixed->master);
        else
            following_connect(d, fixed->master, PURPOSE_FOLLOW);
    } else if (follower) {
        emit_trouble(d, step_text(d, "%s follows the master %s, which this node cannot reach",
                                  follower->address, follower->follows));
        following_retry_later(d);
    } else if (answered && fixed->claiming) {
        claim_consider(d, event->group);
    } else {
        emit_trouble(d, answered ? NO_MASTER
                                 : step_text(d, NO_NAMESERVER ": %s",
                                             event->text ? event->text : "no answer"));
        following_retry_later(d);
    }
}

/* haMasterAddress gets our greeting only while nothing suggests that it is Apache's. */
static void add_configured_master(const struct decider *d, struct ha_event *seen)
{
    bool may_be_apache =
        seen->apache || seen->master_unknown || (d->status.under_apache && !seen->address);
    if (!*d->settings.master_ha_address || d->state.led || may_be_apache)
        return;
    seen->kind = EV_MASTER_SEEN;
    seen->address = d->settings.master_ha_address;
}

void fixed_roles_on_lookup(struct decider *d, const struct ha_event *event)
{
    static const struct group_seen nobody;
    struct ha_event seen = *event;
    add_configured_master(d, &seen);
    if (!seen.group)
        seen.group = &nobody;
    if (seen.group->witness)
        d->fixed.witness = *seen.group->witness;
    if (is_leading(d)) {
        watch_rivals(d, &seen);
        return;
    }
    const struct peer_seen *master = find_master(d, seen.group);
    if (master && claim_is_stranger(d, master->hello)) {
        if (d->fixed.claiming && claim_beats_stranger(d))
            master = NULL;
    } else if (master && d->command.kind == COMMAND_NONE) {
        /* A master of an older term hears of the newer one when this node dials it. */
        uint64_t term = master->hello->promised.term;
        if (d->fixed.claiming && term >= d->state.promised.term)
            fixed_roles_give_way(d, d->state.promised);
        if (d->status.following && term > d->state.promised.term)
            following_close(d);
    }
    bool found = note_master(d, &seen, master);
    d->fixed.found_no_master = !found && seen.kind == EV_MASTER_SEEN && !d->status.following;
    if (following_may_connect(d))
        seek_master(d, &seen, found);
}

void fixed_roles_advance(struct decider *d)
{
    struct control *control = &d->control;
    if (d->fixed.claiming && d->command.kind == COMMAND_NONE && following_has_copied(d)) {
        following_close(d);
        following_retry_later(d);
    }
    if (control->calling ||
        (!following_may_connect(d) && d->now_ms - control->called_ms < LOOKUP_MS))
        return;
    /* A copy that is tried out with no nameserver must not reach for the replicas that it lists. */
    d->status.is_apart = (d->fixed.claiming || is_leading(d)) && !d->settings.has_nameservers &&
                         d->log->replica_count > 0 &&
                         !member_at(d->log->replicas, d->log->replica_count, d->settings.address);
    control->calling = true;
    control->called_ms = d->now_ms;
    emit(d, DO_LOOKUP, 0);
}
