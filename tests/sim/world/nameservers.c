/* The nameservers, as one linearizable store whose requests and replies can be late or lost. */
#include <inttypes.h>

#include "common/memory.h"
#include "tests/sim/world/parts.h"

#define DEADLINE_MS 250
#define HEARD_MS 1500

struct request {
    enum ha_effect_kind kind;
    int node;
    unsigned boot;
    unsigned call;
    uint64_t base_version;
    struct applicant applicant;
    struct group_record record;
};

struct reply {
    struct ha_event event;
    struct group_record record;
    struct witness witness;
    struct applicant applicants[MAX_NODES];
};

struct lookup_reply {
    struct ha_event event;
    struct group_seen group;
    struct witness witness;
    struct peer_seen peers[MAX_NODES];
    struct report reports[MAX_NODES];
};

static bool answer(struct world *world, const struct happening *happening)
{
    struct node *node = &world->nodes[happening->node];
    const struct ha_event *event = happening->data; /* Either reply begins with it. */
    if (!node->calling || node->call != happening->a)
        return true;
    node->calling = false;
    node_step(world, node, event ? event : &(struct ha_event){.kind = EV_NO_ANSWER});
    return true;
}

static void swap(struct world *world, const struct request *request)
{
    struct group_record *record = &world->nameservers.record;
    if (record->version != request->base_version)
        return;
    struct group_record before = *record;
    *record = request->record;
    char set[HA_MAX_MEMBERS + 1] = "";
    for (size_t i = 0; i < record->member_count; i++)
        set[i] = record->members[i].address[0];
    world_trace(world, NOBODY, "record %" PRIu64 " by %c: epoch %" PRIu64 ", set %s",
                record->version, 'A' + request->node, record->epoch, set);
    check_swap(world, &before);
}

static bool was_heard(const struct world *world, int node)
{
    return world->now_ms - world->nameservers.heard_ms[node] < HEARD_MS;
}

static void describe_record(struct world *world, struct reply *reply)
{
    const struct nameservers *nameservers = &world->nameservers;
    const struct group_record *record = &nameservers->record;
    reply->event = (struct ha_event){.kind = EV_RECORD_SEEN, .applicants = reply->applicants};
    if (record->version) {
        reply->record = *record;
        reply->event.record = &reply->record;
        reply->witness = nameservers->witness;
        reply->event.witness = &reply->witness;
        const struct member *master = group_record_member(record, record->master_id);
        reply->event.master_heard = was_heard(world, node_at(world, master->ha_address));
        return;
    }
    for (int i = 0; i < MAX_NODES; i++)
        if (was_heard(world, i))
            reply->applicants[reply->event.applicant_count++] = nameservers->applicants[i];
}

static struct lookup_reply *look_up(struct world *world, int asker)
{
    struct lookup_reply *reply = allocate(sizeof *reply);
    reply->event = (struct ha_event){.kind = EV_MASTER_SEEN, .group = &reply->group};
    reply->group = (struct group_seen){reply->peers};
    if (!world->nodes[asker].settings.has_nameservers)
        return reply;
    nameservers_register(world, &world->nodes[asker]);
    reply->witness = world->nameservers.witness;
    reply->group.witness = &reply->witness;
    for (int i = 0; i < MAX_NODES; i++) {
        const struct node *peer = &world->nodes[i];
        if (i != asker && peer->decider && peer->settings.has_nameservers && !peer->paused &&
            !world->cut[i][asker] && !world->cut[asker][i])
            reply->peers[reply->group.count++] = node_report(world, peer, &reply->reports[i]);
    }
    return reply;
}

static bool serve(struct world *world, const struct happening *happening)
{
    const struct request *request = happening->data;
    struct nameservers *nameservers = &world->nameservers;
    bool swapping = request->kind == DO_SWAP_RECORD;
    if (swapping && nameservers->hold_swaps)
        return false;
    if (nameservers->down)
        return true;
    if (request->kind != DO_LOOKUP) {
        nameservers->applicants[request->node] = request->applicant;
        nameservers->heard_ms[request->node] = world->now_ms;
    }
    if (swapping)
        swap(world, request);
    if (world->nodes[request->node].boot != request->boot ||
        world->cut[NAMESERVERS][request->node] || (swapping && nameservers->drop_replies) ||
        world_chance(world, world->settings.unsure_percent))
        return true;
    void *reply =
        request->kind == DO_LOOKUP ? look_up(world, request->node) : allocate(sizeof(struct reply));
    if (request->kind != DO_LOOKUP)
        describe_record(world, reply);
    world_schedule(
        world, world_latency(world),
        (struct happening){answer, request->node, .a = request->call, .data = reply, true});
    return true;
}

void nameservers_call(struct world *world, struct node *node, const struct ha_effect *effect)
{
    if (node->calling)
        world_violate(world, "%c makes two nameserver calls at once", 'A' + node->index);
    node->calling = true;
    node->call++;
    world_schedule(world, DEADLINE_MS, (struct happening){answer, node->index, .a = node->call});
    if (world->cut[node->index][NAMESERVERS])
        return;
    if (effect->kind == DO_READ_RECORD)
        nameservers_register(world, node);
    struct request *request = allocate(sizeof *request);
    request->kind = effect->kind;
    request->node = node->index;
    request->boot = node->boot;
    request->call = node->call;
    request->base_version = effect->base_version;
    if (effect->applicant)
        request->applicant = *effect->applicant;
    if (effect->record)
        request->record = *effect->record;
    int64_t delay_ms = world_chance(world, world->settings.unsure_percent)
                           ? (int64_t)world_draw(world, 3000)
                           : world_latency(world);
    world_schedule(world, delay_ms, (struct happening){serve, NOBODY, .data = request, true});
}

void nameservers_register(struct world *world, const struct node *node)
{
    struct nameservers *nameservers = &world->nameservers;
    if (nameservers->down || world->cut[node->index][NAMESERVERS] || !node->decider ||
        node->status->role != HA_MASTER || !node->settings.has_nameservers)
        return;
    struct witness told;
    struct log_view view = node_log_view(world, node);
    decider_testify(node->decider, &view, &told);
    if (witness_judge(&nameservers->witness, &told, bytes_of(node->settings.address), true) ==
        TESTIMONY_ACCEPTED)
        nameservers->witness = told;
}
