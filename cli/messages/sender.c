#include "cli/messages/sender.h"

#include <errno.h>
#include <inttypes.h>

#include "cli/shared/text_table.h"
#include "common/clock.h"
#include "common/memory.h"
#include "common/random.h"
#include "common/remoting/quota_requests.h"
#include "store/properties.h"

#define BATCH_MAX_MESSAGES 1024
#define BATCH_MAX_BYTES (256u << 10)
#define WAITING_MAX_BYTES (4u << 20)
#define RETRY_PAUSE_MS 50
#define NEW_TOPIC_QUEUES 4
/* A batch entry is: total size, two zero words, flag, body size, body, properties size, properties.
 */
#define ENTRY_BODY_AT 20

/* One queue, and the messages that it has yet to acknowledge. */
struct send_queue {
    struct sender *sender;
    char *broker_name;
    int queue_id;
    struct buffer entries;
    struct buffer lines; /* An int64_t for each entry. */
    size_t sent_count;   /* Of the batch on the wire, or 0. */
    size_t sent_bytes;
    int64_t failing_since_ms;
    bool maybe_stored; /* An attempt went out, and was neither confirmed nor turned down. */
};

struct sender {
    struct remote *remote;
    const struct sender_options *options;
    struct group_list route;
    struct send_queue *queues;
    size_t queue_count;
    size_t batch_limit;
    size_t waiting_bytes;
    size_t batches_on_wire;
    uint64_t run_id;
    uint64_t added;
    int64_t acknowledged;
    bool route_is_stale;
    bool failed;
    struct error failure;
};

/* As the official clients do, lets the first send create a topic that is missing. */
static bool find_route(struct sender *sender, struct error *err)
{
    const char *topic = sender->options->topic;
    if (remote_route(sender->remote, topic, &sender->route, err))
        return true;
    if (err->system_code != CAUSE_NO_ROUTE ||
        !remote_route(sender->remote, TEMPLATE_TOPIC, &sender->route, err)) {
        if (err->system_code == CAUSE_NO_ROUTE)
            error_set(err, "there is no topic '%s'; run 'gantry topic create %s'", topic, topic);
        return false;
    }
    for (size_t i = 0; i < sender->route.count; i++) {
        int *queues = &sender->route.groups[i].write_queues;
        *queues = MIN_OF(*queues, NEW_TOPIC_QUEUES);
    }
    print_problem("There is no topic %s yet: the first message creates it.", topic);
    return true;
}

static bool choose_queues(struct sender *sender, struct error *err)
{
    const struct sender_options *options = sender->options;
    int64_t number = 0;
    bool any_up = false;
    for (size_t i = 0; i < sender->route.count; i++)
        any_up |= sender->route.groups[i].node_count && sender->route.groups[i].writable;
    /* A queue's number counts the missing groups too, or its messages would change queues. */
    struct error gap;
    if (options->choice == TO_QUEUES_IN_TURN && any_up &&
        !group_list_drop_missing(&sender->route, &gap))
        print_problem("warning: sending to the other groups only: %s", gap.text);
    for (size_t i = 0; i < sender->route.count; i++) {
        const struct listed_group *group = &sender->route.groups[i];
        for (int id = 0; group->writable && id < group->write_queues; id++, number++) {
            if (options->choice == TO_ONE_QUEUE && number != options->queue)
                continue;
            sender->queues =
                reallocate(sender->queues, sender->queue_count + 1, sizeof(struct send_queue));
            sender->queues[sender->queue_count++] =
                (struct send_queue){sender, text_duplicate(group->broker_name), id};
        }
    }
    if (number == 0)
        return error_set(err, "%s is read-only", options->topic);
    return sender->queue_count > 0 || error_set(err, "%s has queues 0 to %" PRId64 ", not %" PRId64,
                                                options->topic, number - 1, options->queue);
}

struct sender *sender_new(struct remote *remote, const struct sender_options *options,
                          struct error *err)
{
    struct sender *sender = NEW(struct sender);
    sender->remote = remote;
    sender->options = options;
    sender->batch_limit = BATCH_MAX_MESSAGES;
    sender->run_id = random_id();
    if (find_route(sender, err) && choose_queues(sender, err))
        return sender;
    sender_free(sender);
    return NULL;
}

void sender_free(struct sender *sender)
{
    for (size_t i = 0; i < sender->queue_count; i++) {
        free(sender->queues[i].broker_name);
        buffer_free(&sender->queues[i].entries);
        buffer_free(&sender->queues[i].lines);
    }
    free(sender->queues);
    group_list_free(&sender->route);
    free(sender);
}

static struct send_queue *choose_queue(const struct sender *sender,
                                       const struct outgoing_message *message)
{
    if (sender->options->choice != TO_OWN_QUEUE)
        return &sender->queues[sender->added % sender->queue_count];
    INVARIANT(sender->queue_count > 0);
    size_t first = 0, count = 0;
    for (size_t i = 0; i < sender->queue_count; i++)
        if (bytes_equal(message->broker_name, bytes_of(sender->queues[i].broker_name)) &&
            count++ == 0)
            first = i;
    return &sender->queues[first + (size_t)message->queue % (count ? count : sender->queue_count)];
}

static bool is_delayed(struct bytes properties)
{
    for (struct bytes name, value; properties_next(&properties, &name, &value);)
        if (bytes_equal(name, BYTES("DELAY")) || bytes_start_with(name, BYTES("TIMER_DEL")))
            return true;
    return false;
}

void sender_add(struct sender *sender, const struct outgoing_message *message)
{
    struct send_queue *queue = choose_queue(sender, message);
    struct bytes body = message->body;
    int64_t line = message->line;
    /* Brokers take no delayed message in a batch. */
    if (is_delayed(message->properties))
        sender->batch_limit = 1;
    struct buffer *out = &queue->entries;
    size_t start = out->size;

    memset(buffer_reserve(out, ENTRY_BODY_AT), 0, ENTRY_BODY_AT);
    out->size += ENTRY_BODY_AT;
    buffer_add(out, body);
    buffer_add(out, BYTES("\0\0"));
    size_t properties_at = out->size;
    buffer_add(out, message->properties);
    if (!properties_get(message->properties, BYTES("UNIQ_KEY")).size)
        buffer_printf(out, "UNIQ_KEY\1%016" PRIX64 "%016" PRIX64 "\2", sender->run_id,
                      sender->added);
    sender->added++;

    store_be32(out->data + start, (uint32_t)(out->size - start));
    store_be32(out->data + start + ENTRY_BODY_AT - 4, (uint32_t)body.size);
    store_be16(out->data + properties_at - 2, (uint16_t)(out->size - properties_at));
    buffer_add(&queue->lines, (struct bytes){(const uint8_t *)&line, sizeof line});
    sender->waiting_bytes += out->size - start;
}

bool sender_has_room(const struct sender *sender)
{
    return sender->waiting_bytes < WAITING_MAX_BYTES;
}

bool sender_is_idle(const struct sender *sender)
{
    return sender->waiting_bytes == 0;
}

int64_t sender_acknowledged(const struct sender *sender)
{
    return sender->acknowledged;
}

static int64_t line_at(const struct send_queue *queue, size_t index)
{
    int64_t line;
    memcpy(&line, queue->lines.data + index * sizeof line, sizeof line);
    return line;
}

static void give_up(struct send_queue *queue, const struct error *why)
{
    struct sender *sender = queue->sender;
    if (sender->failed)
        return;
    sender->failed = true;
    sender->failure = *why;
    if (line_at(queue, 0))
        error_context(&sender->failure, "stopped at line %" PRId64, line_at(queue, 0));
    if (queue->maybe_stored)
        error_hint(&sender->failure, "it%s may be stored, unacknowledged",
                   line_at(queue, 0) ? " and later lines" : "");
}

static void retry_later(struct send_queue *queue, const struct error *why)
{
    int64_t now_ms = steady_ms();
    if (!queue->failing_since_ms)
        queue->failing_since_ms = now_ms;
    queue->sender->route_is_stale = true;
    if (now_ms - queue->failing_since_ms >= queue->sender->options->retry_ms)
        give_up(queue, why);
}

static void take_acknowledgement(struct send_queue *queue)
{
    if (queue->maybe_stored && !line_at(queue, 0))
        print_problem("The message was sent again, and may be stored twice.");
    else if (queue->maybe_stored)
        print_problem("Lines %" PRId64 " to %" PRId64 " were sent again, and may be stored twice.",
                      line_at(queue, 0), line_at(queue, queue->sent_count - 1));
    queue->maybe_stored = false;
    queue->failing_since_ms = 0;
    queue->sender->acknowledged += (int64_t)queue->sent_count;
    queue->sender->waiting_bytes -= queue->sent_bytes;
    buffer_consume(&queue->entries, queue->sent_bytes);
    buffer_consume(&queue->lines, queue->sent_count * sizeof(int64_t));
}

static const char *unconfirmed_status(int code)
{
    switch (code) {
    case RES_FLUSH_DISK_TIMEOUT:
        return "FLUSH_DISK_TIMEOUT";
    case RES_SLAVE_NOT_AVAILABLE:
        return "SLAVE_NOT_AVAILABLE";
    case RES_FLUSH_SLAVE_TIMEOUT:
        return "FLUSH_SLAVE_TIMEOUT";
    default:
        return NULL;
    }
}

static void take_refusal(struct send_queue *queue, const struct frame *response)
{
    struct error why;
    int code = response->code;
    remote_refusal(queue->broker_name, response, &why);
    if (unconfirmed_status(code)) {
        error_set(&why, "%s answered %s, not SEND_OK (see 'gantry status')", queue->broker_name,
                  unconfirmed_status(code));
        queue->maybe_stored = true;
        give_up(queue, &why);
    } else if (frame_field(response, FIELD_OVER_QUOTA).data) {
        /* The node has paused already, and is well. Smaller batches get their turns sooner. */
        queue->failing_since_ms = 0;
        queue->sender->batch_limit =
            MIN_OF(queue->sender->batch_limit, MAX_OF(queue->sent_count / 2, 1));
    } else if (code == RES_SERVICE_NOT_AVAILABLE || code == RES_SYSTEM_BUSY ||
               code == RES_GO_AWAY) {
        queue->maybe_stored |= frame_field(response, IN_DOUBT_FIELD).data != NULL;
        retry_later(queue, &why);
    } else if (code == RES_MESSAGE_ILLEGAL && queue->sent_count > 1) {
        /* The batch is too large for this broker, or one line is: halving finds out which. */
        queue->sender->batch_limit = MIN_OF(queue->sender->batch_limit, queue->sent_count / 2);
    } else {
        give_up(queue, &why);
    }
}

static void answered(void *arg, const struct frame *response, const struct error *err)
{
    struct send_queue *queue = arg;
    if (!response) {
        queue->maybe_stored |= err->system_code != ECONNREFUSED;
        retry_later(queue, err);
    } else if (response->code == RES_SUCCESS) {
        take_acknowledgement(queue);
    } else {
        take_refusal(queue, response);
    }
    queue->sent_count = 0;
    queue->sender->batches_on_wire--;
}

static void measure_batch(struct send_queue *queue)
{
    queue->sent_bytes = 0;
    while (queue->sent_bytes < queue->entries.size &&
           queue->sent_count < queue->sender->batch_limit) {
        size_t size = load_be32(queue->entries.data + queue->sent_bytes);
        if (queue->sent_count > 0 && queue->sent_bytes + size > BATCH_MAX_BYTES)
            break;
        queue->sent_bytes += size;
        queue->sent_count++;
    }
}

static void send_batch(struct send_queue *queue, const char *address)
{
    struct sender *sender = queue->sender;
    measure_batch(queue);
    struct bytes body = {queue->entries.data, queue->sent_bytes},
                 properties = BYTES("WAIT\1true\2");
    bool batch = queue->sent_count > 1;
    if (!batch) {
        /* Sent bare, a body may use all of maxMessageSize. */
        size_t body_size = load_be32(body.data + ENTRY_BODY_AT - 4);
        properties = bytes_after(body, ENTRY_BODY_AT + body_size + 2);
        body = (struct bytes){body.data + ENTRY_BODY_AT, body_size};
    }

    struct fields fields = {0};
    fields_add(&fields, "a", BYTES("gantry-produce"));
    fields_add(&fields, "b", bytes_of(sender->options->topic));
    fields_add(&fields, "c", BYTES(TEMPLATE_TOPIC));
    fields_add_int(&fields, "d", NEW_TOPIC_QUEUES);
    fields_add_int(&fields, "e", queue->queue_id);
    fields_add_int(&fields, "f", 0); /* sysFlag */
    fields_add_int(&fields, "g", wall_ms());
    fields_add_int(&fields, "h", 0); /* flag */
    fields_add(&fields, "i", properties);
    fields_add(&fields, "m", batch ? BYTES("true") : BYTES("false"));
    sender->batches_on_wire++;
    client_call(remote_client(sender->remote, address),
                batch ? REQ_SEND_BATCH_MESSAGE : REQ_SEND_MESSAGE_V2, &fields, body,
                REMOTE_TIMEOUT_MS, answered, queue);
}

static void start_queue(struct send_queue *queue)
{
    const struct listed_group *group = group_list_find(&queue->sender->route, queue->broker_name);
    if (group && listed_master(group)) {
        send_batch(queue, listed_master(group));
        return;
    }
    struct error why;
    error_set(&why, "%s has no master (see 'gantry status')", queue->broker_name);
    why.system_code = CAUSE_GROUP_MISSING;
    retry_later(queue, &why);
}

bool sender_step(struct sender *sender, struct error *err)
{
    if (sender->route_is_stale) {
        remote_pause(sender->remote, RETRY_PAUSE_MS);
        remote_refresh_route(sender->remote, sender->options->topic, &sender->route);
        sender->route_is_stale = false;
    }
    for (size_t i = 0; i < sender->queue_count && !sender->failed; i++)
        if (sender->queues[i].entries.size && !sender->queues[i].sent_count)
            start_queue(&sender->queues[i]);

    /* After a failure, the answers still to come belong in the count. */
    while (sender->batches_on_wire) {
        loop_run_once(remote_loop(sender->remote), REMOTE_TIMEOUT_MS);
        if (!sender->failed)
            break;
    }
    if (sender->failed)
        *err = sender->failure;
    return !sender->failed;
}
