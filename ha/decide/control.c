/* Reading and swapping the group's record, and obeying what it says (rules 1, 5 and 12). */
#include <inttypes.h>

#include "ha/decide/internal.h"

#define CALM_READ_MS 500
#define EAGER_READ_MS 100
#define RETRY_MS 25

void control_propose(struct decider *d, const struct group_record *next)
{
    struct control *control = &d->control;
    INVARIANT(!control->swapping);
    control->swapping = control->urgent = true;
    control->proposed_ms = d->now_ms;
    control->base_version = control->stored_version;
    control->proposal = *next;
    control->proposal.version = control->base_version + 1;
    control->proposal.op_id = draw_id(d);
}

static bool is_older(const struct group_record *a, const struct group_record *b)
{
    return a->epoch != b->epoch ? a->epoch < b->epoch : a->version < b->version;
}

/* A store that went back in time may have moved on along another path since, so only the record
 * that we knew, a recovery, or an election beyond all that we knew restores trust in it. Rules 7
 * and 22 then keep what was confirmed. */
static bool repairs_rollback(const struct decider *d, const struct group_record *record)
{
    const struct group_record *seen = &d->status.record;
    struct epoch promised = d->state.promised;
    if (record->epoch > MAX_OF(seen->epoch, promised.term))
        return true;
    if (record->lossy_epoch > seen->epoch && record->lossy_epoch >= promised.term)
        return true;
    return record->epoch == promised.term && record->boot_nonce == promised.id &&
           !is_older(record, seen);
}

static enum record_health health_of(const struct decider *d, const struct group_record *record)
{
    /* A group that founded itself under a fence would get ahead of the recovery's choice of log. */
    if (!d->state.group_id)
        return !record && d->control.health == RECORD_FENCED ? RECORD_FENCED : RECORD_GOOD;
    if (!record)
        return RECORD_MISSING;
    if (record->group_id != d->state.group_id)
        return RECORD_FOREIGN;
    if (d->control.health == RECORD_ROLLED_BACK && !repairs_rollback(d, record))
        return RECORD_ROLLED_BACK;
    if (record->epoch < d->state.promised.term && !d->state.promised.id)
        return RECORD_FENCED;
    if (record->epoch < d->control.promised_term && !WEAKENED(WEAK_NO_PROMISE))
        return RECORD_ROLLED_BACK;
    /* After a restore, another node may have won an epoch that was taken before. */
    if (record->epoch == d->state.promised.term && d->state.promised.id &&
        record->boot_nonce != d->state.promised.id && !WEAKENED(WEAK_REUSE_EPOCH))
        return RECORD_ROLLED_BACK;
    return is_older(record, &d->status.record) ? RECORD_ROLLED_BACK : RECORD_GOOD;
}

static void halt(struct decider *d, enum record_health health)
{
    static const char *const reasons[] = {
        [RECORD_MISSING] = "the nameservers have no record of this group; check brokerName and "
                           "namesrvAddr, bring their store back, or run gantry recover",
        [RECORD_FOREIGN] = "the nameservers' record is of another group with this brokerName; "
                           "check namesrvAddr, or start this node with an empty store",
        [RECORD_FENCED] = "this node is fenced until gantry recover completes",
        [RECORD_ROLLED_BACK] = "the nameservers' record is older than what this node has seen, as "
                               "after a restore from a backup; run gantry recover",
    };
    if (d->control.health != RECORD_ROLLED_BACK)
        d->control.health = health;
    d->control.was_rolled_back |= health == RECORD_ROLLED_BACK;
    bool swapping = d->control.swapping && d->command.kind == COMMAND_RECOVER;
    withdraw(d);
    d->control.swapping = swapping;
    bool names_command = health == RECORD_MISSING || health == RECORD_ROLLED_BACK;
    emit_trouble(d, names_command ? step_text(d, "%s %s", reasons[health], d->settings.broker_name)
                                  : reasons[health]);
}

static void lead(struct decider *d, const struct group_record *record)
{
    struct history history = own_history(d);
    d->state.group_id = record->group_id;
    /* Nothing was confirmed before the group's first record. */
    bool sure = vouching_is_sure(d) || record->version == 1;
    leading_begin(d, (struct epoch){.term = record->epoch, .id = record->boot_nonce},
                  record->lossy_epoch > history_last_epoch(&history).term);
    d->lead.needs_vouching = !sure;
    /* A recovered log may hold what it applied apart from any group. */
    if (record->member_count < record->min_in_sync)
        d->status.confirm = 0;
}

static void obey(struct decider *d, const struct group_record *record, bool new_epoch)
{
    const struct member *master = group_record_member(record, record->master_id);
    if (is_leading(d) && record->epoch > d->state.promised.term)
        leading_step_down(
            d, step_text(d, "%s was elected for epoch %" PRIu64, master->address, record->epoch));
    if (new_epoch) {
        election_on_new_epoch(d);
        if (d->upstream.phase == UP_GREETING || d->upstream.epoch.term < record->epoch)
            following_close(d);
        d->retry_at_ms = d->retry_delay_ms = 0;
    }
    struct epoch epoch = {.term = record->epoch, .id = record->boot_nonce};
    if (record->master_id != d->state.node_id || !election_is_member(d) ||
        d->command.kind == COMMAND_STOP || d->command.kind == COMMAND_FENCE)
        return;
    if (record->boot_nonce == d->boot_nonce && epoch_compare(epoch, d->state.promised) > 0)
        lead(d, record);
    else if (WEAKENED(WEAK_REUSE_EPOCH) && new_epoch && !is_leading(d))
        lead(d, record);
}

void control_on_record(struct decider *d, const struct ha_event *event)
{
    struct control *control = &d->control;
    const struct group_record *record = event->record;
    control->fresh = true;
    vouching_on_record(d, event->witness);
    control->stored_version = record ? record->version : 0;
    control->stored_epoch = record ? record->epoch : 0;
    control->stored_group = record ? record->group_id : 0;
    /* A read that still shows the base proves nothing: the swap may yet land. */
    if (control->swapping && control->stored_version != control->base_version)
        control->swapping = false;
    if (d->status.role == HA_CANDIDATE && !control->swapping)
        d->status.role = HA_FOLLOWER;

    enum record_health health = health_of(d, record);
    if (health != RECORD_GOOD) {
        halt(d, health);
        return;
    }
    if (!record) {
        d->status.record = (struct group_record){0};
        bootstrap_consider(d, event->applicants, event->applicant_count);
        return;
    }
    bool new_epoch = record->epoch != d->status.record.epoch || control->health != RECORD_GOOD;
    control->health = RECORD_GOOD;
    d->election.master_heard = event->master_heard;
    if (new_epoch || record->op_id != d->status.record.op_id ||
        record->version != d->status.record.version)
        d->status.record = *record;
    obey(d, record, new_epoch);
}

void control_on_no_answer(struct decider *d, const char *text)
{
    if (WEAKENED(WEAK_UNKNOWN_IS_LOST))
        d->control.swapping = false;
    d->control.urgent = false;
    d->control.called_ms = d->now_ms;
    const char *warning =
        step_text(d, "cannot reach the group's record: %s", text ? text : "no answer");
    if (is_leading(d) || d->upstream.link)
        emit_warning(d, warning);
    else
        emit_trouble(d, warning);
}

static void call_if_due(struct decider *d)
{
    struct control *control = &d->control;
    bool calm = (is_leading(d) || d->status.following) && d->command.kind == COMMAND_NONE;
    int64_t pause_ms = control->swapping ? RETRY_MS : calm ? CALM_READ_MS : EAGER_READ_MS;
    if (control->calling || (!control->urgent && d->now_ms - control->called_ms < pause_ms))
        return;
    control->calling = true;
    control->urgent = false;
    control->called_ms = d->now_ms;
    control->promised_term = d->state.promised.term;
    bootstrap_describe(d, &control->applicant);
    struct ha_effect *call = emit(d, control->swapping ? DO_SWAP_RECORD : DO_READ_RECORD, 0);
    call->applicant = &control->applicant;
    if (control->swapping) {
        call->record = &control->proposal;
        call->base_version = control->base_version;
    }
}

void control_advance(struct decider *d)
{
    const struct group_record *record = &d->status.record;
    vouching_advance(d);
    if (!is_leading(d) && record->version && d->control.health == RECORD_GOOD) {
        election_advance(d);
        if (following_may_connect(d)) {
            const char *address = group_record_member(record, record->master_id)->ha_address;
            /* A wiped master finds its former self at its own address, and a clone its original
             * at another. */
            if (strcmp(address, d->settings.ha_address) != 0)
                following_connect(d, address, PURPOSE_FOLLOW);
        }
    }
    call_if_due(d);
}
