/* Creating a group's record, once and with no operator step (rule 1). */
#include "ha/decide/internal.h"

void bootstrap_describe(const struct decider *d, struct applicant *applicant)
{
    *applicant = (struct applicant){
        .member = own_member(d),
        .group_id = d->state.group_id,
        .promised = d->state.promised,
        .led = d->state.led,
        .log_end = d->log->appended,
    };
}

struct group_record bootstrap_sole_record(struct decider *d, uint64_t group_id, uint64_t epoch)
{
    return (struct group_record){
        .group_id = group_id ? group_id : draw_id(d),
        .epoch = epoch,
        .lossy_epoch = epoch,
        .master_id = d->state.node_id,
        .boot_nonce = d->boot_nonce,
        .min_in_sync = d->settings.min_in_sync,
        .sync_flush = d->settings.sync_flush,
        .member_count = 1,
        .members = {own_member(d)},
    };
}

/* The former master comes first. Apache's stores do not name one, so there the longest log does. */
static bool has_better_claim(const struct applicant *a, const struct applicant *b)
{
    if (!a->log_end != !b->log_end)
        return a->log_end;
    int order = epoch_compare(a->promised, b->promised);
    if (order)
        return order > 0;
    if (a->led != b->led)
        return a->led;
    return a->log_end != b->log_end ? a->log_end > b->log_end
                                    : a->member.node_id > b->member.node_id;
}

static bool is_listed(const struct group_record *record, const struct member *member)
{
    for (size_t i = 0; i < record->member_count; i++)
        if (strcmp(record->members[i].ha_address, member->ha_address) == 0)
            return true;
    return group_record_member(record, member->node_id);
}

static const char *obstacle(struct decider *d, const struct applicant *best, size_t present)
{
    if (present < d->settings.min_in_sync)
        return step_text(
            d,
            "a new group needs %u nodes (minInSyncReplicas), and %zu %s started; start "
            "more, or lower that setting",
            d->settings.min_in_sync, present, present == 1 ? "has" : "have");
    if (best->log_end && best->promised.id && !best->led)
        return "the group is leaving fixed roles, and waits for its former master; if that is gone "
               "for good, run gantry recover";
    if (best->log_end && best->member.node_id != d->state.node_id)
        return step_text(d, "waiting for %s, which holds the data, to found the group",
                         best->member.address);
    return NULL;
}

void bootstrap_consider(struct decider *d, const struct applicant *applicants, size_t count)
{
    if (d->control.swapping || d->command.kind != COMMAND_NONE)
        return;
    struct applicant own;
    bootstrap_describe(d, &own);
    const struct applicant *best = &own;
    struct group_record record = bootstrap_sole_record(d, 0, own.promised.term + 1);
    for (size_t i = 0; i < count; i++) {
        const struct applicant *other = &applicants[i];
        if (other->group_id) {
            emit_trouble(d, step_text(d, "the group's record is missing, yet %s belongs to one",
                                      other->member.address));
            return;
        }
        if (other->member.node_id == own.member.node_id)
            continue;
        if (record.member_count < HA_MAX_MEMBERS && !is_listed(&record, &other->member))
            record.members[record.member_count++] = other->member;
        record.epoch = MAX_OF(record.epoch, other->promised.term + 1);
        if (has_better_claim(other, best))
            best = other;
    }
    const char *why = obstacle(d, best, record.member_count);
    if (why) {
        emit_trouble(d, why);
        return;
    }
    /* With data, the others join by catching up. What they applied on fixed roles may be cut. */
    if (best->log_end)
        record.member_count = 1;
    record.lossy_epoch = best->log_end ? record.epoch : 0;
    d->status.role = HA_CANDIDATE;
    control_propose(d, &record);
}
