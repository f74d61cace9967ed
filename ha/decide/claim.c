/* When a master on fixed roles may lead again. Any start may follow a restore or be that of a copy,
 * so it first makes sure that no replica holds acknowledged messages that it lacks. */
#include <inttypes.h>

#include "ha/decide/internal.h"
#include "ha/decide/succession.h"

static bool is_own_address(const struct decider *d, const char *address)
{
    return strcmp(address, d->settings.address) == 0;
}

static bool is_replica(const struct decider *d, const char *address)
{
    return member_at(d->log->replicas, d->log->replica_count, address) ||
           witness_names(&d->fixed.witness, bytes_of(address));
}

static bool has_other_replicas(const struct decider *d)
{
    for (size_t i = 0; i < d->log->replica_count; i++)
        if (!is_own_address(d, d->log->replicas[i].address) &&
            d->log->replicas[i].node_id != d->state.node_id)
            return true;
    return false;
}

static bool is_unlisted(const struct decider *d)
{
    return node_is_unlisted(d->log->replicas, d->log->replica_count, d->state.node_id);
}

bool claim_is_stranger(const struct decider *d, const struct hello *peer)
{
    /* Two replicas of one store of Apache's may each have begun with an epoch of its own. */
    for (size_t i = 0; i < d->log->replica_count; i++)
        if (d->log->replicas[i].node_id == peer->member.node_id)
            return false;
    struct hello own = own_hello(d);
    return logs_are_strangers(&own, peer) ||
           (!history_log_id(&own.history) && witness_is_foreign(&d->fixed.witness, &peer->history));
}

static bool begins_epoch(const struct history *history, uint64_t offset)
{
    for (size_t i = 0; i < history->count; i++)
        if (history->epochs[i].offset == offset)
            return true;
    return false;
}

/* A copy of the store that ran elsewhere also has more, in epochs of its own. So of a node that is
 * not known as a replica, only more of an epoch that this log holds proves anything. */
static bool has_a_say(const struct decider *d, const struct hello *peer)
{
    if (claim_is_stranger(d, peer))
        return false;
    if (is_replica(d, peer->member.address) || d->log->appended == 0)
        return true;
    struct history ours = own_history(d);
    uint64_t shared = history_in_common(&ours, &peer->history).end;
    if (shared == ours.end && !has_other_replicas(d) && !witness_is_of(&d->fixed.witness, &ours))
        return true;
    return peer->history.end > shared && !begins_epoch(&peer->history, shared);
}

/* It gives up only whole epochs of its own, in which it has acknowledged nothing. */
bool claim_lacks_log_of(const struct decider *d, const struct hello *peer)
{
    struct hello own = own_hello(d);
    struct common_history common = history_in_common(&own.history, &peer->history);
    struct epoch last = history_last_epoch(&peer->history);
    if (!has_a_say(d, peer) || !last.id || last.term != d->state.promised.term ||
        !log_has_more(peer, &own) || WEAKENED(WEAK_NO_TAKING_BACK))
        return false;
    if (common.end >= own.history.end || !history_log_id(&own.history))
        return common.kinship != KIN_NONE;
    return common.kinship == KIN_SHARED && begins_epoch(&own.history, common.end) &&
           own.confirmed.end && own.confirmed.end <= common.end;
}

/* The nameservers know of nothing that it lacks, and nothing else shows that it was put back. */
static bool is_vouched_for(const struct decider *d)
{
    const struct witness *witness = &d->fixed.witness;
    struct history ours = own_history(d);
    bool is_last = epoch_compare(history_last_epoch(&ours), witness->epoch) == 0;
    return history_has_epoch(&ours, witness->epoch) &&
           (history_holds(&ours, witness->confirmed) || WEAKENED(WEAK_WITNESS_EPOCH_ONLY)) &&
           (is_last || (is_replica(d, d->settings.address) && !is_unlisted(d))) &&
           d->state.confirmed.end && history_holds(&ours, d->state.confirmed) &&
           !d->fixed.was_behind;
}

static void wait_for(struct decider *d, const char *reason, const char *remedy)
{
    emit_trouble(d, step_text(d,
                              "this node will not lead: %s; %s, or accept the loss with gantry "
                              "promote --force %s",
                              reason, remedy, d->settings.address));
    following_retry_later(d);
}

static bool has_answered(const struct decider *d, const struct group_seen *group,
                         const char *address, uint64_t node_id)
{
    for (size_t i = 0; i < group->count; i++) {
        const struct peer_seen *peer = &group->peers[i];
        if (peer->hello && claim_is_stranger(d, peer->hello))
            continue;
        if (strcmp(peer->address, address) == 0 ||
            (peer->hello && peer->hello->member.node_id == node_id))
            return true;
    }
    return is_own_address(d, address) || node_id == d->state.node_id;
}

/* The address of a replica that has not answered, or NULL. */
static const char *find_silent(struct decider *d, const struct group_seen *group)
{
    for (size_t i = 0; i < d->log->replica_count; i++) {
        const struct member *member = &d->log->replicas[i];
        if (!has_answered(d, group, member->address, member->node_id))
            return member->address;
    }
    struct history ours = own_history(d);
    const struct witness *witness = &d->fixed.witness;
    char address[HA_ADDRESS_BYTES];
    /* A log that holds the last epoch to its last known end lists the replicas itself. One from
     * controller mode lists none, and only its last master is sure to have all of it. */
    if (history_has_epoch(&ours, witness->epoch) && history_holds(&ours, witness->confirmed) &&
        (!witness->group_id || witness_is_by(witness, d->settings.address)))
        return NULL;
    for (struct bytes rest = bytes_of(witness->replicas); witness_next_replica(&rest, address);)
        if (!has_answered(d, group, address, 0))
            return step_text(d, "%s", address);
    return NULL;
}

/* A store that was put back, or a volume that is not mounted. Nobody can bring back a tail that a
 * fault has cost every replica, so that is no reason to wait. */
static bool lacks_witnessed(const struct decider *d)
{
    const struct witness *witness = &d->fixed.witness;
    struct history ours = own_history(d);
    bool holds_all =
        history_holds(&ours, witness->confirmed) && !witness_has_later_deletion(witness, &ours);
    if (!witness->log_id || holds_all || WEAKENED(WEAK_WITNESS_EPOCH_ONLY))
        return false;
    /* The nameserver has yet to hear of a forced promotion. */
    for (size_t i = 0; i < ours.count && witness_is_of(witness, &ours); i++)
        if (ours.epochs[i].lossy && ours.epochs[i].epoch.term > witness->epoch.term)
            return false;
    return witness_is_of(witness, &ours) ? !d->status.lost_tail
                                         : d->state.replaces != witness->log_id;
}

static bool has_heard_enough(struct decider *d, const struct group_seen *group)
{
    const char *silent = is_vouched_for(d) ? NULL : find_silent(d, group);
    struct history ours = own_history(d);
    const struct witness *witness = &d->fixed.witness;
    bool is_foreign = witness_is_foreign(witness, &ours);
    bool is_outsider = is_foreign && !witness_names(witness, bytes_of(d->settings.address));
    if ((!silent && !is_outsider && !lacks_witnessed(d)) || WEAKENED(WEAK_LEAD_UNHEARD))
        return true;
    if (is_foreign)
        wait_for(d, "the nameserver knows this brokerName with another log",
                 "correct brokerName or namesrvAddr");
    else if (silent)
        wait_for(
            d,
            step_text(d, "%s is silent, and may hold acknowledged messages that it lacks", silent),
            "start that replica");
    else if (history_holds(&ours, witness->confirmed))
        wait_for(d, "the nameserver knows of a deletion or purge that no answering replica holds",
                 "mount or put back the newest store");
    else
        wait_for(d,
                 step_text(d,
                           "the nameserver knows of acknowledged messages up to offset %" PRIu64
                           " that no replica holds",
                           witness->confirmed.end),
                 "mount or put back the newest store");
    return false;
}

/* Of two nodes that both mean to lead one log, the same one goes first on either side. */
static bool goes_first(const struct decider *d, const struct peer_seen *peer)
{
    bool in_place = is_replica(d, d->settings.address);
    if (is_replica(d, peer->address) != in_place)
        return !in_place;
    if (!peer->hello->confirmed.end != !d->state.confirmed.end)
        return peer->hello->confirmed.end;
    return strcmp(peer->address, d->settings.address) < 0;
}

/* With no witness to tell, a node alone yields the name to one that has replicas. */
static bool is_another_groups_name(const struct decider *d, const struct peer_seen *peer)
{
    return !d->fixed.witness.log_id && !has_other_replicas(d) && peer->replica_count > 1 &&
           member_at(peer->replicas, peer->replica_count, peer->address);
}

/* False if the peer stands in the way, and then this has dealt with it. */
static bool gets_past(struct decider *d, const struct peer_seen *peer)
{
    struct hello own = own_hello(d);
    const struct hello *other = peer->hello;
    /* The peer's mark may be old, and a start apart from the group shows nothing of its tail. */
    bool ran_apart = is_unlisted(d) && log_parts_by_restart(&own, other);
    bool is_parted = log_has_more(other, &own) && (!log_yields(other, &own) || ran_apart);
    if (claim_is_stranger(d, other)) {
        if (!is_another_groups_name(d, peer))
            return true;
        wait_for(d, step_text(d, "%s holds another log under this brokerName", peer->address),
                 "correct brokerName or namesrvAddr");
    } else if (!has_a_say(d, other)) {
        return true;
    } else if (d->log->appended == 0 && other->history.end > 0) {
        emit_trouble(d, step_text(d,
                                  "this node's log is empty and that of %s is not, so it will not "
                                  "lead; run gantry promote %s, and both will hold that log",
                                  peer->address, d->settings.address));
        following_retry_later(d);
    } else if (other->promised.term > own.promised.term &&
               (peer->claims || !is_vouched_for(d) || !fixed_roles_is_offshoot(d, other))) {
        fixed_roles_give_way(d, other->promised);
    } else if (claim_lacks_log_of(d, other)) {
        d->fixed.was_behind |= !history_holds(&own.history, other->confirmed);
        following_connect(d, other->member.ha_address, PURPOSE_COPY);
    } else if (is_parted && !is_vouched_for(d) && !WEAKENED(WEAK_NO_TAKING_BACK)) {
        wait_for(d,
                 step_text(d,
                           "its log has parted from that of %s, which may hold acknowledged "
                           "messages",
                           peer->address),
                 step_text(d, "keep that log with gantry promote %s", peer->address));
    } else if (peer->claims && !is_parted && other->promised.term == own.promised.term &&
               log_yields(&own, other) && goes_first(d, peer)) {
        emit_trouble(d, step_text(d, "%s is about to lead this log", peer->address));
        following_retry_later(d);
    } else {
        return true;
    }
    return false;
}

static void lead(struct decider *d, const struct group_seen *group)
{
    struct history ours = own_history(d);
    struct epoch epoch = d->state.promised, last = history_last_epoch(&ours);
    if (epoch_compare(last, epoch) > 0)
        epoch = last;
    if (witness_is_of(&d->fixed.witness, &ours) && epoch_compare(d->fixed.witness.epoch, epoch) > 0)
        epoch = d->fixed.witness.epoch;
    for (size_t i = 0; i < group->count; i++) {
        const struct hello *peer = group->peers[i].hello;
        if (peer && !claim_is_stranger(d, peer) && epoch_compare(peer->promised, epoch) > 0 &&
            (d->fixed.promoting || peer->promised.term == epoch.term))
            epoch = peer->promised;
    }
    if (d->fixed.promoting) {
        epoch = (struct epoch){.term = epoch.term + 1};
        d->fixed.promoting = false;
        d->state.configured_master = true;
    }
    epoch.starts++;
    epoch.id = draw_id(d);
    leading_begin(d, epoch, false);
}

/* A slave that is started with a master's settings passes the checks of gantry promote. */
static void consider_promotion(struct decider *d, const struct group_seen *group)
{
    struct hello own = own_hello(d);
    struct peer_seen nodes[SUCCESSION_MAX_NODES] = {
        {d->settings.address, &own, d->log->replicas, d->log->replica_count}};
    size_t count = MIN_OF(group->count, COUNT_OF(nodes) - 1);
    for (size_t i = 0; i < count; i++)
        nodes[i + 1] = group->peers[i];
    struct succession plan;
    succession_plan(nodes, count + 1, &d->fixed.witness, &plan);
    /* A log that lists no replicas, such as one from Apache's master, leaves nobody to ask. */
    if (plan.source != 0)
        following_connect(d, nodes[plan.source].hello->member.ha_address, PURPOSE_COPY);
    else if (plan.doubt == DOUBT_NONE || (plan.doubt == DOUBT_SILENCE && !find_silent(d, group)))
        lead(d, group);
    else
        wait_for(d, "it cannot be sure that it holds every acknowledged message and deletion",
                 "start the other replicas");
}

void claim_consider(struct decider *d, const struct group_seen *group)
{
    if (d->status.is_apart) {
        lead(d, group);
        return;
    }
    if (d->fixed.promoting) {
        consider_promotion(d, group);
        return;
    }
    for (size_t i = 0; i < group->count; i++)
        if (group->peers[i].hello && !gets_past(d, &group->peers[i]))
            return;
    if (has_heard_enough(d, group))
        lead(d, group);
}

bool claim_beats_stranger(const struct decider *d)
{
    return is_vouched_for(d);
}

void claim_on_lead(struct decider *d)
{
    d->fixed.was_behind = false;
    if (d->settings.alone_until_slave && has_other_replicas(d) && !d->status.is_apart)
        d->state.copies = MAX_OF(d->state.copies, d->settings.copies);
    marks_on_lead(d);
}
