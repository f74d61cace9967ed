#include "admin/client/paging.h"

/* Adds those of the batch that belong after the page before, frees it, and returns how many. */
static size_t take(const struct page_wish *wish, struct message_list *batch,
                   struct message_list *page)
{
    size_t taken = 0;
    for (size_t i = 0; i < batch->count; i++) {
        const struct found_message *message = &batch->messages[i];
        int order = wish->after ? message_compare(message, wish->after) : 0;
        bool was_shown = wish->after && (wish->newest_first ? order >= 0 : order <= 0);
        if (was_shown || message->record.store_ms < wish->since_ms)
            continue;
        message_list_add(page, message->broker_name, &message->record);
        taken++;
    }
    message_list_free(batch);
    message_list_keep(page, wish->size, wish->newest_first);
    return taken;
}

static bool offset_at(struct asker asker, const struct queue_cursor *cursor, int64_t time_ms,
                      int64_t *offset, struct error *err)
{
    struct fields fields = {0};
    fields_add(&fields, "topic", bytes_of(cursor->topic));
    fields_add_int(&fields, "queueId", cursor->id);
    fields_add_int(&fields, "timestamp", time_ms);
    return ask_group_offset(asker, cursor->group, REQ_SEARCH_OFFSET_BY_TIMESTAMP, &fields, offset,
                            err);
}

/* Narrows the queue's range to the times that the page can have. */
static bool narrow(struct asker asker, const struct queue_cursor *cursor,
                   const struct page_wish *wish, struct queue_state *range, struct error *err)
{
    int64_t from_ms = wish->since_ms, offset;
    if (wish->after && !wish->newest_first)
        from_ms = MAX_OF(from_ms, wish->after->record.store_ms);
    if (from_ms > 0) {
        if (!offset_at(asker, cursor, from_ms, &offset, err))
            return false;
        range->first = MAX_OF(range->first, offset);
    }
    if (wish->after && wish->newest_first) {
        if (!offset_at(asker, cursor, wish->after->record.store_ms + 1, &offset, err))
            return false;
        /* Asked for a time past the end, a broker may name the last message. */
        range->end = MIN_OF(range->end, offset + 1);
    }
    return true;
}

static bool read_queue(struct asker asker, const struct listed_group *group,
                       struct queue_state range, const struct page_wish *wish,
                       struct message_list *page, struct error *err)
{
    struct queue_cursor cursor = {group, wish->topic, range.id};
    bool ok = narrow(asker, &cursor, wish, &range, err);
    /* Messages of one millisecond may span pages, so a window can hold nothing new. */
    for (size_t taken = 0; ok && taken < wish->size && range.first < range.end;) {
        int64_t count = MIN_OF(range.end - range.first, (int64_t)wish->size);
        cursor.next = wish->newest_first ? range.end - count : range.first;
        cursor.at_end = false;
        int64_t end = cursor.next + count;
        if (wish->newest_first)
            range.end -= count;
        else
            range.first += count;
        while (ok && !cursor.at_end && cursor.next < end) {
            struct message_list batch = {0};
            ok = read_from_queue(asker, &cursor, (size_t)(end - cursor.next), &batch, err);
            taken += take(wish, &batch, page);
        }
    }
    return ok;
}

bool read_page(struct asker asker, const struct group_list *route, const struct queue_list *queues,
               const struct page_wish *wish, struct message_list *page, struct error *err)
{
    for (size_t i = 0; i < queues->count; i++) {
        const struct queue_state *queue = &queues->queues[i];
        const struct listed_group *group = group_list_find(route, queue->broker_name);
        bool all_older = wish->newest_first && page->count == wish->size &&
                         queue->last_stored_ms > 0 &&
                         queue->last_stored_ms < page->messages[0].record.store_ms;
        if (group && !all_older && queue->first < queue->end &&
            !read_queue(asker, group, *queue, wish, page, err))
            return false;
    }
    return true;
}

bool read_page_by_key(struct asker asker, const struct group_list *route,
                      const struct page_wish *wish, struct message_list *page, bool *is_whole,
                      struct error *err)
{
    struct search search = {wish->topic, .key = wish->key, .since_ms = wish->since_ms,
                            .until_ms = INT64_MAX, .limit = SEARCH_MAX_MESSAGES};
    if (wish->after && wish->newest_first)
        search.until_ms = wish->after->record.store_ms;
    /* A batch is stored in one millisecond, so what was shown already can fill a whole search. */
    for (;; search.limit *= 2) {
        struct message_list found = {0};
        bool ok = search_messages(asker, route, &search, &found, err);
        bool has_all = found.count < search.limit;
        *is_whole = wish->newest_first || has_all;
        message_list_free(page);
        take(wish, &found, page);
        if (!ok || has_all || !wish->newest_first || page->count == wish->size)
            return ok;
    }
}
