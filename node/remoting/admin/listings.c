#include "node/remoting/admin/listings.h"

#include "common/memory.h"
#include "common/net/workers.h"
#include "node/remoting/replies.h"

#define LISTINGS_MAX 64

struct listings {
    struct workers *worker; /* NULL after a stop. */
    size_t count;
};

struct listing_job {
    struct listings *listings;
    callback work;
    callback done;
    void *arg;
};

static void work_on(void *arg)
{
    const struct listing_job *job = arg;
    if (job->work)
        job->work(job->arg);
}

static void finish(void *arg)
{
    struct listing_job *job = arg;
    job->listings->count--;
    job->done(job->arg);
    free(job);
}

void listings_run(struct listings *listings, callback work, callback done, void *arg)
{
    struct listing_job *job = NEW(struct listing_job);
    *job = (struct listing_job){listings, work, done, arg};
    listings->count++;
    if (listings->worker) {
        workers_run(listings->worker, work_on, finish, job);
    } else {
        work_on(job);
        finish(job);
    }
}

bool reply_if_listings_wait(const struct listings *listings, struct request *request)
{
    if (listings->count < LISTINGS_MAX)
        return false;
    struct refusal refusal;
    refuse(&refusal, REASON_OVERLOADED, "overload: %d listings are already being made",
           LISTINGS_MAX);
    reply_refusal(request, &refusal);
    return true;
}

struct listings *listings_new(struct loop *loop)
{
    struct listings *listings = NEW(struct listings);
    listings->worker = workers_new(loop, "listings", 1);
    return listings;
}

void listings_stop(struct listings *listings)
{
    workers_free(listings->worker);
    listings->worker = NULL;
}

bool listings_have_stopped(const struct listings *listings)
{
    return !listings->worker;
}

void listings_free(struct listings *listings)
{
    listings_stop(listings);
    free(listings);
}
