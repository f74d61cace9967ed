/* The check of a queue at start-up waits for a few small reads. With many queues, threads first
 * bring those into the page cache, so that the disk has many to do at once. */
#include "common/memory.h"
#include "store/queue/state.h"

#define MIN_QUEUES 512
#define THREADS 32
#define QUEUES_A_JOB 64

struct preload {
    const struct queues *queues;
    size_t first;
};

static void read_last_entries(void *arg)
{
    const struct preload *job = arg;
    const struct stored_queue_list *all = &job->queues->all;
    for (size_t i = job->first; i < MIN_OF(job->first + QUEUES_A_JOB, all->count); i++) {
        const struct queue *queue = all->items[i];
        struct queue_files files = queue_files_of(job->queues, queue);
        struct queue_entry entry;
        struct error met_again_by_the_check;
        if (queue->extent.next > 0)
            (void)queue_files_read_one(&files, queue->extent.next - 1, &entry,
                                       &met_again_by_the_check);
    }
}

void queues_preload(const struct queues *queues)
{
    if (queues->all.count < MIN_QUEUES)
        return;
    struct workers *workers = workers_new(queues->loop, "queue-preload", THREADS);
    for (size_t first = 0; first < queues->all.count; first += QUEUES_A_JOB) {
        struct preload *job = NEW(struct preload);
        *job = (struct preload){queues, first};
        workers_run(workers, read_last_entries, free, job);
    }
    workers_free(workers);
}
