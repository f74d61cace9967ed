/* What is suspected, what is known to be damaged, and who waits for either. */
#include "store/repair/state.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"

#define ACQUITTAL_MS 1000

struct repair_waiter {
    uint64_t offset;
    callback ready;
    void *arg;
    TAILQ_ENTRY(repair_waiter) link;
};

struct examination {
    struct repairer *repairer;
    uint64_t generation;
    uint64_t offset;
    uint64_t limit;
    bool is_damaged;
    struct log_damage damage;
};

void repairer_step_soon(struct repairer *repairer)
{
    if (!repairer->is_stopped)
        loop_defer(repairer->loop, &repairer->step);
}

struct known_damage *damage_insert(struct repairer *repairer, struct log_damage place)
{
    struct known_damage *damage = NEW(struct known_damage);
    *damage = (struct known_damage){.place = place, .is_due = true};
    TAILQ_INSERT_TAIL(&repairer->damages, damage, link);
    repairer->stats.damages_unrepaired++;
    return damage;
}

void damage_remove(struct repairer *repairer, struct known_damage *damage)
{
    if (repairer->taken == damage)
        repairer->taken = NULL;
    TAILQ_REMOVE(&repairer->damages, damage, link);
    repairer->stats.damages_unrepaired--;
    free(damage);
}

static struct known_damage *find_overlap(const struct repairer *repairer, uint64_t offset,
                                         uint64_t end)
{
    struct known_damage *damage;
    TAILQ_FOREACH (damage, &repairer->damages, link)
        if (offset < damage->place.end && damage->place.offset < end)
            return damage;
    return NULL;
}

const struct log_damage *repairer_damage_at(const struct repairer *repairer, uint64_t offset)
{
    const struct known_damage *damage = find_overlap(repairer, offset, offset + 1);
    return damage ? &damage->place : NULL;
}

/* Damage that has grown takes the place of what was known of it. */
void repairer_add(struct repairer *repairer, const struct log_damage *place)
{
    struct known_damage *known;
    while ((known = find_overlap(repairer, place->offset, place->end))) {
        if (known->place.offset <= place->offset && place->end <= known->place.end) {
            known->place.next = place->end == known->place.end ? place->next : known->place.next;
            return;
        }
        damage_remove(repairer, known);
    }
    struct error what;
    error_set(&what, "%" PRIu64 " damaged bytes", place->end - place->offset);
    commitlog_error_at(repairer->owner.log, place->offset, &what);
    log_warn("%s", what.text);
    repairer->stats.damages_found++;
    damage_insert(repairer, *place);
    repairer_step_soon(repairer);
}

static bool is_suspected(const struct repairer *repairer, uint64_t offset)
{
    for (size_t i = 0; i < repairer->suspect_count; i++)
        if (repairer->suspects[i] == offset)
            return true;
    return false;
}

static bool is_pending(const struct repairer *repairer, uint64_t offset)
{
    const struct known_damage *damage = find_overlap(repairer, offset, offset + 1);
    return !repairer->is_stopped &&
           (damage ? repairer->wanted && !damage->has_failed : is_suspected(repairer, offset));
}

enum suspicion repairer_suspect(struct repairer *repairer, uint64_t offset)
{
    if (is_pending(repairer, offset))
        return SUSPICION_PENDING;
    if (repairer->is_stopped || repairer_damage_at(repairer, offset))
        return SUSPICION_DAMAGED;
    int64_t now_ms = steady_ms();
    for (size_t i = 0; i < ACQUITTALS_KEPT; i++)
        if (repairer->acquittals[i].offset == offset && now_ms < repairer->acquittals[i].until_ms)
            return SUSPICION_UNFOUNDED;
    if (repairer->suspect_count == SUSPECTS_MAX ||
        repairer->owner.view(repairer->owner.arg).is_being_cut)
        return SUSPICION_DAMAGED;
    repairer->suspects[repairer->suspect_count++] = offset;
    repairer_step_soon(repairer);
    return SUSPICION_PENDING;
}

void repairer_wait(struct repairer *repairer, uint64_t offset, callback ready, void *arg)
{
    struct repair_waiter *waiter = NEW(struct repair_waiter);
    *waiter = (struct repair_waiter){.offset = offset, .ready = ready, .arg = arg};
    TAILQ_INSERT_TAIL(&repairer->waiters, waiter, link);
}

bool repairer_has_waiters(const struct repairer *repairer)
{
    return !TAILQ_EMPTY(&repairer->waiters);
}

static void end_waits(struct repairer *repairer)
{
    for (struct repair_waiter *waiter = TAILQ_FIRST(&repairer->waiters), *next; waiter;
         waiter = next) {
        next = TAILQ_NEXT(waiter, link);
        if (is_pending(repairer, waiter->offset))
            continue;
        TAILQ_REMOVE(&repairer->waiters, waiter, link);
        waiter->ready(waiter->arg);
        free(waiter);
    }
}

static void examine(void *arg)
{
    struct examination *job = arg;
    job->is_damaged =
        log_damage_at(job->repairer->owner.log, job->offset, job->limit, &job->damage);
}

static void finish_examination(void *arg)
{
    struct examination *job = arg;
    struct repairer *repairer = job->repairer;
    repairer->is_examining = false;
    if (job->generation == repairer->generation) {
        memmove(repairer->suspects, repairer->suspects + 1,
                --repairer->suspect_count * sizeof(uint64_t));
        if (job->is_damaged)
            repairer_add(repairer, &job->damage);
        else
            repairer->acquittals[repairer->next_acquittal++ % ACQUITTALS_KEPT] =
                (struct acquittal){job->offset, steady_ms() + ACQUITTAL_MS};
    }
    repairer_step_soon(repairer);
    free(job);
}

static void step(void *arg)
{
    struct repairer *repairer = arg;
    if (repairer->suspect_count > 0 && !repairer->is_examining) {
        struct examination *job = NEW(struct examination);
        *job = (struct examination){repairer, repairer->generation, repairer->suspects[0],
                                    repairer->owner.view(repairer->owner.arg).end};
        repairer->is_examining = true;
        workers_run(repairer->owner.chores, examine, finish_examination, job);
    }
    if (repairer->wanted)
        repairer->wanted(repairer->fetcher);
    end_waits(repairer);
}

void repairer_forget(struct repairer *repairer)
{
    repairer->generation++;
    repairer->suspect_count = 0;
    memset(repairer->acquittals, 0, sizeof repairer->acquittals);
    for (struct known_damage *damage = TAILQ_FIRST(&repairer->damages), *next; damage;
         damage = next) {
        next = TAILQ_NEXT(damage, link);
        damage_remove(repairer, damage);
    }
    repairer_step_soon(repairer);
}

uint64_t repairer_generation(const struct repairer *repairer)
{
    return repairer->generation;
}

bool repairer_is_at_rest(const struct repairer *repairer)
{
    const struct known_damage *damage;
    TAILQ_FOREACH (damage, &repairer->damages, link)
        if (!damage->is_final)
            return false;
    return true;
}

struct repair_stats *repairer_stats(struct repairer *repairer)
{
    return &repairer->stats;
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
    struct repairer *repairer = arg;
    repairer->heard_offset = offset;
    wakeup_signal(repairer->heard);
}

static void take_heard(void *arg)
{
    struct repairer *repairer = arg;
    (void)repairer_suspect(repairer, repairer->heard_offset);
}

struct repairer *repairer_new(struct loop *loop, struct repairer_owner owner)
{
    struct repairer *repairer = NEW(struct repairer);
    repairer->loop = loop;
    repairer->owner = owner;
    repairer->step = (struct task){.run = step, .arg = repairer};
    repairer->heard = wakeup_new(loop, take_heard, repairer);
    repairer->retry = timer_new(loop, repairer_retry, repairer);
    TAILQ_INIT(&repairer->damages);
    TAILQ_INIT(&repairer->waiters);
    commitlog_on_suspicion(owner.log, hear_from_thread, repairer);
    return repairer;
}

void repairer_stop(struct repairer *repairer)
{
    repairer->is_stopped = true;
    loop_cancel(repairer->loop, &repairer->step);
    timer_stop(repairer->retry);
    if (repairer->stopped)
        repairer->stopped(repairer->fetcher);
    end_waits(repairer);
}

void repairer_free(struct repairer *repairer)
{
    commitlog_on_suspicion(repairer->owner.log, NULL, NULL);
    repairer_forget(repairer);
    wakeup_free(repairer->heard);
    timer_free(repairer->retry);
    free(repairer);
}
