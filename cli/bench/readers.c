/* Pulls: as the load itself, beside the senders, or afterwards as the check. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "cli/bench/bench.h"
#include "common/clock.h"
#include "common/memory.h"
#include "store/record.h"

#define PULL_COMMITS 1
#define PULL_MAY_SUSPEND 2
#define PULL_HAS_SUBSCRIPTION 4
#define PULL_MESSAGES 32
#define SUSPEND_MS 15000
#define PULL_TIMEOUT_MS 30000

/* One pull in flight. */
struct bench_reader {
    struct readers *readers;
    struct client *client;
    struct bench_queue *queue;
    uint64_t offset;
    int64_t asked_ns;
    char group[sizeof BENCH_GROUP + DECIMAL_MAX_BYTES];
};

struct readers {
    struct bench *bench;
    enum read_mode mode;
    struct client **clients;
    size_t client_count;
    struct bench_reader *all;
    size_t count;
    size_t unanswered;
};

static void pulled(void *arg, const struct frame *response, const struct error *failure);

/* Where the sends' offsets are not known, it polls every queue until all messages have come. */
static bool follows_queues(const struct readers *readers)
{
    return readers->mode == READ_AS_SENT || readers->bench->options.grpc ||
           bench_sends_are_parked(&readers->bench->options);
}

static bool wants_more(struct bench_reader *reader)
{
    struct bench *bench = reader->readers->bench;
    const struct sent_messages *sent_messages = &reader->queue->sent_messages;
    if (follows_queues(reader->readers))
        return true;
    if (reader->readers->mode == READ_BACK)
        return reader->offset < sent_messages_end_offset(sent_messages);
    if (reader->offset >= sent_messages->first_offset)
        reader->offset = reader->queue->min_offset;
    uint64_t limit = (uint64_t)bench->options.messages;
    return !bench->stopping && (limit == 0 || bench->messages < limit);
}

static void pull(struct bench_reader *reader)
{
    struct readers *readers = reader->readers;
    const struct bench_options *options = &readers->bench->options;
    if (!wants_more(reader))
        return;
    bool circles = readers->mode == READ_IN_CIRCLES;
    bool commits = readers->mode == READ_AS_SENT && options->groups > 0;
    struct fields fields;
    fields.count = 0;
    fields_add_int(&fields, "queueId", reader->queue->id);
    fields_add_int(&fields, "maxMsgNums", circles ? options->batch : PULL_MESSAGES);
    /* An acknowledged message may take a moment to become readable. */
    fields_add_int(&fields, "sysFlag",
                   PULL_HAS_SUBSCRIPTION | (circles ? 0 : PULL_MAY_SUSPEND) |
                       (commits ? PULL_COMMITS : 0));
    fields_add_int(&fields, "commitOffset", commits ? (int64_t)reader->offset : 0);
    fields_add(&fields, "subscription", BYTES("*"));
    fields_add_int(&fields, "suspendTimeoutMillis", SUSPEND_MS);
    fields_add(&fields, "bname", bytes_of(reader->queue->target->broker_name));
    fields_add(&fields, "topic", bytes_of(options->topic));
    fields_add_int(&fields, "queueOffset", (int64_t)reader->offset);
    fields_add(&fields, "expressionType", BYTES("TAG"));
    fields_add(&fields, "subVersion", BYTES("0"));
    fields_add(&fields, "consumerGroup", bytes_of(reader->group));
    reader->asked_ns = steady_ns();
    readers->unanswered++;
    client_call(reader->client, REQ_PULL_MESSAGE, &fields, NO_BYTES, PULL_TIMEOUT_MS, pulled,
                reader);
}

static bool take_record(struct bench_reader *reader, const struct record *record, int64_t now_ns,
                        struct error *err)
{
    struct bench *bench = reader->readers->bench;
    if (record->queue_offset < reader->offset)
        return error_set(err, "the answer goes back to offset %" PRIu64, record->queue_offset);
    reader->offset = record->queue_offset + 1;

    uint64_t number;
    int64_t due_ns;
    if (reader->readers->mode == READ_IN_CIRCLES) {
        bench->messages++;
        bench->bytes += record->body.size;
    } else if (reader->readers->mode == READ_AS_SENT) {
        if (!body_due_ns(&bench->bodies, record->body, &due_ns))
            return true;
        bench->consumed++;
        if (due_ns >= bench->start.ns)
            histogram_add(&bench->delivery, now_ns - due_ns);
    } else if (follows_queues(reader->readers)) {
        bench->read_back += body_due_ns(&bench->bodies, record->body, &due_ns) &&
                            number_set_take(&bench->unread, load_be64(record->body.data));
    } else if (sent_messages_find(&reader->queue->sent_messages, record->queue_offset, &number)) {
        if (!body_matches(&bench->bodies, number, record->body))
            return error_set(err, "offset %" PRIu64 " is not the message acknowledged there",
                             record->queue_offset);
        bench->read_back++;
    }
    return true;
}

static bool take_answer(struct bench_reader *reader, const struct frame *response,
                        struct error *err)
{
    struct readers *readers = reader->readers;
    if (response->code == RES_PULL_NOT_FOUND && follows_queues(readers))
        return true;
    if (response->code != RES_SUCCESS && response->code != RES_PULL_RETRY_IMMEDIATELY)
        return remote_refusal(reader->queue->target->address, response, err);

    int64_t now_ns = steady_ns();
    if (readers->mode == READ_IN_CIRCLES && reader->asked_ns >= readers->bench->start.ns)
        histogram_add(&readers->bench->latency, now_ns - reader->asked_ns);
    struct record record;
    for (struct bytes rest = response->body; rest.size > 0; rest = bytes_after(rest, record.size))
        if (!record_decode(rest, &record, err) || !take_record(reader, &record, now_ns, err))
            return false;
    int64_t next = frame_int(response, "nextBeginOffset", 0);
    if (next > (int64_t)reader->offset)
        reader->offset = (uint64_t)next;
    return true;
}

static void pulled(void *arg, const struct frame *response, const struct error *failure)
{
    struct bench_reader *reader = arg;
    reader->readers->unanswered--;
    struct error err;
    if (response && take_answer(reader, response, &err)) {
        pull(reader);
        return;
    }
    if (!response && failure->system_code == ECANCELED)
        return;
    if (!response)
        err = *failure;
    error_context(&err, "cannot read queue %d from offset %" PRIu64, reader->queue->id,
                  reader->offset);
    bench_fail(reader->readers->bench, &err);
}

static struct client *add_client(struct readers *readers, const struct target *target)
{
    readers->clients =
        reallocate(readers->clients, readers->client_count + 1, sizeof *readers->clients);
    return readers->clients[readers->client_count++] =
               client_new(readers->bench->loop, target->address);
}

static void add_reader(struct readers *readers, struct client *client, struct bench_queue *queue)
{
    readers->all = reallocate(readers->all, readers->count + 1, sizeof *readers->all);
    readers->all[readers->count++] =
        (struct bench_reader){.readers = readers,
                              .client = client,
                              .queue = queue,
                              .offset = queue->sent_messages.first_offset,
                              .group = BENCH_GROUP};
}

static void add_reader_for_each_queue(struct readers *readers)
{
    for (size_t i = 0; i < readers->bench->target_count; i++) {
        struct target *target = &readers->bench->targets[i];
        struct client *client = add_client(readers, target);
        for (size_t id = 0; id < target->queue_count; id++)
            add_reader(readers, client, &target->queues[id]);
    }
}

/* The offset of an earlier run would make a node that has restarted since send the group back.
 * If this fails, so does the pull that follows, which says why. */
static void commit_start(struct bench_reader *reader)
{
    struct fields fields = {0};
    fields_add(&fields, "consumerGroup", bytes_of(reader->group));
    fields_add(&fields, "topic", bytes_of(reader->readers->bench->options.topic));
    fields_add_int(&fields, "queueId", reader->queue->id);
    fields_add_int(&fields, "commitOffset", (int64_t)reader->offset);
    client_call(reader->client, REQ_UPDATE_CONSUMER_OFFSET, &fields, NO_BYTES, PULL_TIMEOUT_MS,
                ignore_answer, NULL);
}

static void add_group(struct readers *readers, int number)
{
    size_t first = readers->count;
    add_reader_for_each_queue(readers);
    for (size_t i = first; i < readers->count; i++) {
        (void)snprintf(readers->all[i].group, sizeof readers->all[i].group, BENCH_GROUP "_%d",
                       number);
        commit_start(&readers->all[i]);
    }
}

static void add_readers_as_load(struct readers *readers)
{
    struct bench *bench = readers->bench;
    size_t in_flight = (size_t)bench->options.in_flight;
    for (size_t i = 0; i < (size_t)bench->options.connections; i++) {
        struct target *target = &bench->targets[i % bench->target_count];
        struct client *client = add_client(readers, target);
        for (size_t slot = 0; slot < in_flight; slot++) {
            size_t turn = i / bench->target_count * in_flight + slot;
            struct bench_queue *queue = &target->queues[turn % target->queue_count];
            if (queue->min_offset < queue->sent_messages.first_offset)
                add_reader(readers, client, queue);
        }
    }
    if (readers->count == 0) {
        struct error err;
        error_set(&err, "topic '%s' is empty; fill it by running without --pull first",
                  bench->options.topic);
        bench_fail(bench, &err);
    }
}

struct readers *readers_start(struct bench *bench, enum read_mode mode)
{
    struct readers *readers = NEW(struct readers);
    readers->bench = bench;
    readers->mode = mode;
    if (mode == READ_IN_CIRCLES)
        add_readers_as_load(readers);
    else if (mode == READ_BACK || bench->options.groups == 0)
        add_reader_for_each_queue(readers);
    else
        for (int number = 1; number <= bench->options.groups; number++)
            add_group(readers, number);
    for (size_t i = 0; i < readers->count; i++)
        pull(&readers->all[i]);
    return readers;
}

bool readers_done(const struct readers *readers)
{
    if (readers->mode == READ_AS_SENT)
        return readers->bench->consumed >=
               readers->bench->messages * bench_group_count(&readers->bench->options);
    if (follows_queues(readers))
        return readers->bench->read_back == readers->bench->messages;
    return readers->unanswered == 0;
}

void readers_free(struct readers *readers)
{
    if (!readers)
        return;
    for (size_t i = 0; i < readers->client_count; i++)
        client_free(readers->clients[i]);
    free(readers->clients);
    free(readers->all);
    free(readers);
}
