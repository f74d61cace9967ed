/* Links that behave as TCP does: in order, and held up rather than lost while the path is cut. */
#include <inttypes.h>

#include "common/memory.h"
#include "tests/sim/world/parts.h"

#define DATA_ENTRIES 16

struct packet {
    struct packet *next;
    enum {
        PACKET_MESSAGE,
        PACKET_CLOSE,
        PACKET_REFUSED,
    } kind;
    struct message message;
    uint64_t value_before; /* The sender's, at the offset of DATA. */
    struct entry entries[DATA_ENTRIES];
    struct greeting *greeting;
};

struct greeting {
    struct hello hello;
    char text[320];
    struct epoch_start epochs[];
};

struct end {
    int node;
    link_id link;
    bool open;
    bool streaming;
    uint64_t streamed;
    struct packet *inbox; /* On their way to this end. */
    struct packet **inbox_tail;
    const struct packet *delivering;
};

/* End 0 made the call. */
struct connection {
    struct connection *next;
    struct end ends[2];
    bool arrived;
    unsigned in_flight;
};

static void free_packet(struct packet *packet)
{
    free(packet->greeting);
    free(packet);
}

static bool deliver(struct world *world, const struct happening *happening);

static struct packet *post(struct world *world, struct connection *connection, int to)
{
    struct packet *packet = allocate(sizeof *packet);
    packet->next = NULL;
    packet->kind = PACKET_MESSAGE;
    packet->greeting = NULL;
    *connection->ends[to].inbox_tail = packet;
    connection->ends[to].inbox_tail = &packet->next;
    connection->in_flight++;
    world_schedule(world, world_latency(world),
                   (struct happening){deliver, NOBODY, .a = (uint64_t)to, .data = connection});
    return packet;
}

static void accept_call(struct world *world, struct connection *connection)
{
    struct end *end = &connection->ends[1];
    struct node *node = &world->nodes[end->node];
    connection->arrived = true;
    end->open = node->decider;
    end->link = (node->last_link += 2) + 1;
    if (!end->open)
        post(world, connection, 0)->kind = PACKET_REFUSED;
}

static void hand_in(struct world *world, struct end *end, const struct packet *packet)
{
    struct ha_event event = {.kind = EV_MESSAGE, .link = end->link, .message = &packet->message};
    if (packet->kind != PACKET_MESSAGE) {
        end->open = false;
        event.kind = EV_LINK_DOWN;
        event.refused = packet->kind == PACKET_REFUSED;
        event.text = event.refused ? "connection refused" : NULL;
    }
    end->delivering = packet;
    node_step(world, &world->nodes[end->node], &event);
}

static bool deliver(struct world *world, const struct happening *happening)
{
    struct connection *connection = happening->data;
    int to = (int)happening->a;
    struct end *end = &connection->ends[to], *other = &connection->ends[!to];
    const struct node *node = &world->nodes[end->node];
    if (world->cut[other->node][end->node] || node->paused || node->host_down)
        return false;
    if (!connection->arrived)
        accept_call(world, connection);
    struct packet *packet = end->inbox;
    end->inbox = packet->next;
    if (!end->inbox)
        end->inbox_tail = &end->inbox;
    if (end->open && node->disk.full && packet->kind == PACKET_MESSAGE &&
        packet->message.kind == MSG_DATA) {
        packet->kind = PACKET_CLOSE;
        post(world, connection, !to)->kind = PACKET_CLOSE;
    }
    if (end->open)
        hand_in(world, end, packet);
    else if (packet->kind == PACKET_MESSAGE && other->open)
        post(world, connection, !to)->kind = PACKET_CLOSE;
    free_packet(packet);
    connection->in_flight--;
    return true;
}

static struct connection *find(struct world *world, const struct node *node, link_id link)
{
    for (struct connection *at = world->connections; at; at = at->next) {
        const struct end *end = &at->ends[link % 2];
        if (end->open && end->node == node->index && end->link == link)
            return at;
    }
    return NULL;
}

static void sweep(struct world *world)
{
    for (struct connection **at = &world->connections; *at;) {
        struct connection *connection = *at;
        if (connection->in_flight || connection->ends[0].open || connection->ends[1].open) {
            at = &connection->next;
        } else {
            *at = connection->next;
            free(connection);
        }
    }
}

static void call(struct world *world, struct node *node, const struct ha_effect *effect)
{
    sweep(world);
    struct connection *connection = NEW(struct connection);
    connection->ends[0] = (struct end){node->index, effect->link, .open = true};
    connection->ends[1].node = node_at(world, effect->address);
    for (int i = 0; i < 2; i++)
        connection->ends[i].inbox_tail = &connection->ends[i].inbox;
    connection->next = world->connections;
    world->connections = connection;
}

static void fill(struct packet *packet, const struct message *message)
{
    packet->message = *message;
    if (!message->hello)
        return;
    const struct history *history = &message->hello->history;
    size_t table_bytes = history->count * sizeof *history->epochs;
    struct greeting *greeting = packet->greeting = allocate(sizeof *greeting + table_bytes);
    greeting->hello = *message->hello;
    greeting->hello.history.epochs = memcpy(greeting->epochs, history->epochs, table_bytes);
    packet->message.hello = &greeting->hello;
    if (message->text) {
        strncpy(greeting->text, message->text, sizeof greeting->text - 1);
        greeting->text[sizeof greeting->text - 1] = '\0';
        packet->message.text = greeting->text;
    }
}

static void close_end(struct world *world, struct connection *connection, int side, bool silently)
{
    connection->ends[side].open = false;
    if (!silently)
        post(world, connection, !side)->kind = PACKET_CLOSE;
}

static void pump(struct world *world, struct node *node, struct connection *connection)
{
    struct end *end = &connection->ends[1];
    const struct disk *disk = &node->disk;
    while (end->streamed < disk->ends.written) {
        uint64_t most = 1 + world_draw(world, DATA_ENTRIES);
        uint64_t size = MIN_OF(disk->ends.written - end->streamed, most);
        struct packet *packet = post(world, connection, 0);
        packet->message = (struct message){
            .kind = MSG_DATA,
            .epoch = node->status->saved.promised,
            .offset = end->streamed,
            .size = size,
            .confirm = confirm_to_announce(node->status),
        };
        packet->value_before = disk_value_before(disk, end->streamed);
        memcpy(packet->entries, &disk->entries[end->streamed], size * sizeof(struct entry));
        end->streamed += size;
    }
}

void network_pump(struct world *world, struct node *node)
{
    for (struct connection *at = world->connections; at; at = at->next)
        if (at->ends[1].node == node->index && at->ends[1].open && at->ends[1].streaming)
            pump(world, node, at);
}

void network_carry_vitals(struct world *world, struct node *node)
{
    struct ha_event events[MAX_NODES];
    size_t count = 0;
    for (struct connection *at = world->connections; at && count < MAX_NODES; at = at->next) {
        const struct node *slave = &world->nodes[at->ends[0].node];
        if (at->ends[1].node == node->index && at->ends[1].open && at->ends[0].open &&
            !slave->paused && !world->cut[slave->index][node->index])
            events[count++] = (struct ha_event){.kind = EV_CONDITION,
                                                .link = at->ends[1].link,
                                                .condition = disk_condition(&slave->disk)};
    }
    for (size_t i = 0; i < count; i++)
        node_step(world, node, &events[i]);
}

static void take_data(struct world *world, struct node *node, const struct packet *packet)
{
    uint64_t end = node->disk.ends.appended;
    if (packet->message.offset != end ||
        packet->value_before != disk_value_before(&node->disk, end))
        world_violate(world, "I3: at %" PRIu64 ", the log of %c is no prefix of its master's", end,
                      'A' + node->index);
    for (uint64_t i = 0; i < packet->message.size; i++)
        disk_append(world, node, packet->entries[i]);
}

void network_do(struct world *world, struct node *node, const struct ha_effect *effect)
{
    if (effect->kind == DO_CONNECT) {
        call(world, node, effect);
        return;
    }
    struct connection *connection = find(world, node, effect->link);
    if (!connection)
        return;
    int side = (int)(effect->link % 2);
    struct end *end = &connection->ends[side];
    if (effect->kind == DO_SEND) {
        fill(post(world, connection, !side), &effect->message);
    } else if (effect->kind == DO_CLOSE) {
        close_end(world, connection, side, false);
    } else if (effect->kind == DO_APPEND) {
        take_data(world, node, end->delivering);
    } else {
        end->streaming = true;
        end->streamed = effect->offset;
        pump(world, node, connection);
    }
}

void network_hang_up(struct world *world, struct node *node, bool silently)
{
    for (struct connection *at = world->connections; at; at = at->next)
        for (int side = 0; side < 2; side++)
            if (at->ends[side].node == node->index && at->ends[side].open)
                close_end(world, at, side, silently);
}

struct node *network_peer(struct world *world, const struct node *node, link_id link)
{
    const struct connection *connection = find(world, node, link);
    if (!connection || !connection->ends[1].open)
        return NULL;
    return &world->nodes[connection->ends[1].node];
}

void network_free(struct world *world)
{
    for (struct connection *at = world->connections; at; at = at->next) {
        for (int side = 0; side < 2; side++) {
            for (struct packet *packet = at->ends[side].inbox, *next; packet; packet = next) {
                next = packet->next;
                free_packet(packet);
            }
            at->ends[side].open = false;
        }
        at->in_flight = 0;
    }
    sweep(world);
}
