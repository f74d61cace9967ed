/* A topic's size in the log and the archive, and the messages by which it is over a limit. */
#include <errno.h>

#include "common/memory.h"
#include "store/archive/archive.h"
#include "store/internal.h"
#include "store/queue/sizes.h"
#include "store/trim.h"

#define MEASURE_TRIES 3

struct topic_size store_topic_size(struct store *store, struct bytes topic)
{
    struct topic_size size = queues_topic_size(store->queues, topic);
    struct archive_usage archived = archive_topic_usage(store, topic);
    size.archived_bytes = archived.record_bytes;
    if (archived.messages > 0)
        size.oldest_ms = archived.oldest_ms;
    return size;
}

void store_measure_topic(struct store *store, struct bytes topic,
                         void (*done)(void *arg, const struct error *err), void *arg)
{
    queues_measure(store->queues, store->log, topic, done, arg);
}

struct excess_search {
    struct store *store;
    char *topic;
    uint64_t max_bytes;
    floors_callback found;
    void *arg;
    int tries;
};

/* While a segment leaves, a size may be too large, and one queue's archived messages may be newer
 * than another's that still count as local. Either would delete messages that fit. */
static void measured(void *arg, const struct error *err)
{
    struct excess_search *search = arg;
    struct queues *queues = search->store->queues;
    struct bytes topic = bytes_of(search->topic);
    struct topic_size size = store_topic_size(search->store, topic);
    bool is_settled =
        size.is_fresh && queues_topic_has_expired(queues, topic, search->store->ends.first);
    if (!is_settled && ++search->tries < MEASURE_TRIES) {
        store_measure_topic(search->store, topic, measured, search);
        return;
    }
    static const struct error unsettled = {EAGAIN, "a segment is leaving the log; try again"};
    if (!is_settled)
        search->found(search->arg, NULL, 0, err ? err : &unsettled);
    else if (size.local_bytes <= search->max_bytes && size.archived_bytes == 0)
        search->found(search->arg, NULL, 0, NULL);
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
