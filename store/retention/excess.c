/* Finds the messages by which a topic is over a limit in bytes. */
#include "common/memory.h"
#include "store/archive/archive.h"
#include "store/internal.h"
#include "store/queue/sizes.h"
#include "store/trim.h"

struct excess_search {
    struct store *store;
    char *topic;
    uint64_t max_bytes;
    floors_callback found;
    void *arg;
};

/* A size that has gone stale again would be too large, so the next search has to do. */
static void measured(void *arg, const struct error *err)
{
    struct excess_search *search = arg;
    struct queues *queues = search->store->queues;
    struct bytes topic = bytes_of(search->topic);
    struct topic_size size = store_topic_size(search->store, topic);
    if (err || !size.is_fresh || size.local_bytes + size.archived_bytes <= search->max_bytes)
        search->found(search->arg, NULL, 0, err);
    else if (size.local_bytes <= search->max_bytes)
        archive_find_excess(search->store, topic, search->max_bytes - size.local_bytes,
                            search->found, search->arg);
    else
        queues_find_oldest(queues, topic, size.local_bytes - search->max_bytes, search->found,
                           search->arg);
    free(search->topic);
    free(search);
}

void store_find_excess(struct store *store, struct bytes topic, uint64_t max_bytes,
                       floors_callback found, void *arg)
{
    struct excess_search *search = NEW(struct excess_search);
    *search = (struct excess_search){store, bytes_duplicate(topic), max_bytes, found, arg};
    store_measure_topic(store, topic, measured, search);
}
