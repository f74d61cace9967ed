/* Following Apache RocketMQ's master. It has no epochs to show that its history is the newer one,
 * so nothing that it lacks is ever cut for its sake: our log is a prefix of its own, or we refuse.
 */
#include "ha/decide/internal.h"

static void refuse_to_follow(struct decider *d, const char *fact)
{
    following_refuse(d, VERDICT_HISTORY,
                     step_text(d,
                               "%s; to keep this node's log, stop that broker and run gantry "
                               "promote, and to follow it, start with an empty store",
                               fact));
}

static void take_copies(struct decider *d, uint32_t copies)
{
    d->unsaved |= d->state.copies != copies;
    d->state.copies = copies;
}

static void accept_master(struct decider *d)
{
    promise_epoch(d, d->state.promised, false);
    take_copies(d, d->upstream.apache_copies);
    d->fixed.claiming = false;
    d->status.under_apache = true;
    downstreams_close(d);
}

void apache_master_on_welcome(struct decider *d, const struct hello *master)
{
    struct upstream *up = &d->upstream;
    struct history ours = own_history(d);
    bool empty = ours.first == ours.end;
    up->peer_first = master->history.first;
    up->peer_end = master->history.end;
    up->apache_copies = master->copies;
    if (epoch_compare(d->state.promised, history_last_epoch(&ours)) > 0) {
        refuse_to_follow(d, "this node has promised to follow a newer GantryMQ master");
    } else if (ours.end > up->peer_end) {
        refuse_to_follow(d, "this node holds more of the log than it does");
    } else if (!empty && ours.end > up->peer_first) {
        up->phase = UP_COMPARE;
        up->common = (struct common_history){KIN_BY_CONTENT, ours.first, ours.end};
    } else if (ours.count > 0) {
        refuse_to_follow(d, "it no longer has the part of the log where this node's ends");
    } else {
        up->phase = empty && ours.end == up->peer_first ? UP_SYNC : UP_RESEED;
        up->quarantine = !empty;
        accept_master(d);
    }
}

void apache_master_on_compared(struct decider *d, uint64_t equal_end)
{
    if (equal_end < d->log->appended) {
        refuse_to_follow(d, "its log has parted from this node's");
        return;
    }
    d->upstream.phase = UP_SYNC;
    accept_master(d);
}

void apache_master_on_news(struct decider *d, const struct hello *master)
{
    take_copies(d, master->copies);
    /* It would send nothing but heartbeats from now on. */
    if (d->upstream.received_end < master->history.first)
        following_on_link_down(d, false, "its log expired faster than it was copied");
    else
        emit_message(d, d->upstream.link, MSG_ACK)->offset = d->upstream.acked;
}

/* Its log holds our epochs if it once followed us, and a promotion must outrank those. */
void apache_master_advance(struct decider *d)
{
    struct history ours = own_history(d);
    struct epoch last = history_last_epoch(&ours);
    if (epoch_compare(last, d->state.promised) > 0)
        promise_epoch(d, last, false);
}
