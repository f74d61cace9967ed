/* Who leads when the settings and gantry promote decide it. */
#include "ha/decide/internal.h"

#define LOOKUP_MS 1000

static int compare_with_peers(const struct history *history, const struct peers_seen *peers)
{
    int command = epoch_compare(history_last_epoch(history), peers->last_epoch);
    return command ? command : (history->end > peers->end) - (history->end < peers->end);
}

void peers_seen_add(struct peers_seen *peers, const struct hello *peer)
{
    if (epoch_compare(peer->promised, peers->promised) > 0)
        peers->promised = peer->promised;
    if (compare_with_peers(&peer->history, peers) > 0) {
        copy_address(peers->ha_address, peer->member.ha_address);
        peers->last_epoch = history_last_epoch(&peer->history);
        peers->end = peer->history.end;
    }
}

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
}

static void lead(struct decider *d)
{
    struct epoch epoch = d->state.promised;
    if (d->fixed.promoting) {
        epoch.term = MAX_OF(epoch.term, (uint64_t)MAX_OF(d->fixed.rival_term, 0)) + 1;
        epoch.starts = 0;
        d->fixed.promoting = false;
        d->state.configured_master = true;
    }
    epoch.starts++;
    epoch.id = draw_id(d);
    leading_begin(d, epoch, false);
}

void fixed_roles_on_refused(struct decider *d, const struct hello *peer)
{
    if (!d->fixed.claiming || d->upstream.purpose != PURPOSE_FOLLOW)
        return;
    if (peer && epoch_outranks(peer->promised, d->state.promised)) {
        d->fixed.claiming = false;
        promise_epoch(d, peer->promised, false);
    } else if (peer ||
               (d->state.promised.id && d->fixed.rival_term == (int64_t)d->state.promised.term)) {
        lead(d);
    }
}

static void give_way(struct decider *d, struct epoch newer)
{
    if (is_leading(d))
        leading_step_down(d, "another node has been promoted");
    if (d->upstream.purpose == PURPOSE_COPY && d->command.kind == COMMAND_NONE)
        following_close(d);
    d->fixed.claiming = false;
    promise_epoch(d, epoch_compare(newer, d->state.promised) > 0 ? newer : d->state.promised,
                  false);
}

void fixed_roles_on_probe(struct decider *d, const struct message *answer)
{
    emit(d, DO_CLOSE, d->fixed.probe);
    d->fixed.probe = 0;
    if (answer && answer->kind == MSG_WELCOME && answer->hello && is_leading(d) &&
        epoch_compare(answer->hello->promised, d->state.promised) > 0)
        give_way(d, answer->hello->promised);
}

/* Apache's nameserver tells no term, so there the rival is asked itself. */
static void probe_rival(struct decider *d, const char *address)
{
    if (d->fixed.probe)
        fixed_roles_on_probe(d, NULL);
    d->fixed.probe = greeting_open(d, address, PURPOSE_PROBE);
}

/* A crash of its host can leave a master with less of its own log than a slave has. What it
 * acknowledged may be in that part, so it takes that back before it leads. */
static bool lacks_own_tail(const struct decider *d, const struct peers_seen *peers)
{
    struct history ours = own_history(d);
    return peers && peers->last_epoch.id && peers->last_epoch.term == d->state.promised.term &&
           d->state.led && compare_with_peers(&ours, peers) < 0;
}

static void seek_master(struct decider *d, const struct ha_event *event)
{
    struct fixed_roles *fixed = &d->fixed;
    bool answered = event->kind == EV_MASTER_SEEN;
    bool stale = fixed->rival_term >= 0 && fixed->rival_term < (int64_t)d->state.promised.term;
    bool outranks = !event->apache && (stale || fixed->promoting);
    bool unopposed = answered && fixed->claiming && (!event->address || outranks);
    bool has_master = fixed->master[0] && (answered || !fixed->claiming);
    if (unopposed && lacks_own_tail(d, event->peers)) {
        following_connect(d, event->peers->ha_address, PURPOSE_COPY);
    } else if (unopposed) {
        lead(d);
    } else if (has_master && fixed->master_is_apache) {
        following_connect_to_apache(d, fixed->master);
    } else if (has_master) {
        following_connect(d, fixed->master, PURPOSE_FOLLOW);
    } else {
        emit_trouble(d, answered ? "no master is registered for this group; start it, or run "
                                   "gantry promote"
                                 : step_text(d, "cannot ask a nameserver who is master: %s",
                                             event->text ? event->text : "no answer"));
        following_retry_later(d);
    }
}

void fixed_roles_on_lookup(struct decider *d, const struct ha_event *event)
{
    bool found = event->kind == EV_MASTER_SEEN && event->address;
    if (found) {
        copy_address(d->fixed.master, event->address);
        d->fixed.master_is_apache = event->apache;
    }
    int64_t term = d->fixed.rival_term = event->kind == EV_MASTER_SEEN ? event->term : -1;
    bool superseded = term > (int64_t)d->state.promised.term;
    bool contends = is_leading(d) || (d->fixed.claiming && !d->fixed.promoting);
    if (contends && event->peers && epoch_outranks(event->peers->promised, d->state.promised))
        give_way(d, event->peers->promised);
    else if (contends && superseded)
        give_way(d, (struct epoch){.term = (uint64_t)term});
    else if (found && is_leading(d) && event->apache)
        emit_warning(d, step_text(d,
                                  "Apache RocketMQ at %s has registered as this group's master "
                                  "too, and clients may be sent there; stop it",
                                  event->address));
    else if (found && is_leading(d))
        probe_rival(d, event->address);
    else if (found && superseded && !event->apache && d->status.following)
        following_close(d);
    if (following_may_connect(d))
        seek_master(d, event);
}

void fixed_roles_advance(struct decider *d)
{
    struct control *control = &d->control;
    if (d->fixed.claiming && d->command.kind == COMMAND_NONE && following_has_copied(d))
        lead(d);
    if (control->calling ||
        (!following_may_connect(d) && d->now_ms - control->called_ms < LOOKUP_MS))
        return;
    control->calling = true;
    control->called_ms = d->now_ms;
    emit(d, DO_LOOKUP, 0);
}
