/* A connection whose socket is on a network loop. The near connection, on the home loop, is its
 * owner's. The far one has the socket. Decoded input comes home in parcels and output goes out
 * whole, both by letter, and the buffers of each become the other's spares. */
#include <stdatomic.h>

#include "common/memory.h"
#include "common/net/connection/state.h"
#include "common/net/network_loops.h"
#include "common/net/socket.h"

/* The far side stops reading while this much waits for the owner. */
#define WINDOW_BYTES (256u << 10)
#define PARCEL_BYTES (64u << 10)
/* Decoding about doubles a small frame. */
#define ITEM_BYTES_PER_BYTE 2

/* The start of a buffer; its items follow. */
struct parcel {
    STAILQ_ENTRY(parcel) link;
    size_t capacity;
    size_t start; /* Of the first unused item. */
    size_t end;
    bool awaited; /* The far side has paused until this is used. */
    bool certified;
};

struct parcels {
    struct bridge *bridge;
    struct buffer open;
    size_t undecoded;
    size_t undelivered;
    bool tight;
};

/* Freed on the home loop, by the far side's last letter. */
struct bridge {
    struct lane *lane;
    struct budget *budget;
    const struct framing *framing;
    struct host remote;
    int fd;
    bool members_only;
    bool accepts_tls;

    struct connection *near; /* NULL once closed. */
    STAILQ_HEAD(, parcel) arrived;
    bool owes_resume;
    struct error *end; /* Told once the parcels before it are used. */

    atomic_size_t undelivered;
    atomic_size_t unsent; /* Falls only when the far side has drained. */

    struct connection *far;
    size_t taken; /* Since it last drained. */
    bool asked;
};

static void post_out(struct bridge *bridge, void (*open)(struct letter *))
{
    mailbox_post(bridge->lane->outward, &(struct letter){.open = open, .about = bridge});
}

static void post_home(struct bridge *bridge, void (*open)(struct letter *), void *item)
{
    mailbox_post(bridge->lane->homeward,
                 &(struct letter){.open = open, .about = bridge, .item = item});
}

/* Small answers are left out, as counting each would cost more than they hold. */
static void count_mailed(const struct bridge *bridge, size_t before, size_t after)
{
    if (before + after > PROMPT_OUTPUT_BYTES)
        budget_count_mailed_output(bridge->budget, before, after);
}

/* Letters that the home loop opens. */

static void discard(struct bridge *bridge, struct parcel *parcel, struct spares *spares)
{
    struct buffer memory = {(uint8_t *)parcel, 0, parcel->capacity};
    budget_count_input(bridge->budget, memory.capacity, 0);
    atomic_fetch_sub(&bridge->undelivered, memory.capacity);
    if (spares)
        spares_take_back(spares, &memory);
    buffer_free(&memory);
}

static void parcel_came(struct letter *letter)
{
    struct bridge *bridge = letter->about;
    struct parcel *parcel = letter->item;
    if (!bridge->near) {
        discard(bridge, parcel, NULL);
        return;
    }
    bridge->near->security.certified = parcel->certified;
    STAILQ_INSERT_TAIL(&bridge->arrived, parcel, link);
    bridge_deliver(bridge);
}

static void drain_came(struct letter *letter)
{
    const struct connection *near = ((struct bridge *)letter->about)->near;
    if (near && near->events.drained)
        near->events.drained(near->arg);
}

static void end_came(struct letter *letter)
{
    struct bridge *bridge = letter->about;
    bridge->end = letter->item;
    if (!bridge->near)
        return;
    if (bridge->near->paused && bridge->end->system_code != 0) {
        connection_fail(bridge->near, bridge->end);
        return;
    }
    loop_defer(bridge->near->loop, &bridge->near->deliver_task);
    drain_came(letter);
}

static void farewell_came(struct letter *letter)
{
    struct bridge *bridge = letter->about;
    free(bridge->end);
    free(bridge);
}

/* The far connection's events. */

static void ship(struct parcels *parcels, bool awaited)
{
    struct bridge *bridge = parcels->bridge;
    struct parcel *parcel = (struct parcel *)(void *)parcels->open.data;
    *parcel = (struct parcel){.capacity = parcels->open.capacity,
                              .start = sizeof *parcel,
                              .end = parcels->open.size,
                              .awaited = awaited,
                              .certified = connection_is_certified(bridge->far)};
    parcels->open = (struct buffer){0};
    budget_count_input(bridge->budget, 0, parcel->capacity);
    atomic_fetch_add(&bridge->undelivered, parcel->capacity);
    post_home(bridge, parcel_came, parcel);
}

void *parcels_add(struct parcels *parcels, size_t size)
{
    struct buffer *open = &parcels->open;
    if (open->data && open->capacity - open->size < size)
        ship(parcels, false);
    if (!open->data) {
        size_t likely = MIN_OF(ITEM_BYTES_PER_BYTE * parcels->undecoded, PARCEL_BYTES);
        size_t capacity = sizeof(struct parcel) + (parcels->tight ? size : MAX_OF(size, likely));
        if (!parcels->tight)
            spares_lend(parcels->bridge->far->spares, open);
        if (open->capacity < capacity) {
            free(open->data);
            *open = (struct buffer){allocate(capacity), 0, capacity};
        }
        open->size = sizeof(struct parcel);
        parcels->undelivered += open->capacity;
    }
    open->size += size;
    return open->data + open->size - size;
}

static size_t far_received(void *arg, uint8_t *data, size_t size)
{
    struct bridge *bridge = arg;
    struct parcels parcels = {.bridge = bridge,
                              .undecoded = size,
                              .undelivered = bridge->undelivered,
                              .tight = holdings_are_tight(bridge->far)};
    size_t window = parcels.tight ? BUDGET_FREE_BYTES : WINDOW_BYTES;
    bool full = false;
    while (parcels.undecoded > 0 && !full) {
        size_t used =
            bridge->framing->decode(data + size - parcels.undecoded, parcels.undecoded, &parcels);
        if (used == 0)
            break;
        parcels.undecoded -= used;
        full = parcels.undelivered > window;
    }
    if (parcels.open.data)
        ship(&parcels, full);
    connection_pause(bridge->far, full);
    return size - parcels.undecoded;
}

static void far_drained(void *arg)
{
    struct bridge *bridge = arg;
    atomic_fetch_sub(&bridge->unsent, bridge->taken);
    bridge->taken = 0;
    if (bridge->asked)
        post_home(bridge, drain_came, NULL);
    bridge->asked = false;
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
    struct bridge *bridge = letter->about;
    bridge->far = connection_adopt(bridge->lane->loop, bridge->fd, &bridge->remote);
    connection_set_events(bridge->far, &events, bridge);
    if (bridge->accepts_tls)
        connection_accept_tls(bridge->far, bridge->members_only);
    connection_limit(bridge->far, bridge->budget, bridge->framing);
}

static void output_came(struct letter *letter)
{
    struct bridge *bridge = letter->about;
    struct connection *far = bridge->far;
    bridge->taken += output_unsent_bytes(&letter->output);
    count_mailed(bridge, output_heap_bytes(&letter->output), 0);
    output_append(&far->output, far->spares, &letter->output);
    if (output_heap_bytes(&far->output) > PROMPT_OUTPUT_BYTES)
        connection_flush(far);
    else
        connection_defer_flush(far);
}

static void question_came(struct letter *letter)
{
    struct bridge *bridge = letter->about;
    bridge->asked = true;
    /* Output that cannot be written is dropped, and only reading on will find the end. */
    if (bridge->taken == 0 || bridge->far->write_error || bridge->far->broken)
        far_drained(bridge);
}

static void resume_came(struct letter *letter)
{
    connection_pause(((struct bridge *)letter->about)->far, false);
}

static void close_came(struct letter *letter)
{
    struct bridge *bridge = letter->about;
    connection_close(bridge->far);
    post_home(bridge, farewell_came, NULL);
}

/* The near connection's calls. */

void connection_move(struct connection *connection, struct network_loops *loops)
{
    struct bridge *bridge = allocate(sizeof *bridge);
    *bridge = (struct bridge){.lane = network_loops_least_busy(loops),
                              .budget = connection->holdings.budget,
                              .framing = connection->holdings.framing,
                              .remote = connection->remote,
                              .fd = connection_detach(connection),
                              .members_only = connection->security.members_only,
                              .accepts_tls = connection->security.stage == STAGE_FIRST_BYTE,
                              .near = connection};
    STAILQ_INIT(&bridge->arrived);
    bridge->lane->connections++;
    connection->security.stage = STAGE_OPEN;
    connection->bridge = bridge;
    post_out(bridge, socket_came);
}

void bridge_flush(struct bridge *bridge)
{
    struct output *output = &bridge->near->output;
    size_t size = output_unsent_bytes(output);
    if (size == 0)
        return;
    bool large = output_heap_bytes(output) > WINDOW_BYTES;
    atomic_fetch_add(&bridge->unsent, size);
    count_mailed(bridge, 0, output_heap_bytes(output));
    mailbox_post(bridge->lane->outward,
                 &(struct letter){.open = output_came, .about = bridge, .output = *output});
    *output = (struct output){0};
    if (large)
        mailbox_hurry(bridge->lane->outward);
}

/* False if the owner closed the connection, or left some of the parcel. */
static bool deliver_first(struct bridge *bridge)
{
    struct spares *spares = bridge->near->spares;
    /* Out of the list meanwhile, as a close empties that. */
    struct parcel *parcel = STAILQ_FIRST(&bridge->arrived);
    STAILQ_REMOVE_HEAD(&bridge->arrived, link);
    size_t used;
    bool open = connection_hand_in(bridge->near, (uint8_t *)parcel + parcel->start,
                                   parcel->end - parcel->start, &used);
    parcel->start += used;
    if (open && parcel->start < parcel->end) {
        STAILQ_INSERT_HEAD(&bridge->arrived, parcel, link);
        return false;
    }
    bridge->owes_resume |= parcel->awaited;
    discard(bridge, parcel, spares);
    return open;
}

void bridge_deliver(struct bridge *bridge)
{
    struct connection *near = bridge->near;
    while (!near->paused && !STAILQ_EMPTY(&bridge->arrived))
        if (!deliver_first(bridge))
            return;
    if (output_heap_bytes(&near->output) > PROMPT_OUTPUT_BYTES)
        bridge_flush(bridge);
    if (near->paused)
        return;
    if (bridge->owes_resume)
        post_out(bridge, resume_came);
    bridge->owes_resume = false;
    if (bridge->end)
        connection_fail(near, bridge->end);
}

void bridge_pause(struct bridge *bridge)
{
    bridge_flush(bridge);
    post_out(bridge, question_came);
}

size_t bridge_unsent_bytes(const struct bridge *bridge)
{
    return bridge->end ? 0 : atomic_load_explicit(&bridge->unsent, memory_order_relaxed);
}

void bridge_close(struct bridge *bridge)
{
    for (struct parcel *parcel; (parcel = STAILQ_FIRST(&bridge->arrived));) {
        STAILQ_REMOVE_HEAD(&bridge->arrived, link);
        discard(bridge, parcel, NULL);
    }
    bridge->near = NULL;
    bridge->lane->connections--;
    post_out(bridge, close_came);
}
