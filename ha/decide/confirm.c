/* The confirm offset (rule 9), and on fixed roles the outcomes of a send that lacks copies. */
#include "ha/decide/internal.h"

/* A first slave this close to the end holds sends up only briefly. */
#define CAUGHT_UP_BYTES (16u << 20)

static bool goes_by_own_settings(const struct decider *d)
{
    return (d->settings.broker_id == 0 && d->state.led) || !d->state.copies;
}

bool awaits_first_slave(const struct decider *d)
{
    return d->settings.alone_until_slave && d->state.copies <= 1 && d->settings.copies > 1 &&
           goes_by_own_settings(d) && !d->settings.controller_mode;
}

uint32_t copies_needed(const struct decider *d)
{
    if (d->settings.controller_mode)
        return d->status.record.version ? d->status.record.min_in_sync : d->settings.min_in_sync;
    if (awaits_first_slave(d))
        return 1;
    return goes_by_own_settings(d) ? d->settings.copies : d->state.copies;
}

/* A member with no link counts as 0: it blocks, and is not skipped. */
static uint64_t held_by_slaves(const struct decider *d, const struct group_record *set)
{
    uint64_t end = UINT64_MAX;
    for (size_t i = 0; i < set->member_count; i++) {
        if (set->members[i].node_id == d->state.node_id)
            continue;
        const struct downstream *down = downstream_of(d, &set->members[i]);
        end = MIN_OF(end, down ? down->acked : 0);
    }
    return end;
}

static void confirm_by_set(struct decider *d)
{
    const struct group_record *set = &d->status.record, *proposal = &d->control.proposal;
    bool swapping = d->control.swapping;
    if (WEAKENED(WEAK_SHRINK_BEFORE_SWAP) && swapping && proposal->member_count < set->member_count)
        set = proposal;
    if (set->member_count < set->min_in_sync && !WEAKENED(WEAK_NO_FLOOR))
        return;
    uint64_t own = WEAKENED(WEAK_SKIP_OWN_SYNC) ? d->log->written : durable_end(d);
    uint64_t end = held_by_slaves(d, set);
    end = MIN_OF(end, own);
    if (swapping && !WEAKENED(WEAK_WAIT_AFTER_SWAP)) {
        uint64_t proposed = held_by_slaves(d, proposal);
        end = MIN_OF(end, proposed);
    }
    if (end < d->lead.epoch_end)
        return;
    d->status.confirm = MAX_OF(d->status.confirm, end);
    emit_confirm(d, end, OUTCOME_CONFIRMED);
}

/* The greatest end that this many slaves hold. */
static uint64_t held_by_any(const struct decider *d, uint32_t slaves)
{
    uint64_t best = slaves ? 0 : UINT64_MAX;
    for (size_t i = 0; i < d->downstream_count; i++) {
        uint64_t end = d->downstreams[i].acked;
        if (end <= best)
            continue;
        uint32_t holders = 0;
        for (size_t j = 0; j < d->downstream_count; j++)
            holders += d->downstreams[j].acked >= end;
        if (holders >= slaves)
            best = end;
    }
    return best;
}

static uint32_t slaves_within(const struct decider *d, uint64_t gap)
{
    uint32_t count = 0;
    for (size_t i = 0; i < d->downstream_count; i++) {
        const struct downstream *down = &d->downstreams[i];
        uint64_t behind = d->log->written - MIN_OF(down->acked, d->log->written);
        count += down->phase == DOWN_STREAMING && (!gap || behind <= gap);
    }
    return count;
}

static void confirm_by_count(struct decider *d)
{
    uint64_t gap = d->settings.max_gap_bytes;
    if (awaits_first_slave(d) && slaves_within(d, MIN_OF(gap, CAUGHT_UP_BYTES)) > 0) {
        d->state.copies = d->settings.copies;
        d->unsaved = true;
        emit_note(d, "a slave has caught up, so from now on SEND_OK waits for its copy; "
                     "brokerRole=ASYNC_MASTER would not");
    }
    uint32_t slaves = copies_needed(d) - 1;
    uint64_t own = durable_end(d), copied = held_by_any(d, slaves);
    uint64_t end = MIN_OF(own, copied);
    if (end >= d->lead.epoch_end) {
        if (!marks_allow_confirm(d))
            return;
        d->status.confirm = MAX_OF(d->status.confirm, end);
        emit_confirm(d, end, OUTCOME_CONFIRMED);
    }
    if (slaves_within(d, gap) < slaves && d->now_ms >= d->lead.patient_until_ms)
        emit_confirm(d, own, OUTCOME_NO_SLAVE);
    else
        emit_confirm(d, d->lead.epoch_end, OUTCOME_NO_SLAVE);
}

void confirm_advance(struct decider *d)
{
    if (d->settings.controller_mode)
        confirm_by_set(d);
    else
        confirm_by_count(d);
}

/* Notes now and then how far the log reaches, so that no send needs a timer of its own. */
void confirm_on_tick(struct decider *d)
{
    struct leadership *lead = &d->lead;
    int64_t timeout_ms = d->settings.slave_timeout_ms;
    size_t done = 0;
    for (; done < lead->mark_count; done++) {
        const struct wait_mark *mark = &lead->marks[done];
        if (d->now_ms - mark->at_ms >= timeout_ms)
            emit_confirm(d, MIN_OF(mark->end, durable_end(d)), OUTCOME_SLAVE_TIMEOUT);
        if (mark->end > d->released)
            break;
    }
    lead->mark_count -= done;
    memmove(lead->marks, lead->marks + done, lead->mark_count * sizeof lead->marks[0]);

    const struct wait_mark *last = lead->mark_count ? &lead->marks[lead->mark_count - 1] : NULL;
    bool due = !last || d->now_ms - last->at_ms > timeout_ms / (WAIT_MARKS - 1);
    if (due && lead->mark_count < WAIT_MARKS && d->log->appended > (last ? last->end : d->released))
        lead->marks[lead->mark_count++] = (struct wait_mark){d->log->appended, d->now_ms};
}
