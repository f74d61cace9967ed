/* A damage's way from being taken to being repaired or given up, and the lending of good records.
 */
#include "store/repair/state.h"

#include <errno.h>
#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/log/segment_file.h"

#define RETRY_MIN_MS 100
#define RETRY_MAX_MS 5000
#define LOG_AGAIN_MS 60000

struct fetch_job {
    struct repairer *repairer;
    uint64_t generation;
    struct disk_repair_request request;
    uint64_t offset;
    uint64_t end;
    struct buffer records;
    char *source;
    bool ok;
    struct error err;
    void (*offered)(void *arg, const struct error *err);
    void (*lent)(void *arg, struct disk_repair disk_repair, const struct error *err);
    void *arg;
};

static struct fetch_job *job_new(struct repairer *repairer,
                                 const struct disk_repair_request *request, void *arg)
{
    struct fetch_job *job = NEW(struct fetch_job);
    *job = (struct fetch_job){
        .repairer = repairer, .generation = repairer->generation, .request = *request, .arg = arg};
    return job;
}

static void job_free(struct fetch_job *job)
{
    buffer_free(&job->records);
    free(job->source);
    free(job);
}

void repairer_set_fetcher(struct repairer *repairer, callback wanted, callback stopped, void *arg)
{
    repairer->stopped = stopped;
    repairer->wanted = wanted;
    repairer->fetcher = arg;
    repairer_step_soon(repairer);
}

void repairer_retry(void *arg)
{
    struct repairer *repairer = arg;
    struct known_damage *damage;
    repairer->is_retry_set = false;
    TAILQ_FOREACH (damage, &repairer->damages, link)
        damage->is_due = true;
    repairer_step_soon(repairer);
}

/* One that readers wait for goes first. */
static struct known_damage *next_due(struct repairer *repairer, uint64_t first)
{
    struct known_damage *due = NULL;
    for (struct known_damage *damage = TAILQ_FIRST(&repairer->damages), *next; damage;
         damage = next) {
        next = TAILQ_NEXT(damage, link);
        if (damage->place.offset < first)
            damage_remove(repairer, damage);
        else if (damage->is_due && (!due || (due->has_failed && !damage->has_failed)))
            due = damage;
    }
    return due;
}

bool repairer_take(struct repairer *repairer, struct disk_repair_request *request)
{
    if (repairer->is_stopped)
        return false;
    struct repairer_view view = repairer->owner.view(repairer->owner.arg);
    while (!view.is_being_cut && (repairer->taken = next_due(repairer, view.first))) {
        const struct log_damage *place = &repairer->taken->place;
        *request = repairer->request =
            (struct disk_repair_request){place->offset, place->end, {place->next, view.last}};
        if (MAX_OF(place->next.end, view.last.end) > place->offset)
            return true;
        repairer_give_up(repairer, "no later record is left to know a replica's copy by", true);
    }
    if (TAILQ_EMPTY(&repairer->damages)) {
        repairer->retry_ms = 0;
    } else if (!repairer->is_retry_set) {
        repairer->is_retry_set = true;
        repairer->retry_ms = MIN_OF(MAX_OF(2 * repairer->retry_ms, RETRY_MIN_MS), RETRY_MAX_MS);
        timer_once(repairer->retry, repairer->retry_ms);
    }
    return false;
}

/* Takes [offset, end) out of a damage. */
static void take_out(struct repairer *repairer, struct known_damage *damage, uint64_t offset,
                     uint64_t end)
{
    struct log_damage *place = &damage->place;
    if (place->offset < offset)
        damage_insert(repairer, (struct log_damage){place->offset, offset, place->next});
    damage->has_failed = damage->is_final = damage->is_unsynced = false;
    damage->is_due = true;
    place->offset = end;
    if (end >= place->end) {
        damage_remove(repairer, damage);
        if (repairer->owner.repaired && !repairer->is_stopped)
            repairer->owner.repaired(repairer->owner.arg, end);
    }
    repairer_step_soon(repairer);
}

static void read_again(void *arg)
{
    struct fetch_job *job = arg;
    struct commitlog *log = job->repairer->owner.log;
    struct slice slice;
    job->end = job->offset;
    if (!commitlog_slice(log, job->offset, SIZE_MAX, &slice))
        return;
    if (segment_uncover(slice.owner, &job->err))
        job->end = log_good_end(log, slice.bytes, job->offset, job->request.end);
    slice_release(&slice);
}

static void finish_reading_again(void *arg)
{
    struct fetch_job *job = arg;
    struct repairer *repairer = job->repairer;
    struct known_damage *damage;
    TAILQ_FOREACH (damage, &repairer->damages, link) {
        if (job->generation == repairer->generation && job->end > job->offset &&
            damage->place.offset == job->offset && !damage->is_unsynced &&
            damage != repairer->taken) {
            log_info("log offsets %" PRIu64 " to %" PRIu64 " read well again", job->offset,
                     job->end);
            take_out(repairer, damage, job->offset, job->end);
            break;
        }
    }
    job_free(job);
}

void repairer_give_up(struct repairer *repairer, const char *why, bool is_final)
{
    struct known_damage *damage = repairer->taken;
    repairer->taken = NULL;
    repairer_step_soon(repairer);
    if (!damage || repairer->is_stopped)
        return;
    int64_t now_ms = steady_ms();
    if (!damage->has_failed || damage->is_final < is_final ||
        now_ms - damage->logged_ms >= LOG_AGAIN_MS) {
        struct error what;
        error_set(&what, "no good copy of %" PRIu64 " damaged bytes%s",
                  damage->place.end - damage->place.offset, is_final ? "" : " yet");
        commitlog_error_at(repairer->owner.log, damage->place.offset, &what);
        log_error("%s: %s", what.text, why);
        damage->logged_ms = now_ms;
    }
    damage->is_due = false;
    damage->has_failed = true;
    damage->is_final = is_final;

    /* The disk's failure may have been a passing one, or someone may have put the bytes back. */
    struct fetch_job *job = job_new(repairer, &repairer->request, NULL);
    job->offset = damage->place.offset;
    workers_run(repairer->owner.chores, read_again, finish_reading_again, job);
}

static void write_disk_repair(void *arg)
{
    struct fetch_job *job = arg;
    const struct repairer_owner *owner = &job->repairer->owner;
    struct disk_repair disk_repair = {job->offset, buffer_bytes(&job->records)};
    job->ok = job->ok && disk_repair_write(owner->log, owner->root, &job->request, disk_repair,
                                           &job->end, &job->err);
}

static void finish_offer(void *arg)
{
    struct fetch_job *job = arg;
    struct repairer *repairer = job->repairer;
    struct known_damage *damage = repairer->taken;
    if (job->ok) {
        struct error what;
        error_set(&what, "repaired %" PRIu64 " bytes from %s", job->end - job->offset, job->source);
        commitlog_error_at(repairer->owner.log, job->offset, &what);
        log_warn("%s", what.text);
        repairer->stats.repairs++;
        repairer->stats.bytes_repaired += job->end - job->offset;
        repairer->taken = NULL;
        if (damage)
            take_out(repairer, damage, job->offset, job->end);
    } else if (damage && job->err.system_code != CAUSE_DAMAGED) {
        damage->is_unsynced = true;
    }
    repairer_step_soon(repairer);
    job->offered(job->arg, job->ok || !damage ? NULL : &job->err);
    job_free(job);
}

/* A cut that began before this has forgotten the damage, and a later one waits behind the job. */
void repairer_offer(struct repairer *repairer, struct disk_repair disk_repair, const char *source,
                    void (*done)(void *arg, const struct error *err), void *arg)
{
    struct fetch_job *job = job_new(repairer, &repairer->request, arg);
    job->ok = repairer->taken != NULL;
    job->offset = disk_repair.offset;
    job->source = text_duplicate(source);
    job->offered = done;
    buffer_add(&job->records, disk_repair.records);
    workers_run(repairer->owner.chores, write_disk_repair, finish_offer, job);
}

static void read_disk_repair(void *arg)
{
    struct fetch_job *job = arg;
    job->ok = disk_repair_read(job->repairer->owner.log, &job->request, &job->offset, &job->records,
                               &job->err);
}

static void finish_lending(void *arg)
{
    struct fetch_job *job = arg;
    const struct known_damage *damage;
    /* What this log lacks may be on its way here. */
    TAILQ_FOREACH (damage, &job->repairer->damages, link)
        if (!damage->has_failed)
            job->err.system_code = EAGAIN;
    job->lent(job->arg, (struct disk_repair){job->offset, buffer_bytes(&job->records)},
              job->ok ? NULL : &job->err);
    job_free(job);
}

void repairer_lend(struct repairer *repairer, const struct disk_repair_request *request,
                   void (*done)(void *arg, struct disk_repair disk_repair, const struct error *err),
                   void *arg)
{
    struct fetch_job *job = job_new(repairer, request, arg);
    job->lent = done;
    workers_run(repairer->owner.chores, read_disk_repair, finish_lending, job);
}
