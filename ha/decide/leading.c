/* Becoming master, and ceasing to be (rules 4 to 6). */
#include <inttypes.h>

#include "ha/decide/internal.h"

void leading_begin(struct decider *d, struct epoch epoch, bool lossy)
{
    withdraw(d);
    promise_epoch(d, epoch, true);
    d->state.copies = copies_needed(d);
    d->state.suspect = d->state.apache_ran = d->status.under_apache = false;
    d->unsaved = true;
    d->status.role = HA_ESTABLISHING;
    d->status.has_whole_log = d->settings.controller_mode && !lossy && d->master_boot_nonce;
    d->lead = (struct leadership){.lossy = lossy, .began_ms = d->now_ms, .disk.at_ms = d->now_ms};
    if (!d->settings.controller_mode)
        claim_on_lead(d);
    for (size_t i = 0; i < d->status.record.member_count; i++)
        d->lead.awaited[i] = d->status.record.members[i].node_id;
}

void leading_step_down(struct decider *d, const char *why)
{
    withdraw(d);
    forget_trouble(d);
    emit_trouble(d, step_text(d, "no longer master: %s", why));
    d->state.led = false;
    d->unsaved = true;
    d->control.urgent = true;
    d->retry_at_ms = d->retry_delay_ms = 0;
}

/* The epoch record is synced in either flush mode before a slave sees it, so that no crash of the
 * master leaves the two with nothing in common. */
static void append_epoch_record(struct decider *d)
{
    emit(d, DO_DROP_PARTIAL, 0);
    struct history history = own_history(d);
    if (!WEAKENED(WEAK_REUSE_EPOCH) ||
        epoch_compare(history_last_epoch(&history), d->state.promised) != 0) {
        struct ha_effect *append = emit(d, DO_APPEND_EPOCH, 0);
        append->epoch = d->state.promised;
        append->lossy = d->lead.lossy;
    }
    emit_job(d, JOB_SYNC, 0);
    d->lead.phase = LEAD_SYNCING;
    d->lead.disk.at_ms = d->now_ms;
}

static void open_for_slaves(struct decider *d)
{
    d->lead.phase = LEAD_OPEN;
    d->status.epoch_end = d->lead.epoch_end = d->log->appended;
    d->lead.opened_ms = d->now_ms;
    for (size_t i = 0; i < d->downstream_count; i++)
        downstream_welcome(d, &d->downstreams[i]);
}

static void become_master(struct decider *d)
{
    d->status.role = HA_MASTER;
    d->master_boot_nonce = d->boot_nonce;
    d->election.churn = 0;
    forget_trouble(d);
    emit_note(d, step_text(d, "master in epoch %" PRIu64 ".%" PRIu64 " from offset %" PRIu64,
                           d->state.promised.term, d->state.promised.starts, d->lead.epoch_end));
}

void leading_advance(struct decider *d)
{
    if (d->lead.phase == LEAD_PROMISING && is_settled(d) && !vouching_is_pending(d))
        append_epoch_record(d);
    else if (d->lead.phase == LEAD_SYNCING && d->job == JOB_NONE)
        open_for_slaves(d);
    if (d->lead.phase != LEAD_OPEN)
        return;
    confirm_advance(d);
    if (d->settings.controller_mode) {
        pace_advance(d);
        in_sync_advance(d);
    }
    if (d->status.role == HA_ESTABLISHING && d->released >= d->lead.epoch_end &&
        d->log->applied >= d->lead.epoch_end)
        become_master(d);
}

void leading_on_tick(struct decider *d)
{
    if (!d->settings.controller_mode && d->lead.phase == LEAD_OPEN)
        confirm_on_tick(d);
    if (vouching_obstacle(d))
        emit_warning(d, vouching_obstacle(d));
    fitness_on_tick(d);
}
