#include "node/broker/consume/pull.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "node/broker/consume/fetch.h"
#include "node/broker/traffic/traffic.h"
#include "node/requests.h"

/* With slaveReadEnable, a consumer this many bytes behind is steered to a slave. */
#define FAR_BEHIND_BYTES (1ull << 30)

enum pull_flag {
    PULL_COMMITS = 1,
    PULL_MAY_WAIT = 2,
    PULL_HAS_SUBSCRIPTION = 4,
};

struct pull {
    struct pulls *pulls;
    struct request *request;
    struct position position;
    uint64_t asked; /* The queue offset in the request. */
    uint64_t next;  /* Past the messages that the filter has turned down. */
    size_t max_messages;
    size_t max_bytes;
    int64_t deadline_ms; /* 0 for a pull that does not wait. */
    bool is_look_up;     /* A read at an offset of its choice, and no step of a consumer. */
    int64_t consumed;    /* Its commitOffset, which slaves are sent too. */
    bool commits;        /* Until that is done. */
    bool has_filter;
    struct filter *filter;
    int64_t suggested_node;
    int64_t began_ns;

    struct pull *on_heap; /* Itself, once it has outlived the handler. */
    struct queue *queue;  /* Set while parked. */
    struct queue_watcher watcher;
    struct timer *timer;
    LIST_ENTRY(pull) link;
};

struct pulls {
    const struct metadata *metadata;
    const struct clients *clients;
    struct progress *progress;
    struct store *store;
    LIST_HEAD(, pull) parked;
    size_t parked_count;
    bool stopped;
    uint64_t messages_sent;
    struct slice slices[FETCH_MAX_MESSAGES];
};

static void serve(struct pull *pull);

static void release(struct pull *pull)
{
    filter_free(pull->filter);
    if (pull->timer)
        timer_free(pull->timer);
    free(pull->on_heap);
}

static void note_answer(const struct pull *pull, int code)
{
    traffic_pull_ends(pull->pulls->metadata->traffic, pull->request->frame.code, code,
                      pull->timer != NULL, pull->began_ns);
}

static void answer(struct pull *pull, int code, const char *status, size_t slice_count)
{
    struct queue *queue =
        store_find_queue(pull->pulls->store, pull->position.topic, pull->position.queue_id);
    struct fields fields;
    fields.count = 0;
    fields_add_int(&fields, "suggestWhichBrokerId", pull->suggested_node);
    fields_add_int(&fields, "nextBeginOffset", (int64_t)pull->next);
    fields_add_int(&fields, "minOffset", (int64_t)queue_min_offset(queue));
    fields_add_int(&fields, "maxOffset", (int64_t)queue_max_offset(queue));
    struct frame response = {.code = code,
                             .remark = bytes_of(status),
                             .fields = fields.items,
                             .field_count = fields.count};
    note_answer(pull, code);
    reply_frame(request_defer(pull->request), &response, pull->pulls->slices, slice_count);
    release(pull);
}

static void answer_moved(struct pull *pull, uint64_t offset, const char *status)
{
    pull->next = offset;
    answer(pull, RES_PULL_OFFSET_MOVED, status, 0);
}

static void fail(struct pull *pull, const struct refusal *refusal)
{
    note_answer(pull, refusal->code);
    reply_refusal(pull->request, refusal);
    release(pull);
}

static struct pull *keep(struct pull *pull)
{
    if (pull->on_heap)
        return pull;
    struct pull *kept = NEW(struct pull);
    *kept = *pull;
    kept->on_heap = kept;
    kept->request = request_keep(pull->request);
    request_charge(kept->request, filter_memory(pull->filter));
    struct field_reader reader = {&kept->request->frame};
    kept->position = need_position(&reader);
    return kept;
}

static void wake(void *arg)
{
    struct pull *pull = arg;
    if (pull->watcher.watching)
        queue_unwatch(pull->queue, &pull->watcher);
    timer_stop(pull->timer);
    LIST_REMOVE(pull, link);
    pull->pulls->parked_count--;
    serve(pull);
}

static void queue_changed(struct queue_watcher *watcher)
{
    wake(CONTAINER_OF(watcher, struct pull, watcher));
}

static void wait_for_more(struct pull *pull)
{
    struct pulls *pulls = pull->pulls;
    int64_t left_ms = pull->deadline_ms ? pull->deadline_ms - steady_ms() : 0;
    if (left_ms <= 0 || pulls->stopped) {
        if (pull->next > pull->asked)
            answer(pull, RES_PULL_RETRY_IMMEDIATELY, "NO_MATCHED_MESSAGE", 0);
        else
            answer(pull, RES_PULL_NOT_FOUND, "OFFSET_OVERFLOW_ONE", 0);
        return;
    }
    if (pulls->parked_count >= PARKED_PULLS_MAX) {
        struct refusal refusal;
        refuse(&refusal, RES_SERVICE_NOT_AVAILABLE, "this node has its limit of %d waiting pulls",
               PARKED_PULLS_MAX);
        fail(pull, &refusal);
        return;
    }
    pull = keep(pull);
    pull->queue = store_queue(pulls->store, pull->position.topic, pull->position.queue_id);
    pull->watcher.changed = queue_changed;
    queue_watch(pull->queue, &pull->watcher);
    if (!pull->timer)
        pull->timer = timer_new(pulls->metadata->journal->loop, wake, pull);
    timer_once(pull->timer, left_ms);
    LIST_INSERT_HEAD(&pulls->parked, pull, link);
    pulls->parked_count++;
}

static void serve_warmed(void *pull)
{
    serve(pull);
}

/* The filter of a pull that leaves it to the group's heartbeats. */
static bool find_filter(const struct pull *pull, const struct group *group,
                        const struct filter **filter, struct refusal *refusal)
{
    const struct frame *frame = &pull->request->frame;
    struct puller puller = {pull->request->to.peer, pull->position,
                            frame_int(frame, "subVersion", 0),
                            filter_type_is_tags(frame_field(frame, "expressionType"))};
    return clients_find_filter(pull->pulls->clients, puller, group, filter, refusal);
}

static void steer(struct pull *pull, const struct group *group, const struct fetch *fetch)
{
    const struct pulls *pulls = pull->pulls;
    if (!pulls->metadata->settings->slave_reads ||
        rewinds_are_recent(progress_rewinds(pulls->progress), pull->position.topic))
        return;
    struct record last;
    struct error err;
    bool far = record_decode(fetch->slices[fetch->count - 1].bytes, &last, &err) &&
               store_ends(pulls->store).applied - last.offset > FAR_BEHIND_BYTES;
    pull->suggested_node = far ? group->broker_id_when_slow : group->broker_id;
}

static void read_queue(struct pull *pull, struct queue *queue, const struct group *group,
                       const struct filter *filter)
{
    struct pulls *pulls = pull->pulls;
    struct fetch fetch = {.queue = queue,
                          .filter = filter,
                          .max_messages = pull->max_messages,
                          .max_bytes = pull->max_bytes,
                          .next = pull->next,
                          .slices = pulls->slices};
    if (bytes_start_with(pull->position.topic, BYTES(RETRY_PREFIX)))
        fetch.deletions = pulls->metadata->deletions;
    struct refusal refusal = {.code = RES_SYSTEM_ERROR};
    enum read_status status = fetch_messages(pulls->store, &fetch, &refusal.why);
    pull->next = fetch.next;
    if (fetch.count) {
        pulls->messages_sent += fetch.count;
        traffic_note_out(pulls->metadata->traffic, pull->position,
                         (struct traffic_flow){fetch.count, fetch.bytes});
        steer(pull, group, &fetch);
        answer(pull, RES_SUCCESS, "FOUND", fetch.count);
    } else if (status == READ_COLD) {
        store_warm(pulls->store, serve_warmed, keep(pull));
    } else if (status == READ_DAMAGED) {
        log_error("cannot serve %.*s queue %d: %s", BYTES_ARG(pull->position.topic),
                  pull->position.queue_id, refusal.why.text);
        fail(pull, &refusal);
    } else if (status == READ_GONE) {
        answer(pull, RES_PULL_RETRY_IMMEDIATELY, "MESSAGE_WAS_REMOVING", 0);
    } else if (pull->next < queue_max_offset(queue) || !pull->on_heap) {
        answer(pull, RES_PULL_RETRY_IMMEDIATELY, "NO_MATCHED_MESSAGE", 0);
    } else {
        wait_for_more(pull);
    }
}

static void commit(struct pull *pull, int64_t offset)
{
    struct pulls *pulls = pull->pulls;
    if (pull->commits && journal_is_master(pulls->metadata->journal) &&
        rewinds_check_commit(progress_rewinds(pulls->progress), pull->request, pull->position,
                             (uint64_t)offset, true) == OFFSET_GOOD)
        progress_commit(pulls->progress, pull->position, offset);
    pull->commits = false;
}

/* Only a move makes a push consumer lower the offset that it commits. Others get no move, because a
 * broadcasting one then forgets its offset and may start at the queue's end. */
static void send_back(struct pull *pull, uint64_t offset)
{
    commit(pull, MIN_OF(pull->consumed, (int64_t)offset));
    pull->next = offset;
    answer(pull, pull->consumed > 0 ? RES_PULL_OFFSET_MOVED : RES_PULL_RETRY_IMMEDIATELY,
           "OFFSET_REUSED", 0);
}

/* False after it has taken the pull. */
static bool need_fresh_offset(struct pull *pull)
{
    struct pulls *pulls = pull->pulls;
    if (pull->is_look_up)
        return true;
    struct pull_offsets offsets = {pull->next, pull->consumed, pull->deadline_ms != 0};
    uint64_t restart = 0;
    enum offset_verdict verdict =
        rewinds_check_pull(progress_rewinds(pulls->progress), pull->request->to.peer,
                           pull->position, offsets, &restart);
    if (verdict == OFFSET_COLD)
        store_warm(pulls->store, serve_warmed, keep(pull));
    else if (verdict == OFFSET_STALE)
        send_back(pull, restart);
    return verdict == OFFSET_GOOD;
}

static void serve_allowed(struct pull *pull, const struct group *group, const struct filter *filter)
{
    struct pulls *pulls = pull->pulls;
    struct queue *queue =
        store_find_queue(pulls->store, pull->position.topic, pull->position.queue_id);
    uint64_t min = queue_min_offset(queue);
    uint64_t max = queue_max_offset(queue);
    /* A slave may merely be behind, so it never moves a consumer. */
    bool may_move = journal_is_master(pulls->metadata->journal);
    int64_t reset = progress_take_reset(pulls->progress, pull->position);

    pull->commits &= reset == NO_OFFSET;
    if (reset != NO_OFFSET && (uint64_t)reset != pull->asked) {
        answer_moved(pull, (uint64_t)reset, "OFFSET_RESET");
        return;
    }
    if (!need_fresh_offset(pull))
        return;
    commit(pull, pull->consumed);
    if (pull->next >= min && pull->next < max && !pulls->stopped)
        read_queue(pull, queue, group, filter);
    else if (pull->next < min && may_move)
        answer_moved(pull, min, "OFFSET_TOO_SMALL");
    else if (pull->next > max && may_move)
        answer_moved(pull, max, "OFFSET_OVERFLOW_BADLY");
    else
        wait_for_more(pull);
}

static void serve_checked(struct pull *pull)
{
    struct pulls *pulls = pull->pulls;
    const struct group *group = NULL;
    const struct topic *topic = NULL;
    const struct filter *filter = pull->filter;
    struct refusal refusal;
    if (!metadata_check_read(pulls->metadata, pull->position, true, &group, &topic, &refusal) ||
        (pull->commits && !need_room_for_offset(pulls->metadata, pull->position, &refusal)) ||
        (!pull->has_filter && !find_filter(pull, group, &filter, &refusal))) {
        fail(pull, &refusal);
        return;
    }
    serve_allowed(pull, group, filter);
}

static void serve(struct pull *pull)
{
    if (peer_is_open(pull->request->to.peer))
        serve_checked(pull);
    else
        answer(pull, RES_PULL_NOT_FOUND, NULL, 0);
}

static void handle_pull(void *module, struct request *request)
{
    struct pulls *pulls = module;
    const struct node_settings *settings = pulls->metadata->settings;
    const struct frame *frame = &request->frame;
    struct field_reader reader = {frame};
    struct pull pull = {.pulls = pulls, .request = request, .position = need_position(&reader)};
    int64_t offset = need_int(&reader, "queueOffset", INT64_MIN, INT64_MAX);
    int64_t messages = need_int(&reader, "maxMsgNums", INT32_MIN, INT32_MAX);
    int64_t flags = optional_int(&reader, "sysFlag", INT32_MIN, INT32_MAX, 0);
    int64_t wait_ms = optional_int(&reader, "suspendTimeoutMillis", INT64_MIN, INT64_MAX, 0);
    int64_t bytes = frame_int(frame, "maxMsgBytes", 0);
    if (reply_if_bad_fields(request, &reader))
        return;

    pull.consumed = frame_int(frame, "commitOffset", NO_OFFSET);
    pull.commits = flags & PULL_COMMITS && pull.consumed >= 0;
    /* Stock consumers name a time to wait even for a pull that may not. */
    pull.is_look_up = (flags == PULL_HAS_SUBSCRIPTION && (wait_ms == 0 || messages == 1)) ||
                      bytes_equal(pull.position.group, BYTES("TOOLS_CONSUMER"));
    pull.began_ns = steady_ns();
    pull.asked = pull.next = (uint64_t)MAX_OF(offset, 0);
    messages = MAX_OF(messages, 1); /* Go's pull consumer asks for 0 by default. */
    pull.max_messages =
        (size_t)MIN_OF(MIN_OF(messages, settings->pull_max_messages), FETCH_MAX_MESSAGES);
    bytes = bytes > 0 ? MIN_OF(bytes, FETCH_MAX_BYTES) : FETCH_MAX_BYTES;
    pull.max_bytes = (size_t)MIN_OF(bytes, settings->pull_max_bytes);
    wait_ms = settings->long_polling ? MIN_OF(wait_ms, PARK_MAX_MS) : settings->short_polling_ms;
    if (flags & PULL_MAY_WAIT && wait_ms > 0)
        pull.deadline_ms = steady_ms() + wait_ms;

    struct refusal refusal;
    pull.has_filter = flags & PULL_HAS_SUBSCRIPTION;
    if (pull.has_filter &&
        !filter_parse(settings, frame_field(frame, "expressionType"),
                      frame_field(frame, "subscription"), &pull.filter, &refusal))
        fail(&pull, &refusal);
    else
        serve_checked(&pull);
}

static const struct request_type requests[] = {
    {REQ_PULL_MESSAGE, "pull", NEEDS_SUB, 0, handle_pull},
    {REQ_LITE_PULL_MESSAGE, "lite pull", NEEDS_SUB, 0, handle_pull},
    {0},
};

/* A pull that parks again goes in at the head, behind this walk. */
static void wake_all(void *arg)
{
    struct pulls *pulls = arg;
    struct pull *next = NULL;
    for (struct pull *pull = LIST_FIRST(&pulls->parked); pull; pull = next) {
        next = LIST_NEXT(pull, link);
        wake(pull);
    }
}

struct pulls *pulls_new(const struct metadata *metadata, const struct clients *clients,
                        struct progress *progress, struct server *server)
{
    struct pulls *pulls = NEW(struct pulls);
    pulls->metadata = metadata;
    pulls->clients = clients;
    pulls->progress = progress;
    pulls->store = metadata->journal->store;
    server_add_handlers(server, requests, pulls);
    progress_set_clients(progress, clients);
    progress_watch_resets(progress, wake_all, pulls);
    return pulls;
}

void pulls_stop(struct pulls *pulls)
{
    pulls->stopped = true;
    wake_all(pulls);
}

void pulls_free(struct pulls *pulls)
{
    INVARIANT(pulls->parked_count == 0);
    free(pulls);
}

uint64_t pulls_messages_sent(const struct pulls *pulls)
{
    return pulls->messages_sent;
}
