/* The full check of a queue at start-up makes a dozen system calls, one after another. With many
 * queues, threads first find those whose files are plainly in order, so that the disk has many
 * reads to do at once and the check can pass those by. */
#include "common/memory.h"
#include "store/queue/state.h"

#define MIN_QUEUES 512
#define THREADS 32
#define QUEUES_A_JOB 64

struct probe {
    const struct queues *queues;
    size_t first;
};

static bool files_are_in_order(const struct queues *queues, const struct queue *queue)
{
    if (queue->extent.next == 0 || queue->files_are_stale)
        return queue->written < queue->extent.next;
    struct queue_files files = queue_files_of(queues, queue);
    uint64_t low = MIN_OF(queue->extent.min, queue->written - 1);
    struct queue_entry last;
    struct error met_again_by_the_check;
    if (queue_files_whole_from(&files, low, queue->written) != low)
        return false;
    /* Pending entries have matched the extent already. Older ones are checked when they are read.
     */
    return queue->written < queue->extent.next ||
           (queue_files_read_one(&files, queue->written - 1, &last, &met_again_by_the_check) &&
            last.offset + last.size == queue->extent.log_end);
}

static void probe_some(void *arg)
{
    const struct probe *job = arg;
    const struct stored_queue_list *all = &job->queues->all;
    for (size_t i = job->first; i < MIN_OF(job->first + QUEUES_A_JOB, all->count); i++)
        all->items[i]->was_probed = files_are_in_order(job->queues, all->items[i]);
}

void queues_probe(struct queues *queues)
{
    if (queues->all.count < MIN_QUEUES)
        return;
    struct workers *workers = workers_new(queues->loop, "queue-probe", THREADS);
    for (size_t first = 0; first < queues->all.count; first += QUEUES_A_JOB) {
        struct probe *job = NEW(struct probe);
        *job = (struct probe){queues, first};
        workers_run(workers, probe_some, free, job);
    }
    workers_free(workers);
}
