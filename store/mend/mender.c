/* What is suspected, what is known to be damaged, and who waits for either. */
#include "store/mend/state.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"

#define ACQUITTAL_MS 1000

struct mend_waiter {
    uint64_t offset;
    callback ready;
    void *arg;
    TAILQ_ENTRY(mend_waiter) link;
};

struct examination {
    struct mender *mender;
    uint64_t generation;
    uint64_t offset;
    uint64_t limit;
    bool is_damaged;
    struct log_damage damage;
};

void mender_step_soon(struct mender *mender)
{
    if (!mender->is_stopped)
        loop_defer(mender->loop, &mender->step);
}

struct known_damage *damage_insert(struct mender *mender, struct log_damage place)
{
    struct known_damage *damage = NEW(struct known_damage);
    *damage = (struct known_damage){.place = place, .is_due = true};
    TAILQ_INSERT_TAIL(&mender->damages, damage, link);
    mender->stats.damages_unmended++;
    return damage;
}

void damage_remove(struct mender *mender, struct known_damage *damage)
{
    if (mender->taken == damage)
        mender->taken = NULL;
    TAILQ_REMOVE(&mender->damages, damage, link);
    mender->stats.damages_unmended--;
    free(damage);
}

static struct known_damage *find_overlap(const struct mender *mender, uint64_t offset, uint64_t end)
{
    struct known_damage *damage;
    TAILQ_FOREACH (damage, &mender->damages, link)
        if (offset < damage->place.end && damage->place.offset < end)
            return damage;
    return NULL;
}

const struct log_damage *mender_damage_at(const struct mender *mender, uint64_t offset)
{
    const struct known_damage *damage = find_overlap(mender, offset, offset + 1);
    return damage ? &damage->place : NULL;
}

/* Damage that has grown takes the place of what was known of it. */
void mender_add(struct mender *mender, const struct log_damage *place)
{
    struct known_damage *known;
    while ((known = find_overlap(mender, place->offset, place->end))) {
        if (known->place.offset <= place->offset && place->end <= known->place.end) {
            known->place.next = place->end == known->place.end ? place->next : known->place.next;
            return;
        }
        damage_remove(mender, known);
    }
    struct error what;
    error_set(&what, "%" PRIu64 " damaged bytes", place->end - place->offset);
    commitlog_error_at(mender->owner.log, place->offset, &what);
    log_warn("%s", what.text);
    mender->stats.damages_found++;
    damage_insert(mender, *place);
    mender_step_soon(mender);
}

static bool is_suspected(const struct mender *mender, uint64_t offset)
{
    for (size_t i = 0; i < mender->suspect_count; i++)
        if (mender->suspects[i] == offset)
            return true;
    return false;
}

static bool is_pending(const struct mender *mender, uint64_t offset)
{
    const struct known_damage *damage = find_overlap(mender, offset, offset + 1);
    return !mender->is_stopped &&
           (damage ? mender->wanted && !damage->has_failed : is_suspected(mender, offset));
}

enum suspicion mender_suspect(struct mender *mender, uint64_t offset)
{
    if (is_pending(mender, offset))
        return SUSPICION_PENDING;
    if (mender->is_stopped || mender_damage_at(mender, offset))
        return SUSPICION_DAMAGED;
    int64_t now_ms = steady_ms();
    for (size_t i = 0; i < ACQUITTALS_KEPT; i++)
        if (mender->acquittals[i].offset == offset && now_ms < mender->acquittals[i].until_ms)
            return SUSPICION_UNFOUNDED;
    if (mender->suspect_count == SUSPECTS_MAX || mender->owner.view(mender->owner.arg).is_being_cut)
        return SUSPICION_DAMAGED;
    mender->suspects[mender->suspect_count++] = offset;
    mender_step_soon(mender);
    return SUSPICION_PENDING;
}

void mender_wait(struct mender *mender, uint64_t offset, callback ready, void *arg)
{
    struct mend_waiter *waiter = NEW(struct mend_waiter);
    *waiter = (struct mend_waiter){.offset = offset, .ready = ready, .arg = arg};
    TAILQ_INSERT_TAIL(&mender->waiters, waiter, link);
}

bool mender_has_waiters(const struct mender *mender)
{
    return !TAILQ_EMPTY(&mender->waiters);
}

static void end_waits(struct mender *mender)
{
    for (struct mend_waiter *waiter = TAILQ_FIRST(&mender->waiters), *next; waiter; waiter = next) {
        next = TAILQ_NEXT(waiter, link);
        if (is_pending(mender, waiter->offset))
            continue;
        TAILQ_REMOVE(&mender->waiters, waiter, link);
        waiter->ready(waiter->arg);
        free(waiter);
    }
}

static void examine(void *arg)
{
    struct examination *job = arg;
    job->is_damaged = log_damage_at(job->mender->owner.log, job->offset, job->limit, &job->damage);
}

static void finish_examination(void *arg)
{
    struct examination *job = arg;
    struct mender *mender = job->mender;
    mender->is_examining = false;
    if (job->generation == mender->generation) {
        memmove(mender->suspects, mender->suspects + 1, --mender->suspect_count * sizeof(uint64_t));
        if (job->is_damaged)
            mender_add(mender, &job->damage);
        else
            mender->acquittals[mender->next_acquittal++ % ACQUITTALS_KEPT] =
                (struct acquittal){job->offset, steady_ms() + ACQUITTAL_MS};
    }
    mender_step_soon(mender);
    free(job);
}

static void step(void *arg)
{
    struct mender *mender = arg;
    if (mender->suspect_count > 0 && !mender->is_examining) {
        struct examination *job = NEW(struct examination);
        *job = (struct examination){mender, mender->generation, mender->suspects[0],
                                    mender->owner.view(mender->owner.arg).end};
        mender->is_examining = true;
        workers_run(mender->owner.chores, examine, finish_examination, job);
    }
    if (mender->wanted)
        mender->wanted(mender->fetcher);
    end_waits(mender);
}

void mender_forget(struct mender *mender)
{
    mender->generation++;
    mender->suspect_count = 0;
    memset(mender->acquittals, 0, sizeof mender->acquittals);
    for (struct known_damage *damage = TAILQ_FIRST(&mender->damages), *next; damage;
         damage = next) {
        next = TAILQ_NEXT(damage, link);
        damage_remove(mender, damage);
    }
    mender_step_soon(mender);
}

uint64_t mender_generation(const struct mender *mender)
{
    return mender->generation;
}

bool mender_is_at_rest(const struct mender *mender)
{
    const struct known_damage *damage;
    TAILQ_FOREACH (damage, &mender->damages, link)
        if (!damage->is_final)
            return false;
    return true;
}

struct repair_stats *mender_stats(struct mender *mender)
{
    return &mender->stats;
}

void repair_stats_add(struct repair_stats *sum, const struct repair_stats *more)
{
    sum->damages_found += more->damages_found;
    sum->repairs += more->repairs;
    sum->bytes_repaired += more->bytes_repaired;
}

/* One slot is enough: what it loses is met again by the next reader, or by the scrub. */
static void hear_from_thread(void *arg, uint64_t offset)
{
    struct mender *mender = arg;
    mender->heard_offset = offset;
    wakeup_signal(mender->heard);
}

static void take_heard(void *arg)
{
    struct mender *mender = arg;
    (void)mender_suspect(mender, mender->heard_offset);
}

struct mender *mender_new(struct loop *loop, struct mender_owner owner)
{
    struct mender *mender = NEW(struct mender);
    mender->loop = loop;
    mender->owner = owner;
    mender->step = (struct task){.run = step, .arg = mender};
    mender->heard = wakeup_new(loop, take_heard, mender);
    mender->retry = timer_new(loop, mender_retry, mender);
    TAILQ_INIT(&mender->damages);
    TAILQ_INIT(&mender->waiters);
    commitlog_on_suspicion(owner.log, hear_from_thread, mender);
    return mender;
}

void mender_stop(struct mender *mender)
{
    mender->is_stopped = true;
    loop_cancel(mender->loop, &mender->step);
    timer_stop(mender->retry);
    if (mender->stopped)
        mender->stopped(mender->fetcher);
    end_waits(mender);
}

void mender_free(struct mender *mender)
{
    commitlog_on_suspicion(mender->owner.log, NULL, NULL);
    mender_forget(mender);
    wakeup_free(mender->heard);
    timer_free(mender->retry);
    free(mender);
}
