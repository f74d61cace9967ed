/* What operators ask for: fencing, promotion, handover (rule 5), recovery (rule 14) and the stop.
 */
#include "ha/decide/internal.h"

#define DRAIN_MS 1000
#define HAND_OVER_MS 2000
#define RECOVER_MS 10000
/* For the fenced replicas to find the promoted one. */
#define REJOIN_MS 1500

static void report(struct decider *d, bool ok, const char *text)
{
    struct ha_effect *effect = emit(d, DO_REPORT, 0);
    effect->ok = ok;
    effect->text = text;
}

void commands_finish(struct decider *d, bool ok, const char *text)
{
    d->command = (struct operator_command){0};
    report(d, ok, text);
}

static bool is_fenced_at(const struct decider *d, uint64_t term)
{
    return epoch_compare(d->state.promised, (struct epoch){.term = term}) == 0;
}

static bool may_succeed(const struct decider *d, const struct downstream *down)
{
    return down->phase == DOWN_STREAMING && !downstream_is_late(d, down) &&
           in_sync_holds(&d->status.record, &down->member);
}

/* With no address, the fittest member. */
static uint64_t find_successor(const struct decider *d, const char *address)
{
    const struct downstream *best = NULL;
    for (size_t i = 0; i < d->downstream_count; i++) {
        const struct downstream *down = &d->downstreams[i];
        bool wanted = !address || strcmp(down->member.address, address) == 0 ||
                      strcmp(down->member.ha_address, address) == 0;
        if (wanted && may_succeed(d, down) &&
            (!best || fitness_compare(down->condition, best->condition) > 0))
            best = down;
    }
    return best ? best->member.node_id : 0;
}

static bool has_member_to_spare(const struct decider *d)
{
    return d->status.record.member_count > d->status.record.min_in_sync;
}

static const char *objection(const struct decider *d, const struct ha_event *event)
{
    bool controlled = d->settings.controller_mode;
    if (d->status.role == HA_FAILED)
        return d->trouble;
    if (d->status.role == HA_STARTING)
        return "this node is starting";
    if (d->command.kind != COMMAND_NONE)
        return "this node is stopping, or busy with another change of master";
    if (event->kind == EV_HAND_OVER) {
        if (!controlled || d->status.role != HA_MASTER)
            return "only a master in controller mode can hand over";
        if (!event->address && !has_member_to_spare(d))
            return "the in-sync set cannot spare this node";
        return find_successor(d, event->address) ? NULL : "that node is not a slave in sync";
    }
    bool fenced = event->term > 0 && is_fenced_at(d, (uint64_t)event->term);
    if (event->kind == EV_FENCE)
        return fenced || event->term > (int64_t)d->state.promised.term
                   ? NULL
                   : "this node has already seen that term; try again";
    if (controlled != (event->kind == EV_RECOVER))
        return controlled ? "in controller mode the master hands over"
                          : "on fixed roles, use gantry promote";

    return fenced ? NULL : "this node is not fenced for that term; try again";
}

static void accept_stop(struct decider *d)
{
    if (d->command.kind == COMMAND_STOP)
        return;
    if (d->command.kind != COMMAND_NONE)
        commands_finish(d, false, "this node is stopping");
    d->command =
        (struct operator_command){.kind = COMMAND_STOP, .deadline_ms = d->now_ms + DRAIN_MS};
    if (d->status.role == HA_MASTER && has_member_to_spare(d))
        d->command.successor = find_successor(d, NULL);
}

void commands_accept(struct decider *d, const struct ha_event *event)
{
    if (event->kind == EV_STOP) {
        accept_stop(d);
        return;
    }
    const char *why = objection(d, event);
    if (why) {
        report(d, false, why);
        return;
    }
    if (d->status.role == HA_MASTER)
        d->status.handed_over_ms = d->now_ms;
    struct operator_command *command = &d->command;
    *command = (struct operator_command){
        .term = (uint64_t)event->term, .lossy = event->lossy, .source_end = event->offset};
    copy_address(command->address, event->address);
    if (event->kind == EV_FENCE) {
        command->kind = COMMAND_FENCE;
        command->deadline_ms = d->now_ms + DRAIN_MS;
    } else if (event->kind == EV_HAND_OVER) {
        command->kind = COMMAND_HAND_OVER;
        command->term = d->state.promised.term;
        command->successor = find_successor(d, event->address);
        command->deadline_ms = d->now_ms + HAND_OVER_MS;
    } else {
        command->kind = event->kind == EV_PROMOTE ? COMMAND_PROMOTE : COMMAND_RECOVER;
        command->deadline_ms = d->now_ms + RECOVER_MS;
        d->control.urgent = true;
        following_close(d);
    }
}

/* Every send has its answer. On fixed roles that may take no copy, so every slave that keeps up
 * must have the whole log too. */
static bool is_drained(const struct decider *d)
{
    for (size_t i = 0; i < d->downstream_count && !d->settings.controller_mode; i++) {
        const struct downstream *down = &d->downstreams[i];
        if (down->phase == DOWN_STREAMING && down->acked < d->log->appended &&
            !downstream_is_late(d, down))
            return false;
    }
    return d->log->applied >= d->log->appended;
}

static void advance_fence(struct decider *d)
{
    struct operator_command *command = &d->command;
    if (!command->begun) {
        if (d->status.role == HA_MASTER && !is_drained(d) && d->now_ms < command->deadline_ms)
            return;
        if (d->state.promised.term >= command->term && !is_fenced_at(d, command->term)) {
            commands_finish(d, false, "this node has already seen that term; try again");
            return;
        }
        if (is_leading(d))
            leading_step_down(d, "it was asked to step down");
        withdraw(d);
        promise_epoch(d, (struct epoch){.term = command->term}, false);
        if (d->settings.controller_mode && d->control.health == RECORD_GOOD)
            d->control.health = RECORD_FENCED;
        command->begun = true;
    }
    if (is_settled(d) && d->log->synced < d->log->appended)
        emit_job(d, JOB_SYNC, 0);
    else if (is_settled(d))
        commands_finish(d, true, "fenced");
}

static void advance_promotion(struct decider *d)
{
    struct operator_command *command = &d->command;
    const struct upstream *up = &d->upstream;
    if (command->begun) {
        if (d->status.role == HA_MASTER)
            commands_finish(d, true, "promoted");
        else if (!is_leading(d))
            commands_finish(d, false, d->trouble);
    } else if (command->address[0] && !up->link) {
        if (is_settled(d))
            following_connect(d, command->address, PURPOSE_COPY);
    } else if (following_has_copied(d) && d->log->appended < command->source_end) {
        following_close(d);
        commands_finish(d, false, "the log to copy has become shorter meanwhile; try again");
    } else if (!command->address[0] || following_has_copied(d)) {
        command->begun = true;
        bool copied_master = command->address[0] && d->master_boot_nonce &&
                             up->peer_boot_nonce == d->master_boot_nonce;
        leading_begin(d, (struct epoch){command->term, 1, draw_id(d)}, command->lossy);
        d->status.has_whole_log = copied_master;
        d->lead.patient_until_ms = d->now_ms + REJOIN_MS;
    }
}

/* False once the successor is gone. The master keeps its role until the record says otherwise, so
 * giving up at any point is safe. */
static bool invite_successor(struct decider *d)
{
    struct operator_command *command = &d->command;
    if (command->begun)
        return true;
    for (size_t i = 0; i < d->downstream_count; i++) {
        const struct downstream *down = &d->downstreams[i];
        if (down->member.node_id != command->successor || !may_succeed(d, down))
            continue;
        bool overdue = command->hurried && d->now_ms >= d->status.handed_over_ms + DRAIN_MS;
        if ((is_drained(d) || overdue) && !d->control.swapping) {
            emit_message(d, down->link, MSG_STAND);
            command->begun = true;
        }
        return true;
    }
    return false;
}

static void advance_hand_over(struct decider *d)
{
    const struct group_record *record = &d->status.record;
    if (record->epoch > d->command.term) {
        bool ok = record->master_id == d->command.successor;
        commands_finish(d, ok, ok ? "handed over" : "another node was elected meanwhile");
    } else if (d->now_ms >= d->command.deadline_ms || (is_leading(d) && !invite_successor(d))) {
        commands_finish(d, false, "the successor did not take over");
    }
}

static void advance_recovery(struct decider *d)
{
    struct operator_command *command = &d->command;
    const struct control *control = &d->control;
    if (is_leading(d) && d->lead.phase == LEAD_OPEN) {
        commands_finish(d, true, "recovered");
    } else if (d->now_ms >= command->deadline_ms) {
        commands_finish(d, false, "the group's record could not be written in time; try again");
    } else if (is_leading(d) || !control->fresh || control->swapping) {
        return;
    } else if (control->stored_group && d->state.group_id &&
               control->stored_group != d->state.group_id) {
        commands_finish(d, false,
                        "the nameservers' record is of another group with this brokerName");
    } else if (command->begun) {
        commands_finish(d, false, "the group's record changed meanwhile; try again");
    } else {
        uint64_t newest = MAX_OF(control->stored_epoch, d->status.record.epoch);
        uint64_t group_id = d->state.group_id ? d->state.group_id : control->stored_group;
        struct group_record next =
            bootstrap_sole_record(d, group_id, MAX_OF(command->term, newest + 1));
        command->begun = true;
        control_propose(d, &next);
    }
}

static void advance_stop(struct decider *d)
{
    if (d->status.role == HA_MASTER && d->now_ms < d->command.deadline_ms) {
        bool handing_over = d->command.successor && invite_successor(d) && d->downstream_count;
        if (handing_over || !is_drained(d))
            return;
    }
    withdraw(d);
    if (!is_settled(d) && d->status.role != HA_FAILED)
        return;
    d->status.role = HA_STOPPED;
    emit(d, DO_STOPPED, 0);
}

void commands_advance(struct decider *d)
{
    switch (d->command.kind) {
    case COMMAND_NONE:
        break;
    case COMMAND_FENCE:
        advance_fence(d);
        break;
    case COMMAND_PROMOTE:
        advance_promotion(d);
        break;
    case COMMAND_HAND_OVER:
        advance_hand_over(d);
        break;
    case COMMAND_RECOVER:
        advance_recovery(d);
        break;
    case COMMAND_STOP:
        advance_stop(d);
        break;
    }
}
