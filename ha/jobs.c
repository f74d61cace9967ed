/* The decider's jobs: work on the disk, one at a time, each answered by one event. */

#include "ha/driver.h"
#include "ha/stream/compare.h"

static void answer(struct replica *replica, enum ha_event_kind kind, const struct error *err)
{
    driver_feed(replica, (struct ha_event){.kind = kind, .text = err ? err->text : NULL});
}

static void on_durable(void *arg, const struct error *err)
{
    if (err)
        driver_fault(arg, err);
    answer(arg, err ? EV_JOB_FAILED : EV_JOB_DONE, err);
}

static void on_truncated(void *arg, const struct error *err)
{
    struct replica *replica = arg;
    if (err) {
        answer(replica, err->system_code == CAUSE_CUT_TOO_DEEP ? EV_JOB_TOO_DEEP : EV_JOB_FAILED,
               err);
        return;
    }
    epoch_table_trim(&replica->epochs, replica->truncating_to);
    answer(replica, EV_JOB_DONE, NULL);
}

static void on_reseeded(void *arg, const struct error *err)
{
    answer(arg, err ? EV_JOB_FAILED : EV_JOB_DONE, err);
}

void jobs_reseed(struct replica *replica, uint64_t first, struct buffer *snapshot, bool quarantine)
{
    store_reseed(replica->store, first, snapshot, quarantine, on_reseeded, replica);
}

bool jobs_leave_link(struct replica *replica, struct link *link)
{
    if (replica->job_link != link)
        return false;
    if (replica->comparison)
        comparison_free(replica->comparison);
    replica->comparison = NULL;
    replica->job_link = NULL;
    return true;
}

static void on_compared(void *arg, uint64_t same_end, const struct error *err)
{
    struct replica *replica = arg;
    jobs_leave_link(replica, replica->job_link);
    if (err)
        answer(replica, EV_JOB_FAILED, err);
    else
        driver_feed(replica, (struct ha_event){.kind = EV_JOB_DONE, .offset = same_end});
}

static void start_exchange(struct replica *replica, const struct ha_effect *effect)
{
    struct link *link = links_find(replica, effect->link);
    if (!link) {
        driver_feed(replica, (struct ha_event){.kind = EV_JOB_FAILED, .text = "the link closed"});
        return;
    }
    replica->job_link = link;
    replica->job_quarantines = effect->quarantine;
    if (effect->kind == DO_COMPARE)
        replica->comparison = comparison_start(replica->loop, replica->store, link, effect->offset,
                                               effect->end, on_compared, replica);
    else
        wire_put_header(link_output(link), &(struct wire_header){.kind = FRAME_WANT_SNAPSHOT});
}

bool jobs_take_answer(struct replica *replica, struct link *link, const struct wire_header *header)
{
    if (replica->job_link != link || (header->kind == FRAME_DIGEST) != !!replica->comparison)
        return false;
    if (replica->comparison) {
        comparison_take_digest(replica->comparison, header);
        return true;
    }
    replica->job_link = NULL;
    jobs_reseed(replica, header->offset, &link->snapshot, replica->job_quarantines);
    return true;
}

void jobs_carry_out(struct replica *replica, const struct ha_effect *effect)
{
    switch (effect->kind) {
    case DO_SAVE:
        state_file_save(replica->state_file, &replica->status->saved, on_durable, replica);
        break;
    case DO_SYNC:
        store_sync(replica->store, on_durable, replica);
        break;
    case DO_TRUNCATE:
        replica->truncating_to = effect->offset;
        store_truncate(replica->store, effect->offset, effect->quarantine, on_truncated, replica);
        break;
    default:
        start_exchange(replica, effect);
    }
}
