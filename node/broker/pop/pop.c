#include "node/broker/pop/pop.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "node/broker/consume/read_turns.h"
#include "node/broker/pop/apache_pops.h"
#include "node/broker/state/names.h"
#include "store/properties.h"

/* In place of a number of queues to watch: a quota holds the pop up. */
#define FOR_ITS_TURN (-1)

struct pop {
    struct pops *pops;
    struct caller caller; /* It borrows from the request, as the position does. */
    struct pop_listener listener;
    struct position position; /* A negative queue id stands for all. */
    struct filter *filter;
    struct pop_batch batch;
    int64_t deadline_ms;
    bool only_peeks;
    bool with_retries;
    bool has_retries; /* The batch is from the group's retry topic. */
    bool by_priority; /* Which is the queue's id, so the last queue goes first. */
    struct read_turn turn;
    struct long_poll poll;
};

struct pops {
    struct pop_sources sources;
    struct acks acks;
    struct apache_pops *apache;
    struct long_polls waiting;
    uint32_t first_queue;
};

static void finish(void *arg, const struct refusal *refusal)
{
    struct pop *pop = arg;
    const struct pop_batch *batch = &pop->batch;
    struct pop_result result = {.pop_ms = batch->pop_ms,
                                .invisible_ms = batch->invisible_ms,
                                .visible_ms = batch->now_ms + batch->invisible_ms,
                                .ordered = batch->ordered,
                                .remaining = batch->remaining};
    uint8_t room[RETRY_TOPIC_MAX_BYTES];
    if (!refusal && pop->has_retries)
        result.retry_topic = group_topic(RETRY_PREFIX, pop->position.group, room);
    if (!refusal) {
        result.records = buffer_bytes(&batch->body);
        result.messages = batch->messages;
        result.count = batch->count;
    }
    if (!refusal && !pop->only_peeks) {
        traffic_note_out(pop->pops->sources.traffic, pop->position,
                         (struct traffic_flow){batch->count, batch->body.size});
    }
    pop->listener.done(pop->listener.arg, &result, refusal);
    pop_batch_free(&pop->batch);
    filter_free(pop->filter);
    read_turn_end(&pop->turn);
    long_poll_release(&pop->poll);
    free(pop);
}

static void fail(struct pop *pop, enum reason reason, const char *why)
{
    struct refusal refusal;
    refuse(&refusal, reason, "%s", why);
    finish(pop, &refusal);
}

static void park(struct pop *pop, int32_t queues)
{
    struct long_polls *waiting = &pop->pops->waiting;
    int64_t wait_ms = pop->deadline_ms - steady_ms();
    if (wait_ms <= 0) {
        fail(pop, REASON_POP_EMPTY, "no message came in time");
        return;
    }
    if (waiting->count >= PARKED_POPS_MAX) {
        fail(pop, REASON_POP_LIMIT, "this node has its limit of waiting pops");
        return;
    }
    if (queues == FOR_ITS_TURN) {
        read_turn_await(&pop->turn, waiting, &pop->poll, pop->position, wait_ms);
        return;
    }
    struct position first = pop->position;
    first.queue_id = MAX_OF(first.queue_id, 0);
    wait_ms = MIN_OF(wait_ms, MAX_OF(1, pop->batch.next_visible_ms - pop->batch.now_ms));
    long_poll_park(waiting, &pop->poll, first, queues, wait_ms);
}

/* Resent dead letters wait there, and retries from before the group changed to this client. A pop
 * does not watch these queues, and one that cannot be read must not hold up the topic. */
static enum read_status gather_retries(struct pop *pop, struct read_miss *miss)
{
    const struct pop_sources *sources = &pop->pops->sources;
    struct pop_batch *batch = &pop->batch;
    uint8_t room[RETRY_TOPIC_MAX_BYTES];
    struct bytes group = pop->position.group;
    struct position position = {group_topic(RETRY_PREFIX, group, room), group};
    const struct topic *topic = topics_find(sources->metadata->topics, position.topic);
    struct refusal closed;
    if (!topic || !(topic->permission & PERM_READ) ||
        !deletions_check_open(sources->metadata->deletions, position, &closed))
        return READ_OK;

    bool from_start = batch->from_start;
    batch->from_start = true;
    batch->filter = NULL;
    enum read_status status = READ_OK;
    for (; position.queue_id < topic->read_queues && status != READ_COLD; position.queue_id++) {
        struct queue *queue =
            store_find_queue(sources->journal->store, position.topic, position.queue_id);
        if (queue_max_offset(queue) > 0)
            status = pop_batch_queue(batch, position, miss);
    }
    batch->from_start = from_start;
    batch->filter = pop->filter;
    pop->has_retries = batch->count > 0;
    return status;
}

/* Starts at another queue each time, so that none is starved. Stops at a cold one. */
static enum read_status gather(struct pop *pop, int32_t queues, struct read_miss *miss)
{
    struct pop_batch *batch = &pop->batch;
    struct position position = pop->position;
    uint32_t first = pop->pops->first_queue++;
    enum read_status worst = READ_OK;
    batch->pop_ms = batch->now_ms = wall_ms();
    batch->next_visible_ms = INT64_MAX;
    batch->remaining = 0;
    if (pop->with_retries && gather_retries(pop, miss) == READ_COLD)
        return READ_COLD;
    if (pop->has_retries)
        return READ_OK;
    for (uint32_t i = 0; i < (uint32_t)queues && worst != READ_COLD; i++) {
        if (pop->position.queue_id < 0)
            position.queue_id = pop->by_priority ? queues - 1 - (int32_t)i
                                                 : (int32_t)((first + i) % (uint32_t)queues);
        struct read_miss own;
        enum read_status status = pop->only_peeks ? pop_batch_peek(batch, position, &own)
                                                  : pop_batch_queue(batch, position, &own);
        if (read_has_failed(status) || status == READ_COLD) {
            *miss = own;
            worst = status;
        }
    }
    return worst;
}

static void serve(void *arg)
{
    struct pop *pop = arg;
    const struct pop_sources *sources = &pop->pops->sources;
    const struct journal *journal = sources->journal;
    const struct group *group = NULL;
    const struct topic *topic = NULL;
    struct refusal refusal;
    if (pop->pops->waiting.stopped || !session_is_open(pop->caller.session) ||
        !journal_is_master(journal)) {
        fail(pop, REASON_POP_EMPTY, "this node no longer leads");
        return;
    }
    pop->batch.only_again = !inflight_have_room(sources->inflight, pop->position.group);
    if (!journal_admits(journal, &refusal) ||
        !metadata_check_read(sources->metadata, sources->settings, pop->position, false, &group,
                             &topic, &refusal) ||
        !progress_check_room(sources->progress, pop->position, &refusal)) {
        finish(pop, &refusal);
        return;
    }
    size_t max_bytes = SIZE_MAX; /* A batch has no such limit, and makes up for it later. */
    if (!read_turn_has_come(&pop->turn, &pop->batch.max_messages, &max_bytes)) {
        park(pop, FOR_ITS_TURN);
        return;
    }
    int32_t queues = pop->position.queue_id < 0 ? topic->read_queues : 1;
    struct read_miss miss;
    pop->batch.max_retries = group->max_retries;
    pop->by_priority = topic->message_type == MESSAGE_PRIORITY;
    enum read_status status = gather(pop, queues, &miss);
    read_turn_charge(&pop->turn, pop->batch.count, pop->batch.body.size);
    if (!progress_flush(sources->progress, &refusal)) {
        finish(pop, &refusal);
    } else if (pop->batch.count) {
        journal_when_applied(journal, finish, pop);
    } else if (status == READ_COLD) {
        store_load(journal->store, &miss, serve, pop);
    } else if (status == READ_DAMAGED) {
        log_error("cannot serve %.*s: %s", BYTES_ARG(pop->position.topic), miss.why.text);
        fail(pop, REASON_DAMAGED, miss.why.text);
    } else if (status == READ_UNAVAILABLE) {
        fail(pop, REASON_ARCHIVE_UNAVAILABLE, miss.why.text);
    } else if (pop->batch.only_again) {
        fail(pop, REASON_POP_LIMIT, "this consumer group has its limit of unacknowledged messages");
    } else {
        park(pop, queues);
    }
}

/* The right may have been taken away while it waited. */
static void resume(struct long_poll *poll)
{
    struct pop *pop = CONTAINER_OF(poll, struct pop, poll);
    struct refusal refusal;
    if (authorize_consumer(pop->pops->sources.access, &pop->caller, pop->position.group,
                           pop->position.topic, &refusal))
        serve(pop);
    else
        finish(pop, &refusal);
}

void pops_serve(struct pops *pops, const struct caller *caller, const struct pop_request *request,
                struct pop_listener listener)
{
    INVARIANT(request->max_messages >= 1 && request->max_messages <= POP_MAX_MESSAGES);
    struct pop *pop = NEW(struct pop);
    *pop = (struct pop){pops, *caller, listener, request->position};
    pop->only_peeks = request->only_peeks;
    pop->with_retries = request->with_retries &&
                        !bytes_start_with(pop->position.topic, BYTES(RETRY_PREFIX)) &&
                        !bytes_start_with(pop->position.topic, BYTES(DEAD_LETTER_PREFIX));
    if (!pop->only_peeks)
        read_turn_begin(&pop->turn, pops->sources.quotas, caller->account, pop->position);
    pop->deadline_ms = steady_ms() + MAX_OF(0, MIN_OF(request->wait_ms, LONG_POLL_MAX_MS));
    pop->batch = (struct pop_batch){.sources = &pops->sources,
                                    .max_messages = request->max_messages,
                                    .invisible_ms = request->invisible_ms,
                                    .ordered = request->ordered,
                                    .from_start = request->from_start};
    struct bytes attempt = request->attempt_id;
    if (request->ordered && attempt.size)
        pop->batch.attempt = (int64_t)attempt.size << 32 | (uint32_t)java_hash(attempt);
    struct refusal refusal;
    if (!check_invisible_time(request->invisible_ms, &refusal) ||
        !filter_parse(pops->sources.settings, request->filter.type, request->filter.expression,
                      &pop->filter, &refusal)) {
        finish(pop, &refusal);
        return;
    }
    pop->batch.filter = pop->filter;
    if (listener.charge)
        listener.charge(listener.arg, filter_memory(pop->filter));
    serve(pop);
}

bool pops_count_waiting(const struct pops *pops, struct position position, size_t *count,
                        struct refusal *refusal)
{
    const struct group *group;
    const struct topic *topic;
    if (!metadata_check_read(pops->sources.metadata, pops->sources.settings, position, false,
                             &group, &topic, refusal))
        return false;
    *count = 0;
    for (struct long_poll *poll = long_polls_first_reader(&pops->waiting, position); poll;
         poll = LIST_NEXT(poll, readers_link)) {
        const struct pop *pop = CONTAINER_OF(poll, struct pop, poll);
        *count += !pop->only_peeks && pop->position.queue_id == position.queue_id;
    }
    return true;
}

const struct inflight *pops_inflight(const struct pops *pops)
{
    return pops->sources.inflight;
}

const struct acks *pops_acks(const struct pops *pops)
{
    return &pops->acks;
}

/* Either way the waiting pops are answered, if this node can no longer append. */
static const struct leader_calls leader_calls = {.step_down = long_polls_resume_all,
                                                 .resume = long_polls_resume_all};

struct pops *pops_new(const struct pop_sources *sources)
{
    struct pops *pops = NEW(struct pops);
    pops->sources = *sources;
    pops->sources.inflight =
        inflight_new(sources->journal, sources->metadata->offsets, sources->progress);
    pops->waiting = (struct long_polls){sources->journal, resume, .by_readers = true};
    long_polls_init(&pops->waiting);
    pops->acks = (struct acks){&pops->sources, &pops->waiting, ack_batch_new(&pops->sources)};
    progress_watch_resets(sources->progress, long_polls_resume_all, &pops->waiting);
    leader_watch_add(sources->journal->leader_watch, &leader_calls, &pops->waiting);
    pops->apache = apache_pops_new(&pops->sources, long_polls_resume_all, &pops->waiting);
    return pops;
}

void pops_note_progress(struct pops *pops)
{
    inflight_note_progress(pops->sources.inflight);
}

void pops_stop(struct pops *pops)
{
    ack_batch_append(pops->acks.batch);
    long_polls_stop(&pops->waiting);
}

void pops_free(struct pops *pops)
{
    long_polls_release(&pops->waiting);
    ack_batch_free(pops->acks.batch);
    apache_pops_free(pops->apache);
    inflight_free(pops->sources.inflight);
    free(pops);
}
