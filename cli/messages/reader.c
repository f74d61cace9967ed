#include "cli/messages/reader.h"

#include <inttypes.h>

#include "admin/client/search.h"
#include "cli/shared/text_table.h"
#include "common/clock.h"
#include "common/memory.h"
#include "store/properties.h"

#define PULL_MESSAGES 1024
#define SUSPEND_MS 5000
#define RETRY_PAUSE_MS 100
#define COMMIT_PERIOD_MS 1000
#define ROUTE_PERIOD_MS 10000
#define NO_END INT64_MAX

struct read_queue {
    struct reader *reader;
    char *broker_name;
    int id;
    int64_t next;
    int64_t end;
    int64_t committed; /* -1 for none. */
    bool pulling;
    bool pulled;
};

struct reader {
    const struct reader_options *options;
    struct remote *remote;
    struct group_list route;
    struct read_queue **queues;
    size_t queue_count;
    struct name_list late; /* The replica groups that were missing at the start. */
    int64_t delivered;
    int64_t failing_since_ms;
    int64_t route_due_ms;
    int64_t commit_due_ms;
    bool must_pause;
    bool stopped;
    bool failed;
    struct error failure;
};

static void fail(struct reader *reader, const struct error *why)
{
    if (!reader->stopped) {
        reader->failure = *why;
        reader->failed = true;
    }
    reader->stopped = true;
}

static void retry_later(struct reader *reader, const struct error *why)
{
    int64_t now_ms = steady_ms();
    if (!reader->failing_since_ms) {
        reader->failing_since_ms = now_ms;
        if (reader->options->follow)
            print_problem("%s; trying again", why->text);
    }
    reader->must_pause = true;
    if (!reader->options->follow && now_ms - reader->failing_since_ms > REMOTE_TIMEOUT_MS)
        fail(reader, why);
}

/* The master, or without one a slave. */
static const char *address_of(const struct read_queue *queue, struct error *err)
{
    const struct listed_group *group = group_list_find(&queue->reader->route, queue->broker_name);
    if (group && group->node_count)
        return group->nodes[0].address;
    error_missing_group(err, queue->broker_name);
    return NULL;
}

static void name_queue(const struct read_queue *queue, struct fields *fields)
{
    const struct reader_options *options = queue->reader->options;
    fields_add(fields, "consumerGroup",
               bytes_of(options->group ? options->group : ANONYMOUS_GROUP));
    fields_add(fields, "topic", bytes_of(options->topic));
    fields_add_int(fields, "queueId", queue->id);
}

/* -1 where the group has none. */
static bool ask_offset(struct read_queue *queue, int code, int64_t *offset, struct error *err)
{
    if (!address_of(queue, err))
        return false;
    struct fields fields = {0};
    name_queue(queue, &fields);
    fields_add(&fields, "setZeroIfNotFound", BYTES("false"));
    if (code == REQ_SEARCH_OFFSET_BY_TIMESTAMP)
        fields_add_int(&fields, "timestamp", queue->reader->options->since_ms);
    return ask_group_offset(remote_asker(queue->reader->remote),
                            group_list_find(&queue->reader->route, queue->broker_name), code,
                            &fields, offset, err);
}

static bool find_range(struct read_queue *queue, bool from_end, struct error *err)
{
    if (!ask_offset(queue, REQ_GET_MAX_OFFSET, &queue->end, err))
        return false;
    if (queue->reader->options->group &&
        !ask_offset(queue, REQ_QUERY_CONSUMER_OFFSET, &queue->committed, err))
        return false;
    queue->next = queue->committed >= 0 ? queue->committed : queue->end;
    int64_t back = queue->reader->options->back, first = 0;
    if (queue->committed >= 0 || (from_end && !back))
        return true;
    if (!ask_offset(queue, REQ_GET_MIN_OFFSET, &first, err))
        return false;
    queue->next = from_end ? MAX_OF(first, queue->end - back) : first;
    const struct reader_options *options = queue->reader->options;
    if (options->since_ms)
        return ask_offset(queue, REQ_SEARCH_OFFSET_BY_TIMESTAMP, &queue->next, err);
    if (!options->only || options->only->offset < 0)
        return true;
    queue->next = options->only->offset;
    return (queue->next >= first && queue->next <= queue->end) ||
           error_set(err, "queue %d of %s reaches from offset %" PRId64 " to %" PRId64, queue->id,
                     queue->broker_name, first, queue->end);
}

static bool is_wanted_group(const struct reader *reader, const struct listed_group *group)
{
    const struct queue_wish *only = reader->options->only;
    return group->readable &&
           (!only || (only->id < group->read_queues &&
                      (only->broker_name.size == 0 ||
                       bytes_equal(only->broker_name, bytes_of(group->broker_name)))));
}

static bool check_queue_wish(const struct reader *reader, struct error *err)
{
    const struct reader_options *options = reader->options;
    if (!options->only)
        return true;
    size_t matches = 0;
    for (size_t i = 0; i < reader->route.count; i++)
        matches += is_wanted_group(reader, &reader->route.groups[i]);
    if (matches == 0)
        return error_set(err, "%s has no such queue to read; 'gantry topic show %s' lists them",
                         options->topic, options->topic);
    return matches == 1 || options->only->offset < 0 ||
           error_set(err, "an offset fits one queue only; write --queue BROKER/%" PRId64,
                     options->only->id);
}

static int queues_known_in(const struct reader *reader, const char *broker_name)
{
    int count = 0;
    for (size_t i = 0; i < reader->queue_count; i++)
        count += strcmp(reader->queues[i]->broker_name, broker_name) == 0;
    return count;
}

static bool add_new_queues(struct reader *reader, bool from_end, struct error *err)
{
    for (size_t i = 0; i < reader->route.count; i++) {
        const struct listed_group *group = &reader->route.groups[i];
        int id = queues_known_in(reader, group->broker_name);
        bool late = name_list_has(&reader->late, group->broker_name);
        int end = group->node_count && is_wanted_group(reader, group) ? group->read_queues : 0;
        if (end && reader->options->only) {
            id += (int)reader->options->only->id;
            end = (int)reader->options->only->id + 1;
        }
        for (; id < end; id++) {
            struct read_queue found = {reader, group->broker_name, id, .committed = -1};
            if (!find_range(&found, late ? reader->options->from_end : from_end, err))
                return false;
            struct read_queue *queue = NEW(struct read_queue);
            *queue = found;
            queue->broker_name = text_duplicate(group->broker_name);
            reader->queues =
                reallocate(reader->queues, reader->queue_count + 1, sizeof(struct read_queue *));
            reader->queues[reader->queue_count++] = queue;
        }
    }
    return true;
}

/* Fails while a replica group that was missing at the start has not been read. */
static bool check_whole(const struct reader *reader, struct error *err)
{
    for (size_t i = 0; i < reader->late.count; i++) {
        const char *name = reader->late.names[i];
        if (group_list_find(&reader->route, name) && queues_known_in(reader, name) == 0) {
            error_missing_group(err, name);
            return error_context(err, "a part of %s is not read", reader->options->topic);
        }
    }
    return true;
}

static bool add_first_queues(struct reader *reader, struct error *err)
{
    for (size_t i = 0; i < reader->route.count; i++) {
        const struct listed_group *group = &reader->route.groups[i];
        if (!is_wanted_group(reader, group))
            continue;
        if (group->node_count == 0)
            name_list_add(&reader->late, bytes_of(group->broker_name));
        else if (!listed_master(group))
            print_problem("warning: %s has no master, so its newest messages may come only once it "
                          "has one; see 'gantry status'",
                          group->broker_name);
    }
    if (!add_new_queues(reader, reader->options->from_end, err))
        return false;
    bool whole = check_whole(reader, err);
    if (reader->queue_count == 0)
        return whole && error_set(err, "%s is not readable", reader->options->topic);
    if (!whole && reader->options->follow)
        print_problem("warning: %s", err->text);
    return true;
}

/* Apache's broker compares only the hashes of tags. */
static bool has_wanted_tag(const struct reader_options *options, const struct record *record)
{
    struct bytes rest = bytes_trim(bytes_of(options->expression)), wanted;
    if (options->sql || rest.size == 0 || bytes_equal(rest, BYTES("*")))
        return true;
    struct bytes tag = properties_get(record->properties, BYTES("TAGS"));
    for (bool more = true; more;) {
        const uint8_t *bars = memmem(rest.data, rest.size, "||", 2);
        more = bars != NULL;
        wanted = (struct bytes){rest.data, more ? (size_t)(bars - rest.data) : rest.size};
        if (tag.size && bytes_equal(bytes_trim(wanted), tag))
            return true;
        rest = bytes_after(rest, more ? wanted.size + 2 : 0);
    }
    return false;
}

static bool deliver_records(struct read_queue *queue, const struct frame *response,
                            struct error *err)
{
    struct reader *reader = queue->reader;
    const struct reader_options *options = reader->options;
    int64_t next = frame_int(response, "nextBeginOffset", queue->next);
    struct record record;
    for (struct bytes rest = response->body; rest.size; rest = bytes_after(rest, record.size)) {
        if (!record_decode(rest, &record, err))
            return error_context(err, "%s sent a damaged message", queue->broker_name);
        if (options->until_ms && record.store_ms > options->until_ms)
            queue->end = MIN_OF(queue->end, (int64_t)record.queue_offset);
        if ((int64_t)record.queue_offset >= queue->end)
            break;
        if (record.store_ms < options->since_ms || !has_wanted_tag(options, &record))
            continue;
        if (!options->deliver(options->arg, queue->broker_name, &record, err))
            return false;
        if (++reader->delivered == options->max_messages) {
            next = (int64_t)record.queue_offset + 1;
            break;
        }
    }
    if (!options->flush(options->arg, err))
        return false;
    queue->next = MIN_OF(next, queue->end);
    reader->stopped = options->max_messages && reader->delivered == options->max_messages;
    return true;
}

static void follow_move(struct read_queue *queue, int64_t next)
{
    if (next != queue->next)
        print_problem("Queue %d of %s was reset, or has no offset %" PRId64
                      "; going on from %" PRId64 ".",
                      queue->id, queue->broker_name, queue->next, next);
    queue->next = next;
    /* A reset has replaced what we saved, so even the same offset must be saved again. */
    queue->committed = -1;
}

/* Returns whether the broker served the pull. */
static bool take_response(struct read_queue *queue, const struct frame *response)
{
    struct reader *reader = queue->reader;
    struct error err;
    switch (response->code) {
    case RES_SUCCESS:
    case RES_PULL_RETRY_IMMEDIATELY:
        if (!deliver_records(queue, response, &err))
            fail(reader, &err);
        return true;
    case RES_PULL_NOT_FOUND:
        queue->next = MIN_OF(frame_int(response, "nextBeginOffset", queue->next), queue->end);
        if (queue->end != NO_END)
            queue->end = queue->next;
        return true;
    case RES_PULL_OFFSET_MOVED:
        follow_move(queue, frame_int(response, "nextBeginOffset", queue->next));
        return true;
    case RES_SYSTEM_BUSY:
    case RES_SERVICE_NOT_AVAILABLE:
    case RES_FLOW_CONTROL:
    case RES_GO_AWAY:
        remote_refusal(queue->broker_name, response, &err);
        retry_later(reader, &err);
        return false;
    default:
        remote_refusal(queue->broker_name, response, &err);
        fail(reader, &err);
        return false;
    }
}

static void pulled(void *arg, const struct frame *response, const struct error *err)
{
    struct read_queue *queue = arg;
    struct reader *reader = queue->reader;
    queue->pulling = false;
    if (reader->stopped)
        return;
    if (!response) {
        retry_later(reader, err);
    } else if (take_response(queue, response)) {
        queue->pulled = true;
        reader->failing_since_ms = 0;
    }
}

static void start_pull(struct read_queue *queue)
{
    struct reader *reader = queue->reader;
    struct error err;
    const char *address = address_of(queue, &err);
    if (!address) {
        retry_later(reader, &err);
        return;
    }
    bool waits = queue->end == NO_END;
    struct fields fields = {0};
    name_queue(queue, &fields);
    add_pull_fields(&fields, queue->next, PULL_MESSAGES, waits ? SUSPEND_MS : 0,
                    reader->options->expression, reader->options->sql);
    queue->pulling = true;
    client_call(remote_client(reader->remote, address), REQ_PULL_MESSAGE, &fields, NO_BYTES,
                SUSPEND_MS + REMOTE_TIMEOUT_MS, pulled, queue);
}

static bool commit_offsets(struct reader *reader, struct error *err)
{
    for (size_t i = 0; reader->options->group && i < reader->queue_count; i++) {
        struct read_queue *queue = reader->queues[i];
        int64_t offset = queue->next;
        /* Apache's broker keeps offsets only for a group that a pull has made known. */
        if (!queue->pulled || offset == queue->committed)
            continue;
        struct fields fields = {0};
        name_queue(queue, &fields);
        fields_add_int(&fields, "commitOffset", offset);
        const char *address = address_of(queue, err);
        struct frame *response =
            address ? remote_call(reader->remote, address, REQ_UPDATE_CONSUMER_OFFSET, &fields,
                                  NO_BYTES, err)
                    : NULL;
        if (!response)
            return error_context(err, "cannot save the offsets of %s", reader->options->group);
        free(response);
        queue->committed = offset;
    }
    return true;
}

/* Failures here are left for the next time; the last commit reports its own. */
static void keep_house(struct reader *reader)
{
    struct error ignored;
    if (reader->must_pause) {
        remote_pause(reader->remote, RETRY_PAUSE_MS);
        reader->must_pause = false;
        reader->route_due_ms = 0;
    }
    if (steady_ms() >= reader->route_due_ms) {
        remote_refresh_route(reader->remote, reader->options->topic, &reader->route);
        if (reader->options->follow)
            add_new_queues(reader, false, &ignored);
        reader->route_due_ms = steady_ms() + ROUTE_PERIOD_MS;
    }
    if (steady_ms() >= reader->commit_due_ms) {
        /* It may be reading from a slave, while the master is back. */
        if (!commit_offsets(reader, &ignored))
            reader->route_due_ms = 0;
        reader->commit_due_ms = steady_ms() + COMMIT_PERIOD_MS;
    }
}

static void read_to_end(struct read_queue *queue)
{
    struct reader *reader = queue->reader;
    while (!reader->stopped && (queue->next < queue->end || !queue->pulled)) {
        start_pull(queue);
        while (queue->pulling && !reader->stopped)
            loop_run_once(remote_loop(reader->remote), COMMIT_PERIOD_MS);
        keep_house(reader);
    }
}

static void follow_all(struct reader *reader)
{
    while (!reader->stopped) {
        for (size_t i = 0; i < reader->queue_count; i++) {
            reader->queues[i]->end = NO_END;
            if (!reader->queues[i]->pulling)
                start_pull(reader->queues[i]);
        }
        loop_run_once(remote_loop(reader->remote), reader->must_pause ? 0 : COMMIT_PERIOD_MS);
        keep_house(reader);
    }
}

static void interrupted(void *arg)
{
    struct reader *reader = arg;
    if (!reader->options->follow)
        fail(reader, &(struct error){.text = "interrupted before the end"});
    reader->stopped = true;
}

static bool read_queues(struct reader *reader, struct error *err)
{
    loop_on_stop_signal(remote_loop(reader->remote), interrupted, reader);
    reader->route_due_ms = steady_ms() + ROUTE_PERIOD_MS;
    for (size_t i = 0; i < reader->queue_count; i++)
        read_to_end(reader->queues[i]);
    const struct reader_options *options = reader->options;
    if (!reader->stopped && options->caught_up && !options->caught_up(options->arg, err))
        fail(reader, err);
    if (options->follow)
        follow_all(reader);

    bool committed = commit_offsets(reader, err);
    if (reader->failed)
        *err = reader->failure;
    return committed && !reader->failed && check_whole(reader, err);
}

bool read_topic(const char *nameservers, const struct reader_options *options, struct error *err)
{
    struct reader reader = {.options = options, .remote = remote_new(nameservers)};
    bool ok = remote_route(reader.remote, options->topic, &reader.route, err) &&
              check_queue_wish(&reader, err) && add_first_queues(&reader, err) &&
              read_queues(&reader, err);
    reader.stopped = true;
    remote_free(reader.remote);
    for (size_t i = 0; i < reader.queue_count; i++) {
        free(reader.queues[i]->broker_name);
        free(reader.queues[i]);
    }
    free(reader.queues);
    name_list_free(&reader.late);
    group_list_free(&reader.route);
    return ok;
}
