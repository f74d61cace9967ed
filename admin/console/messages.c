/* The console's questions about messages, and resending dead letters. */
#include <inttypes.h>

#include "admin/client/letters.h"
#include "admin/client/masters.h"
#include "admin/client/paging.h"
#include "admin/console/api.h"
#include "common/memory.h"

#define PAGE_MESSAGES 50
#define PREVIEW_BYTES 1024
#define BODY_SHOWN_BYTES 65536
/* The page asks again for the rest, and can be stopped in between. */
#define RESENT_AT_ONCE 256

/* Without a topic, only an offset id can be found. */
static bool find_by_id(struct console_job *job, struct message_list *found, struct error *err)
{
    struct search search = {.until_ms = INT64_MAX, .limit = PAGE_MESSAGES};
    if (!console_job_need_text(job, "id", &search.id, err) ||
        (console_job_text(job, "topic") && !console_job_need_topic(job, &search.topic, err)))
        return false;
    struct group_list *groups = search.topic ? &job->route : &job->cluster;
    group_list_drop_missing(groups, &job->gap);
    return search_messages(remote_asker(job->remote), groups, &search, found, err);
}

static bool find_one(struct console_job *job, struct message_list *found, struct error *err)
{
    if (!find_by_id(job, found, err))
        return false;
    struct error gap = job->gap;
    job->gap = (struct error){0};
    if (found->count)
        return true;
    if (*gap.text)
        return error_set(err, "the message was not found, but %s", gap.text);
    job->failure = STATUS_NOT_FOUND;
    return error_set(err, "no message has this id; it may have expired");
}

static bool describe_message(struct console_job *job, struct buffer *out, struct error *err)
{
    struct message_list found = {0};
    bool ok = find_one(job, &found, err);
    if (ok)
        message_put_json(out, found.messages->broker_name, &found.messages->record,
                         BODY_SHOWN_BYTES);
    message_list_free(&found);
    return ok;
}

const struct console_job_type message_console_job = {{"id"}, describe_message};

static bool give_body(struct console_job *job, struct buffer *out, struct error *err)
{
    struct message_list found = {0};
    struct buffer room = {0};
    struct bytes body;
    bool ok =
        find_one(job, &found, err) && message_body(&found.messages->record, &room, &body, err);
    if (ok)
        buffer_add(out, body);
    buffer_free(&room);
    message_list_free(&found);
    return ok;
}

const struct console_job_type body_console_job = {{"id"}, give_body, .is_download = true};

/* Moves the job's route into letters, which the caller frees even after a failure. */
static bool open_letters(struct console_job *job, struct letters *letters, struct error *err)
{
    const char *topic;
    if (!console_job_need_text(job, "topic", &topic, err))
        return false;
    if (!bytes_start_with(bytes_of(topic), BYTES(DEAD_LETTER_PREFIX))) {
        job->failure = STATUS_BAD_REQUEST;
        return error_set(err, "%s holds no dead letters", topic);
    }
    *letters = (struct letters){text_duplicate(topic), job->route};
    job->route = (struct group_list){0};
    letters->partial = !group_list_drop_missing(&letters->route, &job->gap);
    return letters_inquire(remote_asker(job->remote), letters, err);
}

static bool count_letters(struct console_job *job, struct buffer *out, struct error *err)
{
    struct letters letters = {0};
    bool ok = open_letters(job, &letters, err);
    json_open_object(out);
    json_put_int_field(out, "waiting", queue_list_lag(&letters.queues));
    json_close_object(out);
    letters_free(&letters);
    return ok;
}

const struct console_job_type letters_console_job = {{"topic"}, count_letters};

static bool resend_waiting(struct asker asker, const struct letters *letters, int64_t most,
                           int64_t *done, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < letters->queues.count; i++) {
        const struct queue_state *queue = &letters->queues.queues[i];
        struct queue_cursor cursor = letters_start(letters, queue, false);
        while (ok && !cursor.at_end && cursor.next < queue->end && *done < most)
            ok = letters_resend_batch(asker, letters, queue, &cursor, most - *done, done, err);
    }
    return ok || (*done && error_context(err, "only %" PRId64 " more were resent", *done));
}

static bool resend_all(struct console_job *job, const struct letters *letters, int64_t *done,
                       struct error *err)
{
    struct asker asker = remote_asker(job->remote);
    int64_t most = RESENT_AT_ONCE;
    if (letters->partial)
        return error_set(err, "nothing was changed: %s", job->gap.text);
    return console_job_read_number(job, "count", 1, INT64_MAX, &most, err) &&
           check_masters(asker, &letters->route, NULL, err) && console_job_commit(job, err) &&
           resend_waiting(asker, letters, MIN_OF(most, RESENT_AT_ONCE), done, err);
}

static bool resend_one(struct console_job *job, const struct letters *letters, int64_t *done,
                       struct error *err)
{
    struct asker asker = remote_asker(job->remote);
    struct search search = {letters->topic, console_job_text(job, "id"), .until_ms = INT64_MAX,
                            .limit = 1};
    struct message_list found = {0};
    bool ok = search_messages(asker, &letters->route, &search, &found, err);
    if (ok && found.count == 0) {
        job->failure = STATUS_NOT_FOUND;
        ok = error_set(err, "no dead letter has this id");
    }
    ok = ok && console_job_commit(job, err) &&
         letters_resend_one(asker, letters, found.messages, err);
    *done = ok;
    job->gap = (struct error){0};
    message_list_free(&found);
    return ok;
}

static bool resend(struct console_job *job, struct buffer *out, struct error *err)
{
    struct letters letters = {0};
    int64_t done = 0;
    bool ok = open_letters(job, &letters, err) &&
              (console_job_text(job, "id") ? resend_one : resend_all)(job, &letters, &done, err);
    json_open_object(out);
    json_put_int_field(out, "resent", done);
    json_close_object(out);
    letters_free(&letters);
    return ok;
}

const struct console_job_type resend_console_job = {{"topic", "id", "count"}, resend};

/* A place is "STORE TIME/OFFSET IN THE LOG/BROKER". It borrows from the job. */
static bool read_place(struct console_job *job, struct found_message *place, struct error *err)
{
    struct bytes rest = bytes_of(console_job_text(job, "after")), time, offset;
    int64_t number;
    if (bytes_split(&rest, '/', &time) && bytes_split(&rest, '/', &offset) && rest.size &&
        bytes_to_int(time, &place->record.store_ms) && place->record.store_ms < INT64_MAX &&
        bytes_to_int(offset, &number)) {
        place->record.offset = (uint64_t)number;
        place->broker_name = (char *)rest.data;
        return true;
    }
    job->failure = STATUS_BAD_REQUEST;
    return error_set(err, "this address names no page; search again");
}

static bool read_waiting_letters(struct console_job *job, const struct page_wish *wish,
                                 struct message_list *page, struct error *err)
{
    struct letters letters = {0};
    bool ok = open_letters(job, &letters, err);
    for (size_t i = 0; i < letters.queues.count; i++) {
        struct queue_state *queue = &letters.queues.queues[i];
        queue->first = queue->end - queue->lag;
    }
    ok = ok &&
         read_page(remote_asker(job->remote), &letters.route, &letters.queues, wish, page, err);
    letters_free(&letters);
    return ok;
}

static bool read_topic(struct console_job *job, const struct page_wish *wish,
                       struct message_list *page, struct error *err)
{
    struct asker asker = remote_asker(job->remote);
    struct queue_list queues = {0};
    bool is_whole = true;
    group_list_drop_missing(&job->route, &job->gap);
    bool ok = wish->key ? read_page_by_key(asker, &job->route, wish, page, &is_whole, err)
                        : inquire_topic(asker, &job->route, wish->topic, &queues, err) &&
                              read_page(asker, &job->route, &queues, wish, page, err);
    if (!is_whole)
        error_set(&job->gap, "these are among the newest %d with the key; newest first reaches all",
                  SEARCH_MAX_MESSAGES);
    queue_list_free(&queues);
    return ok;
}

/* It reads one message more than a page, to know whether there is another. */
static bool find_page(struct console_job *job, bool newest_first, struct message_list *page,
                      struct error *err)
{
    struct found_message place = {0};
    struct page_wish wish = {.key = console_job_text(job, "key"),
                             .newest_first = newest_first,
                             .after = console_job_text(job, "after") ? &place : NULL,
                             .size = PAGE_MESSAGES + 1};
    if (!console_job_read_number(job, "since", 0, INT64_MAX, &wish.since_ms, err) ||
        (wish.after && !read_place(job, &place, err)) ||
        !console_job_need_topic(job, &wish.topic, err))
        return false;
    return (console_job_text(job, "waiting") ? read_waiting_letters : read_topic)(job, &wish, page,
                                                                                  err);
}

static bool find_messages(struct console_job *job, struct buffer *out, struct error *err)
{
    const char *order = console_job_text(job, "order");
    bool newest_first = !order || strcmp(order, "oldest") != 0;
    struct message_list found = {0};
    bool ok = console_job_text(job, "id") ? find_by_id(job, &found, err)
                                          : find_page(job, newest_first, &found, err);
    bool has_more = found.count > PAGE_MESSAGES;
    message_list_keep(&found, PAGE_MESSAGES, newest_first);
    json_open_object(out);
    json_put_key(out, BYTES("messages"));
    message_list_put_json(&found, PREVIEW_BYTES, out);
    if (has_more) {
        const struct found_message *last = &found.messages[newest_first ? 0 : found.count - 1];
        char *place = text_format("%" PRId64 "/%" PRIu64 "/%s", last->record.store_ms,
                                  last->record.offset, last->broker_name);
        json_put_text_field(out, "next", bytes_of(place));
        free(place);
    }
    json_close_object(out);
    message_list_free(&found);
    return ok;
}

const struct console_job_type messages_console_job = {
    {"topic", "id", "key", "since", "order", "after", "waiting"}, find_messages};
