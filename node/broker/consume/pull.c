#include "node/broker/consume/pull.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "node/broker/consume/fetch.h"
#include "node/broker/consume/long_poll.h"
#include "node/broker/consume/read_turns.h"

/* With slaveReadEnable, a consumer this many bytes behind is steered to a slave. */
#define FAR_BEHIND_BYTES (1ull << 30)
/* How long a slave holds a pull that is for the master, so that its client does not spin. */
#define REFERRAL_HOLD_MS 1000

struct pull {
    struct pulls *pulls;
    struct caller caller;
    struct pull_listener listener;
    struct position position;
    uint64_t asked; /* The queue offset in the request. */
    uint64_t next;  /* Past the messages that the filter has turned down. */
    size_t max_messages;
    size_t max_bytes;
    int64_t deadline_ms; /* 0 for a pull that does not wait. */
    int64_t consumed;
    bool commits; /* Until that is done. */
    bool is_before_start;
    bool is_look_up;
    bool has_filter;
    bool is_managed;
    bool hides_maker;
    bool by_tags;
    int64_t subscription_version;
    struct filter *filter;
    int64_t suggested_node;
    int64_t began_ns;
    struct read_turn turn;

    struct pull *on_heap; /* Itself, once it has outlived its call. The names then follow it. */
    struct long_poll poll;
};

struct pulls {
    struct pull_sources uses;
    struct store *store;
    struct long_polls waiting;
    struct slice slices[FETCH_MAX_MESSAGES];
};

static void serve(void *arg);

static void finish(struct pull *pull, struct pull_result *result, const struct refusal *refusal)
{
    result->began_ns = pull->began_ns;
    result->has_waited = pull->poll.polls != NULL;
    pull->listener.done(pull->listener.arg, result, refusal);
    filter_free(pull->filter);
    read_turn_end(&pull->turn);
    long_poll_release(&pull->poll);
    free(pull->on_heap);
}

static void answer(struct pull *pull, enum pull_outcome outcome, size_t count)
{
    struct queue *queue =
        store_find_queue(pull->pulls->store, pull->position.topic, pull->position.queue_id);
    struct pull_result result = {.outcome = outcome,
                                 .records = pull->pulls->slices,
                                 .count = count,
                                 .next_offset = pull->next,
                                 .min_offset = queue_min_offset(queue),
                                 .max_offset = queue_max_offset(queue),
                                 .suggested_node = pull->suggested_node};
    if (!pull->is_look_up && outcome != PULL_NOTHING_NEW)
        clients_note_pull(pull->pulls->uses.clients, pull->position, pull->next);
    if (count == 0)
        traffic_note_empty_read(pull->pulls->uses.traffic);
    finish(pull, &result, NULL);
}

static void move_on(struct pull *pull, uint64_t next)
{
    pull->next = next;
    if (!pull->is_look_up)
        rewinds_note_served(progress_rewinds(pull->pulls->uses.progress), pull->caller.session,
                            pull->position, next);
}

static void answer_moved(struct pull *pull, uint64_t offset, enum pull_outcome outcome)
{
    move_on(pull, offset);
    answer(pull, outcome, 0);
}

static void fail(struct pull *pull, const struct refusal *refusal)
{
    finish(pull, &(struct pull_result){0}, refusal);
}

static struct bytes copy_name(struct bytes name, uint8_t **room)
{
    struct bytes copy = {*room, name.size};
    *room = mempcpy(*room, name.data, name.size);
    return copy;
}

/* Only a pull whose names have been checked comes here. */
static struct pull *keep(struct pull *pull)
{
    if (pull->on_heap)
        return pull;
    size_t name_bytes =
        pull->position.topic.size + pull->position.group.size + pull->caller.account.size;
    struct pull *kept = allocate(sizeof *kept + name_bytes);
    uint8_t *room = (uint8_t *)(kept + 1);
    *kept = *pull;
    kept->on_heap = kept;
    kept->position.topic = copy_name(pull->position.topic, &room);
    kept->position.group = copy_name(pull->position.group, &room);
    if (pull->caller.account.size)
        kept->caller.account = copy_name(pull->caller.account, &room);
    kept->listener.arg =
        pull->listener.keep(pull->listener.arg, name_bytes + filter_memory(pull->filter));
    return kept;
}

static void wait_for_more(struct pull *pull)
{
    struct long_polls *waiting = &pull->pulls->waiting;
    int64_t left_ms = pull->deadline_ms ? pull->deadline_ms - steady_ms() : 0;
    if (left_ms <= 0 || waiting->stopped) {
        answer(pull, pull->next > pull->asked ? PULL_NOTHING_MATCHED : PULL_NOTHING_NEW, 0);
        return;
    }
    if (waiting->count >= PARKED_PULLS_MAX) {
        struct refusal refusal;
        refuse(&refusal, REASON_OVERLOADED, "this node has its limit of %d waiting pulls",
               PARKED_PULLS_MAX);
        fail(pull, &refusal);
        return;
    }
    pull = keep(pull);
    long_poll_park(waiting, &pull->poll, pull->position, 1, left_ms);
}

/* Its queue has messages, so the answer must not be that there are none. A pull that may not wait
 * is held a while too, or its client would spin. */
static void wait_for_turn(struct pull *pull)
{
    struct long_polls *waiting = &pull->pulls->waiting;
    int64_t end_ms =
        pull->deadline_ms ? pull->deadline_ms : pull->began_ns / NS_PER_MS + QUOTA_WAIT_MAX_MS;
    int64_t left_ms = end_ms - steady_ms();
    if (left_ms <= 0 || waiting->count >= PARKED_PULLS_MAX) {
        answer(pull, PULL_NOTHING_MATCHED, 0);
        return;
    }
    pull = keep(pull);
    read_turn_await(&pull->turn, waiting, &pull->poll, pull->position, left_ms);
}

/* The filter of a pull that leaves it to the group's heartbeats. */
static bool find_filter(const struct pull *pull, const struct group *group,
                        const struct filter **filter, struct refusal *refusal)
{
    struct puller puller = {pull->caller.session, pull->position, pull->subscription_version,
                            pull->by_tags};
    return clients_find_filter(pull->pulls->uses.clients, puller, group, filter, refusal);
}

static void steer(struct pull *pull, const struct group *group, const struct fetch *fetch)
{
    const struct pulls *pulls = pull->pulls;
    if (!pulls->uses.settings->slave_reads ||
        rewinds_are_recent(progress_rewinds(pulls->uses.progress), pull->position.topic))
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
    if (!read_turn_has_come(&pull->turn, &pull->max_messages, &pull->max_bytes)) {
        wait_for_turn(pull);
        return;
    }
    struct fetch fetch = {.queue = queue,
                          .filter = filter,
                          .max_messages = pull->max_messages,
                          .max_bytes = pull->max_bytes,
                          .next = pull->next,
                          .slices = pulls->slices};
    fetch.deletions = deletions_for_readers(pulls->uses.metadata->deletions, pull->position.topic);
    struct read_miss miss;
    enum read_status status = fetch_messages(pulls->store, &fetch, &miss);
    move_on(pull, fetch.next);
    if (fetch.count) {
        traffic_note_out(pulls->uses.traffic, pull->position,
                         (struct traffic_flow){fetch.count, fetch.bytes});
        read_turn_charge(&pull->turn, fetch.count, fetch.bytes);
        steer(pull, group, &fetch);
        answer(pull, PULL_FOUND, fetch.count);
    } else if (status == READ_COLD) {
        store_load(pulls->store, &miss, serve, keep(pull));
    } else if (status == READ_DAMAGED) {
        log_error("cannot serve %.*s queue %d: %s", BYTES_ARG(pull->position.topic),
                  pull->position.queue_id, miss.why.text);
        struct refusal refusal = {REASON_DAMAGED, miss.why};
        fail(pull, &refusal);
    } else if (status == READ_UNAVAILABLE) {
        struct refusal refusal = {REASON_ARCHIVE_UNAVAILABLE, miss.why};
        fail(pull, &refusal);
    } else if (status == READ_GONE) {
        answer(pull, PULL_BEING_REMOVED, 0);
    } else if (pull->next < queue_max_offset(queue) || !pull->on_heap) {
        answer(pull, PULL_NOTHING_MATCHED, 0);
    } else {
        wait_for_more(pull);
    }
}

static void commit(struct pull *pull)
{
    if (pull->commits && journal_is_master(pull->pulls->uses.journal))
        progress_commit_if_safe(pull->pulls->uses.progress, &pull->caller, pull->position,
                                pull->consumed);
    pull->commits = false;
}

/* Only a move makes a push consumer lower the offset that it commits. Others get no move, because a
 * broadcasting one then forgets its offset and may start at the queue's end. */
static void send_back(struct pull *pull, uint64_t offset)
{
    const struct pull_sources *uses = &pull->pulls->uses;
    int64_t safe = pull->commits ? MIN_OF(pull->consumed, (int64_t)offset) : (int64_t)offset;
    /* It may have been believed until its heartbeat, and have committed meanwhile. */
    if (journal_is_master(uses->journal) &&
        (pull->commits || offsets_get(uses->metadata->offsets, pull->position) > safe))
        progress_commit(uses->progress, pull->position, safe);
    answer_moved(pull, offset, pull->consumed > 0 ? PULL_MOVED_BY_REWIND : PULL_REWOUND);
}

/* An empty answer suggests the master. After an error, clients would keep to this node. */
static void refer_to_master(struct pull *pull)
{
    pull->deadline_ms = MIN_OF(pull->deadline_ms, pull->began_ns / NS_PER_MS + REFERRAL_HOLD_MS);
    wait_for_more(pull);
}

static void turn_down(struct pull *pull, enum reason reason, const char *why)
{
    struct refusal refusal;
    refuse(&refusal, reason, "%s", why);
    fail(pull, &refusal);
}

static void refuse_reader(struct pull *pull)
{
    struct refusal refusal;
    refuse(
        &refusal, REASON_OVERLOADED,
        "this offset may date from before the queue's offsets were used again, and this node has "
        "its limit of %d pairs of a connection and a queue",
        CHECKED_READERS_MAX);
    fail(pull, &refusal);
}

/* False after it has taken the pull. */
static bool need_fresh_offset(struct pull *pull)
{
    struct pulls *pulls = pull->pulls;
    if (pull->is_look_up) {
        struct refusal refusal;
        bool ok = journal_admits_reads(pulls->uses.journal, &refusal);
        if (!ok)
            fail(pull, &refusal);
        return ok;
    }
    struct pull_offsets offsets = {pull->next,       pull->consumed,   pull->deadline_ms != 0,
                                   pull->has_filter, pull->is_managed, pull->hides_maker};
    uint64_t restart = 0;
    struct read_miss miss;
    enum offset_verdict verdict =
        rewinds_check_pull(progress_rewinds(pulls->uses.progress), pull->caller.session,
                           pull->position, offsets, &restart, &miss);
    if (verdict == OFFSET_COLD)
        store_load(pulls->store, &miss, serve, keep(pull));
    else if (verdict == OFFSET_STALE)
        send_back(pull, restart);
    else if (verdict == OFFSET_FOR_MASTER)
        refer_to_master(pull);
    else if (verdict == OFFSET_NO_ROOM)
        refuse_reader(pull);
    else if (verdict == OFFSET_UNHEARD)
        turn_down(pull, REASON_SUBSCRIPTION_BEHIND,
                  "this offset may date from before a restore; pull again after the client's next "
                  "heartbeat");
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
    bool may_move = journal_is_master(pulls->uses.journal);
    int64_t reset = progress_take_reset(pulls->uses.progress, pull->position);

    pull->commits &= reset == NO_OFFSET;
    if (reset != NO_OFFSET && (uint64_t)reset != pull->asked) {
        answer_moved(pull, (uint64_t)reset, PULL_MOVED_BY_RESET);
        return;
    }
    if (pull->is_before_start && may_move) {
        answer_moved(pull, min, PULL_MOVED_TO_START);
        return;
    }
    if (!need_fresh_offset(pull))
        return;
    commit(pull);
    if (pull->next >= min && pull->next < max && !pulls->waiting.stopped)
        read_queue(pull, queue, group, filter);
    else if (pull->next < min && may_move)
        answer_moved(pull, min, PULL_MOVED_TO_START);
    else if (pull->next > max && may_move)
        answer_moved(pull, max, PULL_MOVED_TO_END);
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
    if (!metadata_check_read(pulls->uses.metadata, pulls->uses.settings, pull->position, true,
                             &group, &topic, &refusal) ||
        (pull->commits && !progress_check_room(pulls->uses.progress, pull->position, &refusal)) ||
        (!pull->has_filter && !find_filter(pull, group, &filter, &refusal))) {
        fail(pull, &refusal);
        return;
    }
    serve_allowed(pull, group, filter);
}

static void serve(void *arg)
{
    struct pull *pull = arg;
    if (session_is_open(pull->caller.session))
        serve_checked(pull);
    else
        answer(pull, PULL_NOTHING_NEW, 0);
}

/* The right may have been taken away while it waited. */
static void resume(struct long_poll *poll)
{
    struct pull *pull = CONTAINER_OF(poll, struct pull, poll);
    struct refusal refusal;
    if (authorize_consumer(pull->pulls->uses.access, &pull->caller, pull->position.group,
                           pull->position.topic, &refusal))
        serve(pull);
    else
        fail(pull, &refusal);
}

void pulls_serve(struct pulls *pulls, const struct caller *caller,
                 const struct pull_request *request, struct pull_listener listener)
{
    const struct node_settings *settings = pulls->uses.settings;
    /* Go's pull consumer asks for 0 messages by default. */
    int64_t messages = MIN_OF(MAX_OF(request->max_messages, 1), FETCH_MAX_MESSAGES);
    int64_t bytes =
        request->max_bytes > 0 ? MIN_OF(request->max_bytes, FETCH_MAX_BYTES) : FETCH_MAX_BYTES;
    int64_t wait_ms = settings->long_polling ? MIN_OF(request->wait_ms, LONG_POLL_MAX_MS)
                                             : settings->short_polling_ms;
    struct pull pull = {.pulls = pulls,
                        .caller = *caller,
                        .listener = listener,
                        .position = request->position,
                        .asked = request->offset,
                        .next = request->offset,
                        .max_messages = (size_t)MIN_OF(messages, settings->pull_max_messages),
                        .max_bytes = (size_t)MIN_OF(bytes, settings->pull_max_bytes),
                        .deadline_ms = request->may_wait && wait_ms > 0 ? steady_ms() + wait_ms : 0,
                        .consumed = request->consumed,
                        .commits = request->commits,
                        .is_before_start = request->is_before_start,
                        .is_look_up = request->is_look_up,
                        .has_filter = request->has_filter,
                        .is_managed = request->is_managed,
                        .hides_maker = request->hides_maker,
                        .by_tags = filter_type_is_tags(request->filter.type),
                        .subscription_version = request->subscription_version,
                        .began_ns = steady_ns()};
    read_turn_begin(&pull.turn, pulls->uses.quotas, caller->account, pull.position);
    struct refusal refusal;
    if (pull.has_filter && !filter_parse(settings, request->filter.type, request->filter.expression,
                                         &pull.filter, &refusal))
        fail(&pull, &refusal);
    else
        serve_checked(&pull);
}

struct pulls *pulls_new(const struct pull_sources *sources)
{
    struct pulls *pulls = NEW(struct pulls);
    pulls->uses = *sources;
    pulls->store = sources->journal->store;
    pulls->waiting = (struct long_polls){sources->journal, resume};
    long_polls_init(&pulls->waiting);
    progress_watch_resets(sources->progress, long_polls_resume_all, &pulls->waiting);
    return pulls;
}

void pulls_stop(struct pulls *pulls)
{
    long_polls_stop(&pulls->waiting);
}

void pulls_free(struct pulls *pulls)
{
    long_polls_release(&pulls->waiting);
    free(pulls);
}
