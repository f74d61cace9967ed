/* admin/client/paging.h: a topic's messages, a page at a time and in the order of their store
 * times. Threads and ownership as in search.h. */
#pragma once

#include "admin/client/queues.h"
#include "admin/client/search.h"

struct page_wish {
    const char *topic;
    const char *key; /* Optional. */
    int64_t since_ms;
    bool newest_first;
    /* The last message of the page before, or NULL. Only its broker, store time and offset in the
     * log count. */
    const struct found_message *after;
    size_t size;
};

/* Reads these queues from their first to their end offsets. The page is sorted oldest first. */
bool read_page(struct asker asker, const struct group_list *route, const struct queue_list *queues,
               const struct page_wish *wish, struct message_list *page, struct error *err);
/* The same for a wish with a key. A node gives only its newest matches, so that an oldest-first
 * page may lack some: *is_whole tells. */
bool read_page_by_key(struct asker asker, const struct group_list *route,
                      const struct page_wish *wish, struct message_list *page, bool *is_whole,
                      struct error *err);
