/* A damage's way from being taken to being mended or given up, and the lending of good records. */
#include "store/mend/state.h"

#include <errno.h>
#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/log/segment_file.h"

#define RETRY_MIN_MS 100
#define RETRY_MAX_MS 5000
#define LOG_AGAIN_MS 60000

struct job {
    struct mender *mender;
    uint64_t generation;
    struct patch_request request;
    uint64_t offset;
    uint64_t end;
    struct buffer records;
    char *source;
    bool ok;
    struct error err;
    void (*offered)(void *arg, const struct error *err);
    void (*lent)(void *arg, struct patch patch, const struct error *err);
    void *arg;
};

static struct job *job_new(struct mender *mender, const struct patch_request *request, void *arg)
{
    struct job *job = NEW(struct job);
    *job = (struct job){
        .mender = mender, .generation = mender->generation, .request = *request, .arg = arg};
    return job;
}

static void job_free(struct job *job)
{
    buffer_free(&job->records);
    free(job->source);
    free(job);
}

void mender_set_fetcher(struct mender *mender, callback wanted, callback stopped, void *arg)
{
    mender->stopped = stopped;
    mender->wanted = wanted;
    mender->fetcher = arg;
    mender_step_soon(mender);
}

void mender_retry(void *arg)
{
    struct mender *mender = arg;
    struct known_damage *damage;
    mender->is_retry_set = false;
    TAILQ_FOREACH (damage, &mender->damages, link)
        damage->is_due = true;
    mender_step_soon(mender);
}

/* One that readers wait for goes first. */
static struct known_damage *next_due(struct mender *mender, uint64_t first)
{
    struct known_damage *due = NULL;
    for (struct known_damage *damage = TAILQ_FIRST(&mender->damages), *next; damage;
         damage = next) {
        next = TAILQ_NEXT(damage, link);
        if (damage->place.offset < first)
            damage_remove(mender, damage);
        else if (damage->is_due && (!due || (due->has_failed && !damage->has_failed)))
            due = damage;
    }
    return due;
}

bool mender_take(struct mender *mender, struct patch_request *request)
{
    if (mender->is_stopped)
        return false;
    struct mender_view view = mender->owner.view(mender->owner.arg);
    while (!view.is_being_cut && (mender->taken = next_due(mender, view.first))) {
        const struct log_damage *place = &mender->taken->place;
        *request = mender->request =
            (struct patch_request){place->offset, place->end, {place->next, view.last}};
        if (MAX_OF(place->next.end, view.last.end) > place->offset)
            return true;
        mender_give_up(mender, "no later record is left to know a replica's copy by", true);
    }
    if (TAILQ_EMPTY(&mender->damages)) {
        mender->retry_ms = 0;
    } else if (!mender->is_retry_set) {
        mender->is_retry_set = true;
        mender->retry_ms = MIN_OF(MAX_OF(2 * mender->retry_ms, RETRY_MIN_MS), RETRY_MAX_MS);
        timer_once(mender->retry, mender->retry_ms);
    }
    return false;
}

/* Takes [offset, end) out of a damage. */
static void take_out(struct mender *mender, struct known_damage *damage, uint64_t offset,
                     uint64_t end)
{
    struct log_damage *place = &damage->place;
    if (place->offset < offset)
        damage_insert(mender, (struct log_damage){place->offset, offset, place->next});
    damage->has_failed = damage->is_final = damage->is_unsynced = false;
    damage->is_due = true;
    place->offset = end;
    if (end >= place->end) {
        damage_remove(mender, damage);
        if (mender->owner.mended && !mender->is_stopped)
            mender->owner.mended(mender->owner.arg, end);
    }
    mender_step_soon(mender);
}

static void read_again(void *arg)
{
    struct job *job = arg;
    struct commitlog *log = job->mender->owner.log;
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
    struct job *job = arg;
    struct mender *mender = job->mender;
    struct known_damage *damage;
    TAILQ_FOREACH (damage, &mender->damages, link) {
        if (job->generation == mender->generation && job->end > job->offset &&
            damage->place.offset == job->offset && !damage->is_unsynced &&
            damage != mender->taken) {
            log_info("log offsets %" PRIu64 " to %" PRIu64 " read well again", job->offset,
                     job->end);
            take_out(mender, damage, job->offset, job->end);
            break;
        }
    }
    job_free(job);
}

void mender_give_up(struct mender *mender, const char *why, bool is_final)
{
    struct known_damage *damage = mender->taken;
    mender->taken = NULL;
    mender_step_soon(mender);
    if (!damage || mender->is_stopped)
        return;
    int64_t now_ms = steady_ms();
    if (!damage->has_failed || damage->is_final < is_final ||
        now_ms - damage->logged_ms >= LOG_AGAIN_MS) {
        struct error what;
        error_set(&what, "no good copy of %" PRIu64 " damaged bytes%s",
                  damage->place.end - damage->place.offset, is_final ? "" : " yet");
        commitlog_error_at(mender->owner.log, damage->place.offset, &what);
        log_error("%s: %s", what.text, why);
        damage->logged_ms = now_ms;
    }
    damage->is_due = false;
    damage->has_failed = true;
    damage->is_final = is_final;

    /* The disk's failure may have been a passing one, or someone may have put the bytes back. */
    struct job *job = job_new(mender, &mender->request, NULL);
    job->offset = damage->place.offset;
    workers_run(mender->owner.chores, read_again, finish_reading_again, job);
}

static void write_patch(void *arg)
{
    struct job *job = arg;
    const struct mender_owner *owner = &job->mender->owner;
    struct patch patch = {job->offset, buffer_bytes(&job->records)};
    job->ok =
        job->ok && patch_write(owner->log, owner->root, &job->request, patch, &job->end, &job->err);
}

static void finish_offer(void *arg)
{
    struct job *job = arg;
    struct mender *mender = job->mender;
    struct known_damage *damage = mender->taken;
    if (job->ok) {
        struct error what;
        error_set(&what, "repaired %" PRIu64 " bytes from %s", job->end - job->offset, job->source);
        commitlog_error_at(mender->owner.log, job->offset, &what);
        log_warn("%s", what.text);
        mender->stats.repairs++;
        mender->stats.bytes_repaired += job->end - job->offset;
        mender->taken = NULL;
        if (damage)
            take_out(mender, damage, job->offset, job->end);
    } else if (damage && job->err.system_code != EBADMSG) {
        damage->is_unsynced = true;
    }
    mender_step_soon(mender);
    job->offered(job->arg, job->ok || !damage ? NULL : &job->err);
    job_free(job);
}

/* A cut that began before this has forgotten the damage, and a later one waits behind the job. */
void mender_offer(struct mender *mender, struct patch patch, const char *source,
                  void (*done)(void *arg, const struct error *err), void *arg)
{
    struct job *job = job_new(mender, &mender->request, arg);
    job->ok = mender->taken != NULL;
    job->offset = patch.offset;
    job->source = text_duplicate(source);
    job->offered = done;
    buffer_add(&job->records, patch.records);
    workers_run(mender->owner.chores, write_patch, finish_offer, job);
}

static void read_patch(void *arg)
{
    struct job *job = arg;
    job->ok =
        patch_read(job->mender->owner.log, &job->request, &job->offset, &job->records, &job->err);
}

static void finish_lending(void *arg)
{
    struct job *job = arg;
    const struct known_damage *damage;
    /* What this log lacks may be on its way here. */
    TAILQ_FOREACH (damage, &job->mender->damages, link)
        if (!damage->has_failed)
            job->err.system_code = EAGAIN;
    job->lent(job->arg, (struct patch){job->offset, buffer_bytes(&job->records)},
              job->ok ? NULL : &job->err);
    job_free(job);
}

void mender_lend(struct mender *mender, const struct patch_request *request,
                 void (*done)(void *arg, struct patch patch, const struct error *err), void *arg)
{
    struct job *job = job_new(mender, request, arg);
    job->lent = done;
    workers_run(mender->owner.chores, read_patch, finish_lending, job);
}
