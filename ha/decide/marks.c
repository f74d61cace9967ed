/* What a node remembers of how far its log was acknowledged, and what it tells the nameservers. */
#include "ha/decide/internal.h"

#define SAVE_EVERY_MS 5000

static void raise_mark(struct decider *d, const struct history *ours, struct log_mark mark)
{
    if (mark.end > d->state.confirmed.end && history_holds(ours, mark))
        d->state.confirmed = mark;
}

/* The first mark in an epoch is saved at once, since it shows that the epoch counts. */
static bool is_save_due(const struct decider *d)
{
    const struct log_mark *now = &d->state.confirmed, *saved = &d->status.saved.confirmed;
    if (epoch_compare(now->epoch, saved->epoch) != 0 || now->end < saved->end)
        return true;
    return now->end > saved->end && d->log->replica_count > 1 &&
           (d->command.kind == COMMAND_STOP || d->now_ms - d->fixed.marked_ms >= SAVE_EVERY_MS);
}

void marks_advance(struct decider *d)
{
    struct history ours = own_history(d);
    /* Until the node has a place again, a mark beyond its log shows that it has lost data. */
    if (!is_leading(d) && !d->status.following)
        return;
    if (!history_holds(&ours, d->state.confirmed))
        d->state.confirmed = (struct log_mark){0};
    raise_mark(d, &ours, history_mark(&ours, d->status.confirm));
    d->status.confirmed = d->state.confirmed;
    if (is_save_due(d)) {
        d->fixed.marked_ms = d->now_ms;
        d->unsaved = true;
    }
}

void marks_on_lead(struct decider *d)
{
    struct history ours = own_history(d);
    const struct witness *witness = &d->fixed.witness;
    if (!history_holds(&ours, d->state.confirmed))
        d->state.confirmed = (struct log_mark){0};
    if (witness_is_of(witness, &ours))
        raise_mark(d, &ours, witness->confirmed);
    else if (witness->log_id)
        d->state.replaces = witness->log_id;
    /* Any part of a log that comes without a mark may have been acknowledged. */
    if (!d->state.confirmed.end)
        d->state.confirmed = history_mark(&ours, ours.end);
}

bool marks_allow_confirm(struct decider *d)
{
    if (d->lead.is_marked)
        return true;
    struct history ours = own_history(d);
    raise_mark(d, &ours, history_mark(&ours, d->lead.epoch_end));
    d->lead.is_marked =
        is_settled(d) && epoch_compare(d->status.saved.confirmed.epoch, d->state.promised) == 0;
    return d->lead.is_marked;
}

void decider_testify(const struct decider *d, const struct log_view *log, struct witness *out)
{
    struct history ours = history_of_log(log);
    const struct group_record *record = &d->status.record;
    bool controlled = d->settings.controller_mode;
    *out = (struct witness){
        .log_id = history_log_id(&ours),
        .group_id = d->state.group_id,
        .replaces = d->state.replaces,
        .epoch = history_last_epoch(&ours),
        .confirmed = controlled ? history_mark(&ours, d->status.confirm) : d->state.confirmed,
        .copies = d->status.copies,
    };
    witness_add_replica(out, d->settings.address);
    for (size_t i = 0; i < (controlled ? record->member_count : log->replica_count); i++)
        witness_add_replica(out, (controlled ? record->members : log->replicas)[i].address);
}
