/* A node's start, and the way from each event to the part that it concerns. */
#include "common/memory.h"
#include "ha/decide/internal.h"

/* A longer gap between ticks means that this process stood still, so others' silence proves
 * nothing. */
#define PAUSE_MS 300

void promise_epoch(struct decider *d, struct epoch epoch, bool led)
{
    if (epoch_compare(epoch, d->state.promised) == 0 && led == d->state.led)
        return;
    d->state.promised = epoch;
    d->state.led = led;
    d->unsaved = true;
}

void renew_incarnation(struct decider *d)
{
    d->state.incarnation = draw_id(d);
    d->state.suspect = false;
    d->unsaved = true;
}

/* Rules 2 and 19. */
static void take_boot_facts(struct decider *d, const struct boot_facts *facts)
{
    struct saved_state *state = &d->state;
    state->apache_ran &= d->settings.controller_mode;
    /* Fixed roles have no suspects, and a promotion must not count on this node's copy. */
    bool is_in_doubt = facts->doubts_tail && !d->settings.controller_mode;
    bool lost = facts->lost_bytes || is_in_doubt || state->apache_ran ||
                (state->acked_unsynced && facts->rebooted && !facts->clean_stop);
    d->status.lost_tail = lost && state->incarnation;
    bool leaves_group = state->group_id && !d->settings.controller_mode;
    if (!state->incarnation || leaves_group || (lost && !WEAKENED(WEAK_KEEP_INCARNATION)))
        renew_incarnation(d);
    else if (facts->torn_tail && d->settings.controller_mode)
        state->suspect = true;
    if (leaves_group)
        state->group_id = 0;
    if (d->settings.controller_mode)
        state->confirmed = (struct log_mark){0};
    state->acked_unsynced = !d->settings.sync_flush;
}

static void default_to(int64_t *setting, int64_t value)
{
    if (*setting <= 0)
        *setting = value;
}

struct decider *decider_new(const struct decider_settings *settings,
                            const struct saved_state *saved, const struct boot_facts *facts)
{
    struct decider *d = allocate(sizeof *d);
    memset(d, 0, offsetof(struct decider, texts));
    d->settings = *settings;
    default_to(&d->settings.ping_ms, 100);
    default_to(&d->settings.silence_ms, settings->controller_mode ? 1000 : 10000);
    default_to(&d->settings.lag_ms, 1000);
    default_to(&d->settings.disk_stall_ms, 5000);
    default_to(&d->settings.slave_timeout_ms, 3000);
    d->settings.copies = MAX_OF(settings->copies, 1);
    d->settings.min_in_sync = MAX_OF(settings->min_in_sync, 1);
    d->state = d->status.saved = *saved;
    d->random = facts->seed;
    d->boot_nonce = draw_id(d);
    d->slave_id = MAX_OF(settings->broker_id, 0);
    take_boot_facts(d, facts);
    if (!settings->controller_mode)
        fixed_roles_begin(d);
    if (!d->state.node_id)
        d->state.node_id = draw_id(d);
    d->status.confirmed = d->state.confirmed;
    d->effect_count = 0;
    refresh_status(d);
    return d;
}

void decider_free(struct decider *decider)
{
    free(decider);
}

const struct decider_status *decider_status(const struct decider *decider)
{
    return &decider->status;
}

/* Syncs first: the last run may have left bytes in the page cache (rule 3). */
static void begin(struct decider *d)
{
    struct history history = own_history(d);
    struct epoch last = history_last_epoch(&history);
    if (epoch_compare(last, d->state.promised) > 0)
        d->state.promised = last;
    if (d->state.has_log && d->log->appended == 0) {
        d->state.has_log = false;
        renew_incarnation(d);
    }
    d->begun = d->unsaved = d->control.urgent = true;
    d->ticked_ms = d->now_ms;
    d->released = d->log->applied;
    d->state.apache_ran &= d->log->epoch_count > 0;
    if (d->settings.controller_mode && !d->state.apache_ran)
        d->status.confirm = d->log->applied;
    emit_job(d, JOB_SYNC, 0);
}

void withdraw(struct decider *d)
{
    following_close(d);
    downstreams_close(d);
    poll_end(d);
    d->control.swapping = false;
    d->fixed.claiming = false;
    if (is_leading(d))
        emit(d, DO_ABANDON, 0);
    if (is_leading(d) || d->status.role == HA_CANDIDATE)
        d->status.role = HA_FOLLOWER;
}

void fail_for_good(struct decider *d, const char *why)
{
    withdraw(d);
    emit_trouble(d, why);
    d->status.role = HA_FAILED;
    if (d->command.kind != COMMAND_NONE && d->command.kind != COMMAND_STOP)
        commands_finish(d, false, why);
}

static void excuse_pause(struct decider *d)
{
    d->upstream.heard_ms = d->election.alive_ms = d->now_ms;
    d->lead.opened_ms = d->lead.disk.at_ms = d->now_ms;
    for (size_t i = 0; i < d->downstream_count; i++)
        d->downstreams[i].heard_ms = d->downstreams[i].owed_ms = d->now_ms;
    d->ticked_ms = d->now_ms;
    d->control.urgent = true;
}

static void on_tick(struct decider *d)
{
    d->ticked_ms = d->now_ms;
    if (d->upstream.link && d->now_ms - d->upstream.heard_ms > d->settings.silence_ms)
        following_on_link_down(d, false, "it went silent");
    downstreams_on_tick(d);
    if (is_leading(d))
        leading_on_tick(d);
}

/* message is NULL when the link went down. */
static void on_link(struct decider *d, const struct ha_event *event, const struct message *message)
{
    const char *why = event->text ? event->text : "the link closed";
    struct downstream *down = downstream_by_link(d, event->link);
    if (down && message)
        downstream_on_message(d, down, message);
    else if (down)
        downstream_forget(d, down, why);
    else if (event->link == d->upstream.link && message)
        following_on_message(d, message);
    else if (event->link == d->upstream.link)
        following_on_link_down(d, event->refused, why);
    else if (event->link % 2 == 0)
        poll_on_answer(d, event->link, message);
    else if (message && message->kind == MSG_HELLO && message->hello)
        greeting_answer(d, event->link, message);
    else if (message)
        emit(d, DO_CLOSE, event->link);
}

static void on_job(struct decider *d, const struct ha_event *event)
{
    enum job job = d->job;
    d->job = JOB_NONE;
    if (d->status.role == HA_FAILED)
        return;
    if (job != JOB_SAVE && job != JOB_SYNC)
        alignment_on_job(d, job, event);
    else if (event->kind != EV_JOB_DONE)
        fail_for_good(d,
                      step_text(d, "the disk failed: %s", event->text ? event->text : "unknown"));
}

static void on_answer(struct decider *d, const struct ha_event *event)
{
    if (!d->control.calling)
        return;
    d->control.calling = false;
    if (d->status.role == HA_FAILED)
        return;
    if (!d->settings.controller_mode)
        fixed_roles_on_lookup(d, event);
    else if (event->kind == EV_RECORD_SEEN)
        control_on_record(d, event);
    else
        control_on_no_answer(d, event->text);
}

static void take_event(struct decider *d, const struct ha_event *event)
{
    switch (event->kind) {
    case EV_TICK:
        on_tick(d);
        break;
    case EV_PROGRESS:
        break;
    case EV_CONDITION:
        fitness_on_condition(d, event);
        break;
    case EV_MESSAGE:
    case EV_LINK_DOWN:
        if (event->link)
            on_link(d, event, event->kind == EV_MESSAGE ? event->message : NULL);
        break;
    case EV_JOB_DONE:
    case EV_JOB_FAILED:
    case EV_JOB_TOO_DEEP:
        on_job(d, event);
        break;
    case EV_STORAGE_FAULT:
        if (d->status.role != HA_FAILED)
            fail_for_good(d, step_text(d, "the disk failed: %s; repair it and restart this node",
                                       event->text ? event->text : "unknown"));
        break;
    case EV_MASTER_SEEN:
    case EV_RECORD_SEEN:
    case EV_NO_ANSWER:
        on_answer(d, event);
        break;
    case EV_FENCE:
    case EV_PROMOTE:
    case EV_HAND_OVER:
    case EV_RECOVER:
    case EV_STOP:
        commands_accept(d, event);
        break;
    }
}

static bool is_active(const struct decider *d)
{
    return d->status.role != HA_STARTING && d->status.role != HA_FAILED &&
           d->status.role != HA_STOPPED;
}

static void advance(struct decider *d)
{
    if (d->status.role == HA_STARTING && is_settled(d))
        d->status.role = HA_FOLLOWER;
    if (is_leading(d))
        leading_advance(d);
    else if (d->upstream.link)
        following_advance(d);
    if (is_active(d) && !d->settings.controller_mode)
        marks_advance(d);
    if (d->command.kind != COMMAND_NONE)
        commands_advance(d);
    if (is_active(d) && d->settings.controller_mode)
        control_advance(d);
    else if (is_active(d))
        fixed_roles_advance(d);
    if (!d->state.has_log && d->log->synced > 0)
        d->state.has_log = d->unsaved = true;
    if (d->unsaved && d->job == JOB_NONE && (is_active(d) || d->status.role == HA_STARTING)) {
        d->unsaved = false;
        d->status.saved = d->state;
        emit_job(d, JOB_SAVE, 0);
    }
}

size_t decider_step(struct decider *d, int64_t now_ms, const struct log_view *log,
                    const struct ha_event *event, const struct ha_effect **effects)
{
    *effects = d->effects;
    d->effect_count = d->text_count = 0;
    d->now_ms = now_ms;
    d->log = log;
    d->control.fresh = false;
    if (d->status.role == HA_STOPPED) {
        if (event->kind == EV_MESSAGE)
            emit(d, DO_CLOSE, event->link);
        else if (event->kind >= EV_FENCE && event->kind <= EV_RECOVER)
            emit(d, DO_REPORT, 0)->text = "this node has stopped";
        return d->effect_count;
    }
    if (!d->begun)
        begin(d);
    if (now_ms - d->ticked_ms > PAUSE_MS)
        excuse_pause(d);
    take_event(d, event);
    advance(d);
    refresh_status(d);
    return d->effect_count;
}
