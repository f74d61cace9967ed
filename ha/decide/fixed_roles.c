/* Who leads when the settings and gantry promote decide it. */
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

void fixed_roles_on_rebuff(struct decider *d, const struct hello *peer)
{
    if (!d->fixed.claiming)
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
    d->fixed.claiming = false;
    promise_epoch(d, newer, false);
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

static void seek_master(struct decider *d, const struct ha_event *event)
{
    struct fixed_roles *fixed = &d->fixed;
    bool answered = event->kind == EV_MASTER_SEEN;
    bool stale = fixed->rival_term >= 0 && fixed->rival_term < (int64_t)d->state.promised.term;
    if (answered && fixed->claiming && (!event->address || stale || fixed->promoting)) {
        lead(d);
    } else if (fixed->master[0] && (answered || !fixed->claiming)) {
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
    if (found)
        copy_address(d->fixed.master, event->address);
    int64_t term = d->fixed.rival_term = event->kind == EV_MASTER_SEEN ? event->term : -1;
    bool superseded = term > (int64_t)d->state.promised.term;
    if (superseded && (is_leading(d) || (d->fixed.claiming && !d->fixed.promoting)))
        give_way(d, (struct epoch){.term = (uint64_t)term});
    else if (found && is_leading(d))
        probe_rival(d, event->address);
    else if (found && superseded && d->status.following)
        following_close(d);
    if (following_may_connect(d))
        seek_master(d, event);
}

void fixed_roles_advance(struct decider *d)
{
    struct control *control = &d->control;
    if (control->calling ||
        (!following_may_connect(d) && d->now_ms - control->called_ms < LOOKUP_MS))
        return;
    control->calling = true;
    control->called_ms = d->now_ms;
    emit(d, DO_LOOKUP, 0);
}
