/* Makes the local log a prefix of the master's before any data flows (rules 7, 8 and 18). */
#include <inttypes.h>

#include "ha/decide/internal.h"

static void refuse_stranger(struct decider *d)
{
    following_refuse(d, VERDICT_HISTORY,
                     step_text(d,
                               "the logs of %s and %s have no history in common; decide which to "
                               "keep, and start the other node with an empty store",
                               d->settings.address, d->upstream.client_address));
}

/* Only a member of the group has the record's word that the master's log is the one to keep. */
static bool may_discard_log(const struct decider *d)
{
    return d->settings.controller_mode && d->state.group_id;
}

static void plan_cut(struct decider *d)
{
    struct upstream *up = &d->upstream;
    uint64_t cut = up->common.end;
    bool controlled = d->settings.controller_mode;
    bool expired = d->log->appended <= up->peer_first && up->common.kinship != KIN_SHARED;
    bool empty = d->log->first == d->log->appended;
    bool gives_up_tail = up->common.lossy || up->ran_apart;
    if (controlled && cut < d->status.confirm && !gives_up_tail && !expired && !empty) {
        const char *text =
            step_text(d,
                      "the log of %s lacks records that %s knows were confirmed "
                      "(%" PRIu64 " to %" PRIu64 "); gantry recover shows what can be kept",
                      up->client_address, d->settings.address, cut, d->status.confirm);
        following_refuse(d, VERDICT_HISTORY, text);
        return;
    }
    up->quarantine =
        cut < d->log->appended && !empty &&
        (!controlled || gives_up_tail || d->state.apache_ran || d->control.was_rolled_back);
    if (up->snapshot_is_foreign || cut < up->peer_first || cut < d->log->first)
        up->phase = UP_RESEED;
    else
        up->phase = cut < d->log->appended ? UP_TRUNCATE : UP_SYNC;
}

/* A reseed that began under another master may have installed state from a tail since given up. */
static bool snapshot_fits(const struct decider *d, const struct history *theirs)
{
    struct history promised = own_history(d);
    promised.end = d->log->snapshot_end;
    return promised.end <= d->log->appended ||
           history_in_common(&promised, theirs).end >= promised.end;
}

/* Apache's broker appends without an epoch, and a recovery may have kept such a log. Logs that have
 * parted never agree again, so comparing the last shared segment is enough. */
static bool plan_comparison(struct decider *d)
{
    struct upstream *up = &d->upstream;
    if (!d->settings.controller_mode || up->common.kinship != KIN_SHARED || up->common.end == 0 ||
        !(d->state.apache_ran || up->common.lossy) || WEAKENED(WEAK_TRUST_APACHE_TAIL))
        return false;
    uint64_t last = up->common.end - 1;
    up->common.first = last - last % d->settings.segment_bytes;
    if (up->common.first >= MAX_OF(d->log->first, up->peer_first))
        return true;
    /* Nothing shows that the two agree, so this node starts afresh. */
    up->snapshot_is_foreign = true;
    if (d->state.apache_ran)
        up->common.end = 0;
    return false;
}

/* On fixed roles. A master of release 0.1 does not mark the epoch of a forced promotion. */
static bool may_cut_for(const struct decider *d, const struct hello *peer)
{
    if (d->upstream.purpose == PURPOSE_COPY && d->fixed.claiming && claim_lacks_log_of(d, peer))
        return true;
    struct hello own = own_hello(d);
    if (peer->formats.newest < own.formats.newest)
        own.confirmed = (struct log_mark){0};
    return log_may_be_cut(&own, &peer->history, d->upstream.common.end);
}

void alignment_plan(struct decider *d, const struct hello *peer)
{
    struct upstream *up = &d->upstream;
    struct history ours = own_history(d);
    up->common = history_in_common(&ours, &peer->history);
    up->snapshot_is_foreign = !snapshot_fits(d, &peer->history);
    up->peer_first = peer->history.first;
    up->peer_end = peer->history.end;
    struct hello own = own_hello(d);
    if (up->purpose == PURPOSE_COPY && !log_has_more(peer, &own)) {
        up->peer_end = 0;
        up->phase = UP_STREAMING;
    } else if (!d->settings.controller_mode && !may_cut_for(d, peer)) {
        following_refuse(d, VERDICT_HISTORY, greeting_why_apart(d, &own, peer));
    } else if (epoch_compare(history_last_epoch(&ours), peer->promised) == 0 &&
               !d->state.apache_ran && up->purpose != PURPOSE_COPY &&
               ours.end > peer->history.end && !WEAKENED(WEAK_REUSE_EPOCH)) {
        following_refuse(d, VERDICT_HISTORY,
                         step_text(d, "%s holds more of the current epoch than its master %s",
                                   d->settings.address, up->client_address));
    } else if (up->common.kinship == KIN_BY_CONTENT || plan_comparison(d)) {
        up->phase = UP_COMPARE;
    } else if (up->common.kinship == KIN_NONE && !may_discard_log(d)) {
        refuse_stranger(d);
    } else {
        plan_cut(d);
    }
}

static void start_truncation(struct decider *d)
{
    struct upstream *up = &d->upstream;
    emit_note(d, step_text(d,
                           "cutting the log from %" PRIu64 " back to %" PRIu64
                           ", where it parts from that of %s%s",
                           d->log->appended, up->common.end, up->client_address,
                           up->quarantine ? "; the tail goes to quarantine" : ""));
    struct ha_effect *job = emit_job(d, JOB_TRUNCATE, up->link);
    job->offset = up->common.end;
    job->quarantine = up->quarantine;
}

/* The old incarnation vouches for bytes that are about to go, so it goes first. */
static void start_reseed(struct decider *d)
{
    struct upstream *up = &d->upstream;
    if (!up->renewed) {
        up->renewed = true;
        renew_incarnation(d);
        return;
    }
    emit_note(d, step_text(d, "starting afresh from %" PRIu64 ", the oldest offset that %s keeps",
                           up->peer_first, up->client_address));
    emit_job(d, JOB_RESEED, up->link)->quarantine = up->quarantine;
}

static void start_stream(struct decider *d)
{
    struct upstream *up = &d->upstream;
    up->phase = UP_STREAMING;
    up->received_end = up->acked = d->log->appended;
    d->unsaved |= d->state.apache_ran;
    d->state.apache_ran = false;
    emit(d, DO_DROP_PARTIAL, 0);
    emit_message(d, up->link, MSG_FOLLOW)->offset = up->acked;
    forget_trouble(d);
    emit_note(d, step_text(d, "copying from %s at offset %" PRIu64 ", epoch %" PRIu64 ".%" PRIu64,
                           up->client_address, up->acked, up->epoch.term, up->epoch.starts));
}

void alignment_advance(struct decider *d)
{
    struct upstream *up = &d->upstream;
    if (up->phase == UP_GREETING || !is_settled(d))
        return;
    if (up->phase == UP_COMPARE) {
        struct ha_effect *job = emit_job(d, JOB_COMPARE, up->link);
        job->offset = up->common.first;
        job->end = up->common.end;
    } else if (d->log->synced < d->log->appended) {
        emit_job(d, JOB_SYNC, 0);
    } else if (up->phase == UP_TRUNCATE) {
        start_truncation(d);
    } else if (up->phase == UP_RESEED) {
        start_reseed(d);
    } else {
        start_stream(d);
    }
}

static void on_compared(struct decider *d, uint64_t equal_end)
{
    struct common_history *common = &d->upstream.common;
    bool related = equal_end > common->first;
    common->end = related ? MIN_OF(equal_end, common->end) : 0;
    if (related || common->kinship == KIN_SHARED) {
        plan_cut(d);
    } else {
        refuse_stranger(d);
    }
}

void alignment_on_job(struct decider *d, enum job job, const struct ha_event *event)
{
    struct upstream *up = &d->upstream;
    if (event->kind == EV_JOB_DONE && job != JOB_COMPARE) {
        d->released = MIN_OF(d->released, d->log->applied);
        if (d->log->appended == 0) {
            d->state.has_log = false;
            d->unsaved = true;
        }
        d->status.confirm = MIN_OF(d->status.confirm, d->log->appended);
    }
    if (!up->link || d->job_link != up->link)
        return;
    if (event->kind == EV_JOB_TOO_DEEP)
        up->phase = UP_RESEED;
    else if (event->kind == EV_JOB_FAILED)
        following_on_link_down(d, false, event->text ? event->text : "the logs cannot be aligned");
    else if (job == JOB_COMPARE && up->apache)
        apache_master_on_compared(d, event->offset);
    else if (job == JOB_COMPARE)
        on_compared(d, event->offset);
    else
        up->phase = UP_SYNC;
}
