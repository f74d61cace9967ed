#include "common/net/workers.h"

#include <pthread.h>
#include <stdio.h>

#include "common/error.h"
#include "common/memory.h"

struct worker_job {
    callback work;
    callback done;
    void *arg;
    STAILQ_ENTRY(worker_job) link;
};
STAILQ_HEAD(job_list, worker_job);

struct workers {
    struct wakeup *wakeup;
    pthread_t *threads;
    int thread_count;

    pthread_mutex_t lock;
    pthread_cond_t job_added;
    pthread_cond_t job_worked;
    struct job_list waiting;
    struct job_list worked;
    size_t unworked_count;
    bool stopping;

    _Atomic size_t unfinished_count;
};

static void *work_until_stopped(void *arg)
{
    struct workers *workers = arg;
    pthread_mutex_lock(&workers->lock);
    while (!workers->stopping) {
        struct worker_job *job = STAILQ_FIRST(&workers->waiting);
        if (!job) {
            pthread_cond_wait(&workers->job_added, &workers->lock);
            continue;
        }
        STAILQ_REMOVE_HEAD(&workers->waiting, link);
        pthread_mutex_unlock(&workers->lock);
        job->work(job->arg);
        pthread_mutex_lock(&workers->lock);
        STAILQ_INSERT_TAIL(&workers->worked, job, link);
        workers->unworked_count--;
        pthread_cond_signal(&workers->job_worked);
        wakeup_signal(workers->wakeup);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

static void finish_worked_jobs(void *arg)
{
    struct workers *workers = arg;
    struct job_list worked = STAILQ_HEAD_INITIALIZER(worked);
    pthread_mutex_lock(&workers->lock);
    STAILQ_CONCAT(&worked, &workers->worked);
    pthread_mutex_unlock(&workers->lock);

    for (struct worker_job *job = STAILQ_FIRST(&worked), *next; job; job = next) {
        next = STAILQ_NEXT(job, link);
        if (job->done)
            job->done(job->arg);
        free(job);
        workers->unfinished_count--;
    }
}

struct workers *workers_new(struct loop *loop, const char *name, int threads)
{
    INVARIANT(threads > 0);
    struct workers *workers = NEW(struct workers);
    workers->wakeup = wakeup_new(loop, finish_worked_jobs, workers);
    workers->threads = allocate_zeroed((size_t)threads, sizeof(pthread_t));
    workers->thread_count = threads;
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->job_added, NULL);
    pthread_cond_init(&workers->job_worked, NULL);
    STAILQ_INIT(&workers->waiting);
    STAILQ_INIT(&workers->worked);

    char short_name[16]; /* The kernel's limit. */
    (void)snprintf(short_name, sizeof short_name, "%s", name);
    for (int i = 0; i < threads; i++) {
        INVARIANT(pthread_create(&workers->threads[i], NULL, work_until_stopped, workers) == 0);
        pthread_setname_np(workers->threads[i], short_name);
    }
    return workers;
}

void workers_run(struct workers *workers, callback work, callback done, void *arg)
{
    struct worker_job *job = allocate(sizeof *job);
    *job = (struct worker_job){.work = work, .done = done, .arg = arg};
    workers->unfinished_count++;
    pthread_mutex_lock(&workers->lock);
    STAILQ_INSERT_TAIL(&workers->waiting, job, link);
    workers->unworked_count++;
    pthread_cond_signal(&workers->job_added);
    pthread_mutex_unlock(&workers->lock);
}

bool workers_are_idle(const struct workers *workers)
{
    return !workers || workers->unfinished_count == 0;
}

void workers_free(struct workers *workers)
{
    if (!workers)
        return;
    pthread_mutex_lock(&workers->lock);
    /* A done callback may add another job. */
    while (workers->unworked_count > 0 || !STAILQ_EMPTY(&workers->worked)) {
        while (STAILQ_EMPTY(&workers->worked))
            pthread_cond_wait(&workers->job_worked, &workers->lock);
        pthread_mutex_unlock(&workers->lock);
        finish_worked_jobs(workers);
        pthread_mutex_lock(&workers->lock);
    }
    workers->stopping = true;
    pthread_cond_broadcast(&workers->job_added);
    pthread_mutex_unlock(&workers->lock);

    for (int i = 0; i < workers->thread_count; i++)
        pthread_join(workers->threads[i], NULL);
    wakeup_free(workers->wakeup);
    pthread_cond_destroy(&workers->job_worked);
    pthread_cond_destroy(&workers->job_added);
    pthread_mutex_destroy(&workers->lock);
    free(workers->threads);
    free(workers);
}

void workers_next_step(struct workers *workers, callback run, void *arg)
{
    workers_run(workers, do_nothing, run, arg);
}
