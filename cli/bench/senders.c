/* Keeps sends in flight: as many as the connections may hold, or as they fall due at a rate. */
#include <errno.h>
#include <event2/event.h>
#include <inttypes.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "cli/bench/grpc/load.h"
#include "common/clock.h"
#include "common/memory.h"
#include "common/net/connection.h"

#define NS_PER_SECOND 1000000000
/* Sends that fall due within this time leave together, and the wait counts as their latency. */
#define PACE_MIN_NS 100000

struct send_slot {
    struct bench_send send;
    struct bench_sender *sender;
    bool is_committing;
};

struct bench_sender {
    struct senders *senders;
    struct connection *connection;
    struct channel *channel; /* In place of the connection, for gRPC. */
    struct target *target;
    struct send_template template;
    size_t next_queue;
    struct send_slot *slots; /* By opaque. A free one has no queue. */
    int32_t *free_slots;
    size_t free_count;
};

struct senders {
    struct bench *bench;
    struct bench_sender *all;
    size_t count;
    size_t connected;
    uint64_t started; /* Messages. */
    uint64_t limit;
    size_t unanswered;

    /* At a fixed rate. A timerfd, since the loop's timers count milliseconds. */
    int64_t first_due_ns;
    size_t turn;
    int pacer_fd;
    struct event *pacer;
};

static bool may_start(const struct senders *senders)
{
    return !senders->bench->stopping && senders->started < senders->limit;
}

static void answered_by_grpc(void *arg, struct bytes messages, const struct error *failure);

static void start_send(struct bench_sender *sender, int64_t due_ns, int64_t born_ms)
{
    struct senders *senders = sender->senders;
    int32_t opaque = sender->free_slots[--sender->free_count];
    if (++sender->next_queue >= sender->target->queue_count)
        sender->next_queue = 0;
    struct send_slot *slot = &sender->slots[opaque];
    *slot = (struct send_slot){
        {senders->started, due_ns, &sender->target->queues[sender->next_queue]}, sender};
    if (sender->channel)
        grpc_send(sender->channel, &sender->template, &slot->send, born_ms, answered_by_grpc, slot);
    else
        send_write(&sender->template, &slot->send, opaque, born_ms,
                   connection_output(sender->connection));
    senders->started += sender->template.batch;
    senders->unanswered++;
}

static void fill(struct bench_sender *sender, int64_t now_ns)
{
    int64_t born_ms = wall_ms();
    while (sender->free_count > 0 && may_start(sender->senders))
        start_send(sender, now_ns, born_ms);
}

static int64_t next_due_ns(const struct senders *senders)
{
    uint64_t rate = (uint64_t)senders->bench->options.rate;
    return senders->first_due_ns + (int64_t)(senders->started * NS_PER_SECOND / rate);
}

static bool has_room(const struct senders *senders)
{
    return senders->unanswered < senders->count * (size_t)senders->bench->options.in_flight;
}

/* A send that finds no room keeps its due time, so a slow server cannot hide its queue. */
static void start_due_sends(struct senders *senders, int64_t now_ns)
{
    int64_t born_ms = wall_ms();
    while (may_start(senders) && has_room(senders) && next_due_ns(senders) <= now_ns) {
        while (senders->all[senders->turn].free_count == 0)
            senders->turn = (senders->turn + 1) % senders->count;
        start_send(&senders->all[senders->turn], next_due_ns(senders), born_ms);
    }
}

static void pace(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct senders *senders = arg;
    int64_t now_ns = steady_ns();
    senders->turn = (senders->turn + 1) % senders->count;
    start_due_sends(senders, now_ns);
    int64_t wait_ns = may_start(senders) ? MAX_OF(next_due_ns(senders) - now_ns, PACE_MIN_NS) : 0;
    struct itimerspec next = {.it_value = {wait_ns / NS_PER_SECOND, wait_ns % NS_PER_SECOND}};
    timerfd_settime(fd, 0, &next, NULL);
}

static void count_refusal(struct bench_sender *sender, const struct frame *response)
{
    struct bench *bench = sender->senders->bench;
    if (bench->refused == 0)
        remote_refusal(sender->target->address, response, &bench->first_refusal);
    bench->refused += sender->template.batch;
}

static void count_success(struct bench *bench, const struct bench_send *send, int64_t now_ns)
{
    bench->messages += (uint64_t)bench->options.batch;
    bench->bytes += (uint64_t)bench->options.batch * bench->bodies.size;
    if (send->due_ns >= bench->start.ns)
        histogram_add(&bench->latency, now_ns - send->due_ns);
}

static struct bench_send free_slot(struct send_slot *slot)
{
    struct bench_sender *sender = slot->sender;
    struct bench_send send = slot->send;
    slot->send.queue = NULL;
    sender->free_slots[sender->free_count++] = (int32_t)(slot - sender->slots);
    sender->senders->unanswered--;
    return send;
}

static void refill(struct bench_sender *sender, int64_t now_ns)
{
    if (sender->senders->pacer)
        start_due_sends(sender->senders, now_ns);
    else
        fill(sender, now_ns);
}

static void answered_by_grpc(void *arg, struct bytes messages, const struct error *failure)
{
    struct bench_sender *sender = ((struct send_slot *)arg)->sender;
    struct bench *bench = sender->senders->bench;
    struct bench_send send = free_slot(arg);
    int64_t now_ns = steady_ns();
    struct error refusal;
    if (grpc_check_answer(messages, failure, &refusal)) {
        count_success(bench, &send, now_ns);
        for (size_t i = 0; !bench->options.no_read_back && i < sender->template.batch; i++)
            number_set_add(&bench->unread, send.number + i);
    } else {
        if (bench->refused == 0)
            bench->first_refusal = refusal;
        bench->refused += sender->template.batch;
    }
    refill(sender, now_ns);
}

static bool count_answer(struct bench_sender *sender, const struct bench_send *send,
                         const struct frame *response, int64_t now_ns, struct error *err)
{
    struct bench *bench = sender->senders->bench;
    if (response->code != RES_SUCCESS) {
        count_refusal(sender, response);
        return true;
    }
    size_t batch = sender->template.batch;
    count_success(bench, send, now_ns);
    if (bench->options.no_read_back)
        return true;
    if (bench_sends_are_parked(&bench->options)) {
        number_set_add(&bench->unread, send->number);
        return true;
    }
    int64_t offset = frame_int(response, "queueOffset", -1);
    for (size_t i = 0; i < batch; i++)
        if (offset < 0 || !sent_messages_note(&send->queue->sent_messages, (uint64_t)offset + i,
                                              send->number + i))
            return error_set(
                err, "%s acknowledged offset %" PRId64 " of queue %d, which is taken or impossible",
                sender->target->address, offset, send->queue->id);
    return true;
}

static bool take_frame(struct bench_sender *sender, const struct frame *frame, int64_t now_ns,
                       struct error *err)
{
    if (!(frame->flags & FRAME_RESPONSE))
        return true;
    if (frame->opaque < 0 || frame->opaque >= sender->senders->bench->options.in_flight ||
        !sender->slots[frame->opaque].send.queue)
        return error_set(err, "%s answered a send that was not made", sender->target->address);
    struct send_slot *slot = &sender->slots[frame->opaque];
    if (sender->senders->bench->options.transactions && !slot->is_committing &&
        frame->code == RES_SUCCESS) {
        slot->is_committing = true;
        return commit_write(&sender->template, frame, frame->opaque,
                            connection_output(sender->connection)) ||
               error_set(err, "%s gave a half message no id", sender->target->address);
    }
    struct bench_send send = free_slot(slot);
    return count_answer(sender, &send, frame, now_ns, err);
}

static size_t received(void *arg, uint8_t *data, size_t size)
{
    struct bench_sender *sender = arg;
    struct senders *senders = sender->senders;
    int64_t now_ns = steady_ns();
    size_t total = 0;
    for (size_t used = 1; used > 0; total += used) {
        struct frame frame;
        struct field room[FRAME_MAX_FIELDS];
        struct error err;
        if (!frame_decode(data + total, size - total, &frame, room, &used, &err) ||
            (used > 0 && !take_frame(sender, &frame, now_ns, &err))) {
            bench_fail(senders->bench, &err);
            return size;
        }
    }
    refill(sender, now_ns);
    return total;
}

static void closed(void *arg, const struct error *why)
{
    struct bench_sender *sender = arg;
    bench_fail(sender->senders->bench, why);
}

static void start_pacer(struct senders *senders)
{
    senders->pacer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (senders->pacer_fd < 0) {
        struct error err;
        error_from_errno(&err, errno, "cannot make a timer");
        bench_fail(senders->bench, &err);
        return;
    }
    senders->pacer = event_new(loop_base(senders->bench->loop), senders->pacer_fd,
                               EV_READ | EV_PERSIST, pace, senders);
    INVARIANT(senders->pacer);
    event_add(senders->pacer, NULL);
    senders->first_due_ns = steady_ns();
    pace(senders->pacer_fd, 0, senders);
}

static void connected(void *arg)
{
    struct bench_sender *sender = arg;
    struct senders *senders = sender->senders;
    if (senders->bench->options.rate == 0)
        fill(sender, steady_ns());
    else if (++senders->connected == senders->count)
        start_pacer(senders);
}

static void open_sender(struct senders *senders, size_t index)
{
    static const struct connection_events events = {
        .received = received, .closed = closed, .connected = connected};
    struct bench *bench = senders->bench;
    struct bench_sender *sender = &senders->all[index];
    size_t in_flight = (size_t)bench->options.in_flight;
    sender->senders = senders;
    sender->target = &bench->targets[index % bench->target_count];
    sender->next_queue = index / bench->target_count % sender->target->queue_count;
    sender->slots = allocate_zeroed(in_flight, sizeof *sender->slots);
    sender->free_slots = allocate_zeroed(in_flight, sizeof *sender->free_slots);
    for (; sender->free_count < in_flight; sender->free_count++)
        sender->free_slots[sender->free_count] = (int32_t)sender->free_count;
    send_template_init(&sender->template, bench, sender->target);
    if (bench->options.grpc)
        sender->channel = channel_open(bench, sender->target->grpc_address, connected, sender);
    else
        sender->connection = connection_dial(bench->loop, sender->target->address,
                                             REMOTE_TIMEOUT_MS, &events, sender);
}

struct senders *senders_start(struct bench *bench)
{
    struct senders *senders = NEW(struct senders);
    senders->bench = bench;
    senders->limit = bench->options.messages > 0
                         ? (uint64_t)bench->options.messages
                         : SENT_MESSAGES_MAX_MESSAGES - (uint64_t)bench->options.batch;
    senders->count = (size_t)bench->options.connections;
    senders->all = allocate_zeroed(senders->count, sizeof *senders->all);
    for (size_t i = 0; i < senders->count; i++)
        open_sender(senders, i);
    return senders;
}

bool senders_done(const struct senders *senders)
{
    return !may_start(senders) && senders->unanswered == 0;
}

void senders_free(struct senders *senders)
{
    if (!senders)
        return;
    if (senders->pacer) {
        event_free(senders->pacer);
        close(senders->pacer_fd);
    }
    for (struct bench_sender *sender = senders->all; sender < senders->all + senders->count;
         sender++) {
        connection_close(sender->connection);
        channel_close(sender->channel);
        send_template_free(&sender->template);
        free(sender->slots);
        free(sender->free_slots);
    }
    free(senders->all);
    free(senders);
}
