/* POP as the load: each popper takes a batch, acknowledges every message with a request of its own,
 * and pops again when all are answered. Only an acknowledged message counts. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "cli/bench/bench.h"
#include "common/clock.h"
#include "common/memory.h"
#include "store/record.h"

#define INVISIBLE_MS 300000
#define CALL_TIMEOUT_MS 30000
#define HANDLE_MAX_BYTES 512

struct popper {
    struct poppers *poppers;
    struct client *client;
    const struct target *target;
    size_t unanswered;
    size_t body_bytes; /* Of the last popped message. */
    int64_t asked_ns;
};

struct poppers {
    struct bench *bench;
    struct client **clients;
    struct popper *all;
    size_t unanswered;
    uint64_t popped;
};

static void popped(void *arg, const struct frame *response, const struct error *failure);

static void call(struct popper *popper, int code, struct fields *fields, response_callback done)
{
    const struct bench_options *options = &popper->poppers->bench->options;
    fields_add(fields, "consumerGroup", bytes_of(options->pop));
    fields_add(fields, "topic", bytes_of(options->topic));
    fields_add(fields, "bname", bytes_of(popper->target->broker_name));
    popper->unanswered++;
    popper->poppers->unanswered++;
    client_call(popper->client, code, fields, NO_BYTES, CALL_TIMEOUT_MS, done, popper);
}

/* False unless there is a response to go on with. */
static bool end_call(struct popper *popper, const struct error *failure)
{
    popper->unanswered--;
    popper->poppers->unanswered--;
    if (failure && failure->system_code != ECANCELED)
        bench_fail(popper->poppers->bench, failure);
    return !failure;
}

static void pop(struct popper *popper)
{
    const struct bench *bench = popper->poppers->bench;
    uint64_t limit = (uint64_t)bench->options.messages;
    if (popper->unanswered > 0 || bench->stopping || (limit && popper->poppers->popped >= limit))
        return;
    struct fields fields;
    fields.count = 0;
    fields_add_int(&fields, "queueId", -1);
    fields_add_int(&fields, "maxMsgNums", bench->options.batch);
    fields_add_int(&fields, "invisibleTime", INVISIBLE_MS);
    fields_add_int(&fields, "pollTime", 0);
    fields_add_int(&fields, "bornTime", wall_ms());
    fields_add_int(&fields, "initMode", 0);
    fields_add(&fields, "expType", BYTES("TAG"));
    fields_add(&fields, "exp", BYTES("*"));
    fields_add(&fields, "order", BYTES("false"));
    popper->asked_ns = steady_ns();
    call(popper, REQ_POP_MESSAGE, &fields, popped);
}

static void refuse_run(const struct popper *popper, const struct frame *response)
{
    struct error err;
    remote_refusal(popper->target->address, response, &err);
    bench_fail(popper->poppers->bench, &err);
}

static void acknowledged(void *arg, const struct frame *response, const struct error *failure)
{
    struct popper *popper = arg;
    struct bench *bench = popper->poppers->bench;
    if (!end_call(popper, failure))
        return;
    if (response->code != RES_SUCCESS) {
        refuse_run(popper, response);
        return;
    }
    bench->messages++;
    bench->bytes += popper->body_bytes;
    if (popper->asked_ns >= bench->start.ns && popper->unanswered == 0)
        histogram_add(&bench->latency, steady_ns() - popper->asked_ns);
    pop(popper);
}

/* A handle starts with the first offset that this pop took from the message's queue. */
static void acknowledge(struct popper *popper, const struct frame *response,
                        const struct record *record, uint64_t first_offset)
{
    char handle[HANDLE_MAX_BYTES];
    (void)snprintf(handle, sizeof handle, "%" PRIu64 " %.*s %.*s %.*s 0 %s %d %" PRIu64,
                   first_offset, BYTES_ARG(frame_field(response, "popTime")),
                   BYTES_ARG(frame_field(response, "invisibleTime")),
                   BYTES_ARG(frame_field(response, "reviveQid")), popper->target->broker_name,
                   record->queue_id, record->queue_offset);
    struct fields fields;
    fields.count = 0;
    fields_add_int(&fields, "queueId", record->queue_id);
    fields_add_int(&fields, "offset", (int64_t)record->queue_offset);
    fields_add(&fields, "extraInfo", bytes_of(handle));
    popper->body_bytes = record->body.size;
    popper->poppers->popped++;
    call(popper, REQ_ACK_MESSAGE, &fields, acknowledged);
}

static void popped(void *arg, const struct frame *response, const struct error *failure)
{
    struct popper *popper = arg;
    if (!end_call(popper, failure))
        return;
    /* Apache's broker also finds nothing while other pops hold the queues. */
    if (response->code == RES_POLLING_TIMEOUT || response->code == RES_PULL_NOT_FOUND) {
        if (frame_int(response, "restNum", 0) > 0)
            pop(popper);
        return;
    }
    if (response->code != RES_SUCCESS) {
        refuse_run(popper, response);
        return;
    }
    struct record record, first = {.queue_id = -1};
    struct error err;
    for (struct bytes rest = response->body; rest.size > 0; rest = bytes_after(rest, record.size)) {
        if (!record_decode(rest, &record, &err)) {
            bench_fail(popper->poppers->bench, &err);
            return;
        }
        if (record.queue_id != first.queue_id)
            first = record;
        acknowledge(popper, response, &record, first.queue_offset);
    }
}

struct poppers *poppers_start(struct bench *bench)
{
    size_t connections = (size_t)bench->options.connections;
    size_t count = connections * (size_t)bench->options.in_flight;
    struct poppers *poppers = NEW(struct poppers);
    poppers->bench = bench;
    poppers->clients = allocate_zeroed(connections, sizeof(struct client *));
    poppers->all = allocate_zeroed(count, sizeof *poppers->all);
    for (size_t i = 0; i < count; i++) {
        size_t connection = i % connections;
        const struct target *target = &bench->targets[connection % bench->target_count];
        if (i < connections)
            poppers->clients[i] = client_new(bench->loop, target->address);
        poppers->all[i] = (struct popper){poppers, poppers->clients[connection], target};
        pop(&poppers->all[i]);
    }
    return poppers;
}

bool poppers_done(const struct poppers *poppers)
{
    return poppers->unanswered == 0;
}

void poppers_free(struct poppers *poppers)
{
    if (!poppers)
        return;
    for (int64_t i = 0; i < poppers->bench->options.connections; i++)
        client_free(poppers->clients[i]);
    free(poppers->clients);
    free(poppers->all);
    free(poppers);
}
