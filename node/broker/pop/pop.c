#include "node/broker/pop/pop.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "node/broker/consume/pull.h"
#include "node/broker/pop/acks.h"
#include "node/broker/pop/apache_pops.h"
#include "node/broker/traffic/traffic.h"
#include "node/requests.h"
#include "store/properties.h"

/* A pop over more queues than this looks again now and then in place of watching each. */
#define WATCHED_MAX 128
#define UNWATCHED_POLL_MS 50

struct watch {
    struct queue_watcher watcher;
    struct queue *queue;
    struct pop *pop;
};

struct pop {
    struct pops *pops;
    struct request *request;
    struct position position; /* A negative queue id stands for all. */
    struct filter *filter;
    struct pop_batch batch;
    int64_t deadline_ms;

    struct timer *timer;
    struct watch *watches;
    size_t watch_count;
    LIST_ENTRY(pop) link;
};

struct pops {
    struct pop_sources sources;
    struct acks acks;
    struct apache_pops *apache;
    LIST_HEAD(, pop) parked;
    size_t parked_count;
    uint32_t first_queue;
    bool stopped;
};

static void serve(void *arg);

static void finish(struct pop *pop, int code, const char *remark)
{
    const struct pop_batch *batch = &pop->batch;
    struct fields fields = {0};
    fields_add_int(&fields, "popTime", batch->pop_ms);
    fields_add_int(&fields, "invisibleTime", batch->invisible_ms);
    fields_add_int(&fields, "reviveQid", batch->ordered ? ORDERED_MARK : 0);
    fields_add_int(&fields, "restNum", (int64_t)batch->remaining);
    struct frame response = {.code = code, .remark = bytes_of(remark), .fields = fields.items};
    if (code == RES_SUCCESS) {
        fields_add(&fields, "startOffsetInfo", buffer_bytes(&batch->start_offsets));
        fields_add(&fields, "msgOffsetInfo", buffer_bytes(&batch->message_offsets));
        response.body = buffer_bytes(&batch->body);
        traffic_note_out(pop->pops->sources.metadata->traffic, pop->position,
                         (struct traffic_flow){batch->count, batch->body.size});
    }
    response.field_count = fields.count;
    reply_frame(request_defer(pop->request), &response, NULL, 0);
    pop_batch_free(&pop->batch);
    filter_free(pop->filter);
    if (pop->timer)
        timer_free(pop->timer);
    free(pop);
}

static void deliver(void *arg, const struct refusal *refusal)
{
    if (refusal)
        finish(arg, refusal->code, refusal->why.text);
    else
        finish(arg, RES_SUCCESS, "FOUND");
}

static void wake(void *arg)
{
    struct pop *pop = arg;
    for (size_t i = 0; i < pop->watch_count; i++)
        if (pop->watches[i].watcher.watching)
            queue_unwatch(pop->watches[i].queue, &pop->watches[i].watcher);
    free(pop->watches);
    pop->watches = NULL;
    pop->watch_count = 0;
    timer_stop(pop->timer);
    LIST_REMOVE(pop, link);
    pop->pops->parked_count--;
    serve(pop);
}

static void queue_changed(struct queue_watcher *watcher)
{
    wake(CONTAINER_OF(watcher, struct watch, watcher)->pop);
}

static void park(struct pop *pop, int32_t queues)
{
    struct pops *pops = pop->pops;
    const struct journal *journal = pops->sources.metadata->journal;
    int64_t wait_ms = pop->deadline_ms - steady_ms();
    if (wait_ms <= 0) {
        finish(pop, RES_POLLING_TIMEOUT, "no message came in time");
        return;
    }
    if (pops->parked_count >= PARKED_POPS_MAX) {
        finish(pop, RES_POLLING_FULL, "this node has its limit of waiting pops");
        return;
    }
    wait_ms = MIN_OF(wait_ms, MAX_OF(1, pop->batch.next_visible_ms - pop->batch.pop_ms));
    if (queues > WATCHED_MAX)
        wait_ms = MIN_OF(wait_ms, UNWATCHED_POLL_MS);
    pop->watch_count = queues > WATCHED_MAX ? 0 : (size_t)queues;
    pop->watches = allocate_zeroed(pop->watch_count + 1, sizeof *pop->watches);
    for (size_t i = 0; i < pop->watch_count; i++) {
        struct watch *watch = &pop->watches[i];
        int32_t queue_id = MAX_OF(pop->position.queue_id, 0) + (int32_t)i;
        *watch = (struct watch){{.changed = queue_changed},
                                store_queue(journal->store, pop->position.topic, queue_id),
                                pop};
        queue_watch(watch->queue, &watch->watcher);
    }
    if (!pop->timer)
        pop->timer = timer_new(journal->loop, wake, pop);
    timer_once(pop->timer, wait_ms);
    LIST_INSERT_HEAD(&pops->parked, pop, link);
    pops->parked_count++;
}

/* Starts at another queue each time, so that none is starved. Stops at a cold one, because
 * store_warm loads what the last read wanted. */
static enum read_status gather(struct pop *pop, int32_t queues, struct error *err)
{
    struct pop_batch *batch = &pop->batch;
    struct position position = pop->position;
    uint32_t first = pop->pops->first_queue++;
    enum read_status worst = READ_OK;
    batch->pop_ms = wall_ms();
    batch->next_visible_ms = INT64_MAX;
    batch->remaining = 0;
    for (uint32_t i = 0; i < (uint32_t)queues && worst != READ_COLD; i++) {
        if (pop->position.queue_id < 0)
            position.queue_id = (int32_t)((first + i) % (uint32_t)queues);
        struct error why;
        enum read_status status = pop_batch_queue(batch, position, &why);
        if (status == READ_DAMAGED)
            *err = why;
        if (status == READ_DAMAGED || status == READ_COLD)
            worst = status;
    }
    return worst;
}

static void serve(void *arg)
{
    struct pop *pop = arg;
    const struct pop_sources *sources = &pop->pops->sources;
    const struct journal *journal = sources->metadata->journal;
    const struct group *group = NULL;
    const struct topic *topic = NULL;
    struct refusal refusal;
    if (pop->pops->stopped || !peer_is_open(pop->request->to.peer) || !journal_is_master(journal)) {
        finish(pop, RES_POLLING_TIMEOUT, "this node no longer leads");
        return;
    }
    pop->batch.only_again = !inflight_have_room(sources->inflight, pop->position.group);
    if (!journal_admits(journal, &refusal) ||
        !metadata_check_read(sources->metadata, pop->position, false, &group, &topic, &refusal) ||
        !need_room_for_offset(sources->metadata, pop->position, &refusal)) {
        deliver(pop, &refusal);
        return;
    }
    int32_t queues = pop->position.queue_id < 0 ? topic->read_queues : 1;
    struct error damage;
    pop->batch.max_retries = group->max_retries;
    enum read_status status = gather(pop, queues, &damage);
    if (!progress_flush(sources->progress, &refusal)) {
        deliver(pop, &refusal);
    } else if (pop->batch.count) {
        journal_when_applied(journal, deliver, pop);
    } else if (status == READ_COLD) {
        store_warm(journal->store, serve, pop);
    } else if (status == READ_DAMAGED) {
        log_error("cannot serve %.*s: %s", BYTES_ARG(pop->position.topic), damage.text);
        finish(pop, RES_SYSTEM_ERROR, damage.text);
    } else if (pop->batch.only_again) {
        finish(pop, RES_POLLING_FULL,
               "this consumer group has its limit of unacknowledged messages");
    } else {
        park(pop, queues);
    }
}

static void handle_pop(void *module, struct request *request)
{
    struct pops *pops = module;
    request = request_keep(request);
    const struct frame *frame = &request->frame;
    struct field_reader reader = {frame};
    struct pop asked = {.pops = pops, .request = request, .position = need_position(&reader)};
    struct pop_batch *batch = &asked.batch;
    struct bytes attempt = frame_field(frame, "attemptId");
    batch->sources = &pops->sources;
    batch->max_messages = (size_t)need_int(&reader, "maxMsgNums", 1, DUE_MAX);
    batch->invisible_ms = need_int(&reader, "invisibleTime", 0, INVISIBLE_MAX_MS);
    batch->from_start = optional_int(&reader, "initMode", 0, 1, 1) == 0;
    batch->ordered = frame_bool(frame, "order", false);
    if (batch->ordered && attempt.size)
        batch->attempt = (int64_t)attempt.size << 32 | (uint32_t)java_hash(attempt);
    int64_t wait_ms = optional_int(&reader, "pollTime", INT64_MIN, INT64_MAX, 0);
    asked.deadline_ms = steady_ms() + MAX_OF(0, MIN_OF(wait_ms, PARK_MAX_MS));
    if (reply_if_bad_fields(request, &reader))
        return;

    struct refusal refusal;
    if (!filter_parse(pops->sources.metadata->settings, frame_field(frame, "expType"),
                      frame_field(frame, "exp"), &asked.filter, &refusal)) {
        reply_refusal(request, &refusal);
        return;
    }
    request_charge(request, filter_memory(asked.filter));
    batch->filter = asked.filter;
    struct pop *pop = NEW(struct pop);
    *pop = asked;
    serve(pop);
}

static const struct request_type requests[] = {
    {REQ_POP_MESSAGE, "pop", NEEDS_SUB, REQUEST_MASTER_ONLY, handle_pop},
    {0},
};

static void look_again(void *arg, struct position position)
{
    struct pop *pop = NULL;
    LIST_FOREACH (pop, &((struct pops *)arg)->parked, link)
        if (bytes_equal(pop->position.topic, position.topic) &&
            bytes_equal(pop->position.group, position.group))
            timer_once(pop->timer, 0);
}

/* A pop that parks again goes in at the head, behind this walk. */
static void wake_all(void *arg)
{
    struct pops *pops = arg;
    struct pop *next = NULL;
    for (struct pop *pop = LIST_FIRST(&pops->parked); pop; pop = next) {
        next = LIST_NEXT(pop, link);
        wake(pop);
    }
}

struct pops *pops_new(const struct metadata *metadata, struct progress *progress,
                      struct retries *retries, struct server *server)
{
    struct pops *pops = NEW(struct pops);
    pops->sources =
        (struct pop_sources){metadata, progress, inflight_new(metadata, progress), retries};
    pops->acks = (struct acks){&pops->sources, look_again, pops};
    pops->apache =
        apache_pops_new(metadata, progress, pops->sources.inflight, retries, wake_all, pops);
    server_add_handlers(server, requests, pops);
    server_add_handlers(server, receipt_requests, &pops->acks);
    progress_watch_resets(progress, wake_all, pops);
    replica_watch(metadata->journal->replica, wake_all, pops);
    return pops;
}

void pops_note_progress(struct pops *pops)
{
    inflight_note_progress(pops->sources.inflight);
}

void pops_stop(struct pops *pops)
{
    pops->stopped = true;
    wake_all(pops);
}

void pops_free(struct pops *pops)
{
    apache_pops_free(pops->apache);
    inflight_free(pops->sources.inflight);
    free(pops);
}
