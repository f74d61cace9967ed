/* A candidate compares itself with the members that answer, before it stands (rules 19 and 21). */
#include "ha/decide/internal.h"

#define POLL_MS 300
#define STAGGER_MS 50
/* A fitter member may be unable to stand, so a candidate yields only this long. */
#define YIELD_MS 1000

void poll_end(struct decider *d)
{
    struct poll *poll = &d->election.poll;
    for (size_t i = 0; i < HA_MAX_MEMBERS; i++)
        if (poll->links[i])
            emit(d, DO_CLOSE, poll->links[i]);
    *poll = (struct poll){0};
}

static size_t own_place(const struct decider *d)
{
    return (size_t)(group_record_member(&d->status.record, d->state.node_id) -
                    d->status.record.members);
}

static void compare(struct decider *d, size_t place, const struct hello *peer)
{
    struct poll *poll = &d->election.poll;
    struct history ours = own_history(d);
    int longer = history_compare(&peer->history, &ours);
    int fitter = fitness_compare(peer->condition, d->condition);
    poll->outdone |= longer > 0;
    poll->matched += longer <= 0;
    poll->master_is_alive |= peer->follows && peer->promised.id == d->status.record.boot_nonce;
    if (peer->member.node_id == d->status.record.master_id) {
        poll->master_answered = true;
        return;
    }
    if (fitter > 0)
        poll->wait_ms += YIELD_MS;
    else if (fitter == 0 && (longer > 0 || (longer == 0 && place < own_place(d))))
        poll->wait_ms += STAGGER_MS;
}

void poll_on_answer(struct decider *d, link_id link, const struct message *answer)
{
    const struct group_record *record = &d->status.record;
    struct poll *poll = &d->election.poll;
    size_t place = 0;
    while (place < HA_MAX_MEMBERS && poll->links[place] != link)
        place++;
    if (place == HA_MAX_MEMBERS)
        return;
    poll->links[place] = 0;
    emit(d, DO_CLOSE, link);
    const struct hello *peer = answer ? answer->hello : NULL;
    if (!peer || poll->version != record->version ||
        !same_incarnation(&peer->member, &record->members[place]))
        return;
    if (peer->member.node_id == d->state.node_id)
        poll->twin_is_alive = peer->boot_nonce != d->boot_nonce;
    else if (answer->kind == MSG_WELCOME)
        compare(d, place, peer);
}

/* The record may list this node at another address: it has moved, or it is a clone. */
static void start(struct decider *d, bool sure)
{
    const struct group_record *record = &d->status.record;
    struct poll *poll = &d->election.poll;
    poll_end(d);
    poll->version = record->version;
    poll->began_ms = d->now_ms;
    for (size_t i = 0; i < record->member_count; i++) {
        const struct member *member = &record->members[i];
        if (strcmp(member->ha_address, d->settings.ha_address) != 0 &&
            !(sure && member->node_id == record->master_id))
            poll->links[i] = greeting_open(d, member->ha_address, PURPOSE_PROBE);
    }
}

bool poll_has_witnesses(const struct decider *d)
{
    const struct group_record *record = &d->status.record;
    return d->election.poll.matched + 1 >= MIN_OF(record->min_in_sync, record->member_count);
}

/* The old master is probably silent, so it is waited for only where the others do not suffice. */
static bool awaits_answers(const struct decider *d)
{
    const struct group_record *record = &d->status.record;
    for (size_t i = 0; i < record->member_count; i++) {
        uint64_t node_id = record->members[i].node_id;
        if (d->election.poll.links[i] &&
            (node_id != record->master_id || node_id == d->state.node_id || !poll_has_witnesses(d)))
            return true;
    }
    return false;
}

/* For a node that is not sure of its log. */
static const char *objection(const struct decider *d)
{
    const struct poll *poll = &d->election.poll;
    if (poll->twin_is_alive || poll->master_is_alive)
        return "this node does not stand for election while its group has a master, or another "
               "node runs with its id; if it is a clone, give it an address of its own";
    if (d->state.suspect && (poll->outdone || !poll_has_witnesses(d)))
        return "the end of this node's log was damaged, so it stands for election only once other "
               "in-sync nodes show that they hold no more; start them, or run gantry recover if "
               "they cannot return";
    return poll->outdone ? "another in-sync node holds more of the log, and should lead" : NULL;
}

bool poll_lets_stand(struct decider *d)
{
    struct poll *poll = &d->election.poll;
    bool sure = vouching_is_sure(d);
    if (sure && d->election.invited)
        return true;
    if (poll->version != d->status.record.version)
        start(d, sure);
    bool expired = d->now_ms >= poll->began_ms + POLL_MS;
    if (!expired && awaits_answers(d))
        return false;
    const char *why = sure ? NULL : objection(d);
    if (why && expired) {
        emit_trouble(d, why);
        start(d, sure);
    }
    return !why && d->now_ms >= poll->began_ms + poll->wait_ms;
}
