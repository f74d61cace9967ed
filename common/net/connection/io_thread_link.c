/* A connection whose socket is on a network loop. The near connection, on the home loop, is its
 * owner's. The far one has the socket. Decoded input comes home in batches and output goes out
 * whole, both by letter, and the buffers of each become the other's spares. */
#include <stdatomic.h>

#include "common/memory.h"
#include "common/net/connection/state.h"
#include "common/net/loop_reads.h"
#include "common/net/network_loops.h"
#include "common/net/socket.h"

/* The far side stops reading while this much waits for the owner. */
#define WINDOW_BYTES (256u << 10)
#define INPUT_ITEM_BYTES (64u << 10)
/* Decoding about doubles a small frame. */
#define ITEM_BYTES_PER_BYTE 2

/* The start of a buffer; its items follow. */
struct input_item {
    STAILQ_ENTRY(input_item) link;
    size_t capacity;
    size_t start; /* Of the first unused item. */
    size_t end;
    bool awaited; /* The far side has paused until this is used. */
    bool certified;
};

struct input_batch {
    struct io_thread_link *io_thread_link;
    struct buffer open;
    size_t undecoded;
    size_t undelivered;
    bool tight;
};

/* Freed on the home loop, by the far side's last letter. */
struct io_thread_link {
    struct loop_channel *channel;
    struct budget *budget;
    const struct framing *framing;
    struct host remote;
    int fd;
    bool members_only;
    bool accepts_tls;

    struct connection *near; /* NULL once closed. */
    STAILQ_HEAD(, input_item) arrived;
    bool owes_resume;
    struct error *end; /* Told once the input before it is used. */

    atomic_size_t undelivered;
    atomic_size_t unsent; /* Falls only when the far side has drained. */

    struct connection *far;
    size_t taken; /* Since it last drained. */
    bool asked;
};

static void post_out(struct io_thread_link *io_thread_link, void (*open)(struct letter *))
{
    mailbox_post(io_thread_link->channel->outward,
                 &(struct letter){.open = open, .about = io_thread_link});
}

static void post_home(struct io_thread_link *io_thread_link, void (*open)(struct letter *),
                      void *item)
{
    mailbox_post(io_thread_link->channel->homeward,
                 &(struct letter){.open = open, .about = io_thread_link, .item = item});
}

/* Small answers are left out, as counting each would cost more than they hold. */
static void count_mailed(const struct io_thread_link *io_thread_link, size_t before, size_t after)
{
    if (before + after > PROMPT_OUTPUT_BYTES)
        budget_count_mailed_output(io_thread_link->budget, before, after);
}

/* Letters that the home loop opens. */

static void discard(struct io_thread_link *io_thread_link, struct input_item *input_item,
                    struct spares *spares)
{
    struct buffer memory = {(uint8_t *)input_item, 0, input_item->capacity};
    budget_count_input(io_thread_link->budget, memory.capacity, 0);
    atomic_fetch_sub(&io_thread_link->undelivered, memory.capacity);
    if (spares)
        spares_take_back(spares, &memory);
    buffer_free(&memory);
}

static void input_item_came(struct letter *letter)
{
    struct io_thread_link *io_thread_link = letter->about;
    struct input_item *input_item = letter->item;
    if (!io_thread_link->near) {
        discard(io_thread_link, input_item, NULL);
        return;
    }
    io_thread_link->near->security.certified = input_item->certified;
    STAILQ_INSERT_TAIL(&io_thread_link->arrived, input_item, link);
    io_thread_link_deliver(io_thread_link);
}

static void drain_came(struct letter *letter)
{
    const struct connection *near = ((struct io_thread_link *)letter->about)->near;
    if (near && near->events.drained)
        near->events.drained(near->arg);
}

static void end_came(struct letter *letter)
{
    struct io_thread_link *io_thread_link = letter->about;
    io_thread_link->end = letter->item;
    if (!io_thread_link->near)
        return;
    if (io_thread_link->near->paused && io_thread_link->end->system_code != 0) {
        connection_fail(io_thread_link->near, io_thread_link->end);
        return;
    }
    loop_defer(io_thread_link->near->loop, &io_thread_link->near->deliver_task);
    drain_came(letter);
}

static void farewell_came(struct letter *letter)
{
    struct io_thread_link *io_thread_link = letter->about;
    free(io_thread_link->end);
    free(io_thread_link);
}

/* The far connection's events. */

static void ship(struct input_batch *input_batch, bool awaited)
{
    struct io_thread_link *io_thread_link = input_batch->io_thread_link;
    struct input_item *input_item = (struct input_item *)(void *)input_batch->open.data;
    *input_item = (struct input_item){.capacity = input_batch->open.capacity,
                                      .start = sizeof *input_item,
                                      .end = input_batch->open.size,
                                      .awaited = awaited,
                                      .certified = connection_is_certified(io_thread_link->far)};
    input_batch->open = (struct buffer){0};
    budget_count_input(io_thread_link->budget, 0, input_item->capacity);
    atomic_fetch_add(&io_thread_link->undelivered, input_item->capacity);
    post_home(io_thread_link, input_item_came, input_item);
}

void *input_batch_add(struct input_batch *input_batch, size_t size)
{
    struct buffer *open = &input_batch->open;
    if (open->data && open->capacity - open->size < size)
        ship(input_batch, false);
    if (!open->data) {
        size_t likely = MIN_OF(ITEM_BYTES_PER_BYTE * input_batch->undecoded, INPUT_ITEM_BYTES);
        size_t capacity =
            sizeof(struct input_item) + (input_batch->tight ? size : MAX_OF(size, likely));
        if (!input_batch->tight)
            spares_lend(input_batch->io_thread_link->far->spares, open);
        if (open->capacity < capacity) {
            free(open->data);
            *open = (struct buffer){allocate(capacity), 0, capacity};
        }
        open->size = sizeof(struct input_item);
        input_batch->undelivered += open->capacity;
    }
    open->size += size;
    return open->data + open->size - size;
}

static size_t far_received(void *arg, uint8_t *data, size_t size)
{
    struct io_thread_link *io_thread_link = arg;
    struct input_batch input_batch = {.io_thread_link = io_thread_link,
                                      .undecoded = size,
                                      .undelivered = io_thread_link->undelivered,
                                      .tight = buffer_usage_is_tight(io_thread_link->far)};
    size_t window = input_batch.tight ? BUDGET_FREE_BYTES : WINDOW_BYTES;
    bool full = false;
    while (input_batch.undecoded > 0 && !full) {
        size_t used = io_thread_link->framing->decode(data + size - input_batch.undecoded,
                                                      input_batch.undecoded, &input_batch);
        if (used == 0)
            break;
        input_batch.undecoded -= used;
        full = input_batch.undelivered > window;
    }
    if (input_batch.open.data)
        ship(&input_batch, full);
    connection_pause(io_thread_link->far, full);
    return size - input_batch.undecoded;
}

static void far_drained(void *arg)
{
    struct io_thread_link *io_thread_link = arg;
    atomic_fetch_sub(&io_thread_link->unsent, io_thread_link->taken);
    io_thread_link->taken = 0;
    if (io_thread_link->asked)
        post_home(io_thread_link, drain_came, NULL);
    io_thread_link->asked = false;
}

static void far_closed(void *arg, const struct error *why)
{
    struct error *end = allocate(sizeof *end);
    *end = *why;
    post_home(arg, end_came, end);
}

/* Letters that the network loop opens. */

static void socket_came(struct letter *letter)
{
    static const struct connection_events events = {
        .received = far_received, .closed = far_closed, .drained = far_drained};
    struct io_thread_link *io_thread_link = letter->about;
    io_thread_link->far = connection_adopt(io_thread_link->channel->loop, io_thread_link->fd,
                                           &io_thread_link->remote);
    connection_set_events(io_thread_link->far, &events, io_thread_link);
    if (io_thread_link->accepts_tls)
        connection_accept_tls(io_thread_link->far, io_thread_link->members_only);
    connection_limit(io_thread_link->far, io_thread_link->budget, io_thread_link->framing);
}

static void output_came(struct letter *letter)
{
    struct io_thread_link *io_thread_link = letter->about;
    struct connection *far = io_thread_link->far;
    io_thread_link->taken += output_unsent_bytes(&letter->output);
    count_mailed(io_thread_link, output_heap_bytes(&letter->output), 0);
    output_append(&far->output, far->spares, &letter->output);
    if (output_heap_bytes(&far->output) > PROMPT_OUTPUT_BYTES)
        connection_flush(far);
    else
        connection_defer_flush(far);
}

static void question_came(struct letter *letter)
{
    struct io_thread_link *io_thread_link = letter->about;
    io_thread_link->asked = true;
    /* Output that cannot be written is dropped, and only reading on will find the end. */
    if (io_thread_link->taken == 0 || io_thread_link->far->write_error ||
        io_thread_link->far->broken)
        far_drained(io_thread_link);
}

static void resume_came(struct letter *letter)
{
    connection_pause(((struct io_thread_link *)letter->about)->far, false);
}

static void close_came(struct letter *letter)
{
    struct io_thread_link *io_thread_link = letter->about;
    connection_close(io_thread_link->far);
    post_home(io_thread_link, farewell_came, NULL);
}

/* The near connection's calls. */

void connection_move(struct connection *connection, struct network_loops *loops)
{
    struct io_thread_link *io_thread_link = allocate(sizeof *io_thread_link);
    *io_thread_link =
        (struct io_thread_link){.channel = network_loops_least_busy(loops),
                                .budget = connection->buffer_usage.budget,
                                .framing = connection->buffer_usage.framing,
                                .remote = connection->remote,
                                .fd = connection_detach(connection),
                                .members_only = connection->security.members_only,
                                .accepts_tls = connection->security.stage == STAGE_FIRST_BYTE,
                                .near = connection};
    STAILQ_INIT(&io_thread_link->arrived);
    io_thread_link->channel->connections++;
    connection->security.stage = STAGE_OPEN;
    connection->io_thread_link = io_thread_link;
    post_out(io_thread_link, socket_came);
}

void io_thread_link_flush(struct io_thread_link *io_thread_link)
{
    struct output *output = &io_thread_link->near->output;
    size_t size = output_unsent_bytes(output);
    if (size == 0)
        return;
    bool large = output_heap_bytes(output) > WINDOW_BYTES;
    atomic_fetch_add(&io_thread_link->unsent, size);
    count_mailed(io_thread_link, 0, output_heap_bytes(output));
    mailbox_post(io_thread_link->channel->outward,
                 &(struct letter){.open = output_came, .about = io_thread_link, .output = *output});
    *output = (struct output){0};
    if (large)
        mailbox_hurry(io_thread_link->channel->outward);
}

/* False if the owner closed the connection, or left some of the item. */
static bool deliver_first(struct io_thread_link *io_thread_link)
{
    struct spares *spares = io_thread_link->near->spares;
    /* Out of the list meanwhile, as a close empties that. */
    struct input_item *input_item = STAILQ_FIRST(&io_thread_link->arrived);
    STAILQ_REMOVE_HEAD(&io_thread_link->arrived, link);
    size_t used;
    bool open = connection_hand_in(io_thread_link->near, (uint8_t *)input_item + input_item->start,
                                   input_item->end - input_item->start, &used);
    input_item->start += used;
    if (open && input_item->start < input_item->end) {
        STAILQ_INSERT_HEAD(&io_thread_link->arrived, input_item, link);
        return false;
    }
    io_thread_link->owes_resume |= input_item->awaited;
    discard(io_thread_link, input_item, spares);
    return open;
}

void io_thread_link_deliver(struct io_thread_link *io_thread_link)
{
    struct connection *near = io_thread_link->near;
    while (!near->paused && !STAILQ_EMPTY(&io_thread_link->arrived))
        if (!deliver_first(io_thread_link))
            return;
    if (output_heap_bytes(&near->output) > PROMPT_OUTPUT_BYTES)
        io_thread_link_flush(io_thread_link);
    if (near->paused)
        return;
    if (io_thread_link->owes_resume)
        post_out(io_thread_link, resume_came);
    io_thread_link->owes_resume = false;
    if (io_thread_link->end && loop_has_had_its_share(near->loop))
        loop_postpone(near->loop, &near->deliver_task);
    else if (io_thread_link->end)
        connection_fail(near, io_thread_link->end);
}

void io_thread_link_pause(struct io_thread_link *io_thread_link)
{
    io_thread_link_flush(io_thread_link);
    post_out(io_thread_link, question_came);
}

size_t io_thread_link_unsent_bytes(const struct io_thread_link *io_thread_link)
{
    return io_thread_link->end
               ? 0
               : atomic_load_explicit(&io_thread_link->unsent, memory_order_relaxed);
}

void io_thread_link_close(struct io_thread_link *io_thread_link)
{
    for (struct input_item *input_item; (input_item = STAILQ_FIRST(&io_thread_link->arrived));) {
        STAILQ_REMOVE_HEAD(&io_thread_link->arrived, link);
        discard(io_thread_link, input_item, NULL);
    }
    io_thread_link->near = NULL;
    io_thread_link->channel->connections--;
    post_out(io_thread_link, close_came);
}
