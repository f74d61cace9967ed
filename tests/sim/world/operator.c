/* What gantry promote and gantry recover do, step by step. */
#include "ha/decide/succession.h"
#include "tests/sim/world/parts.h"

#define PATIENCE_MS 3000

static bool answers(const struct node *node)
{
    return node->decider && !node->paused;
}

static bool command(struct world *world, int index, struct ha_event event)
{
    struct node *node = &world->nodes[index];
    int reports = node->reports;
    unsigned boot = node->boot;
    if (!answers(node))
        return false;
    node_step(world, node, &event);
    for (int ms = 0; ms < PATIENCE_MS && node->reports == reports && node->boot == boot; ms += 5)
        world_run(world, 5);
    return node->reports > reports && node->report_ok;
}

static int64_t next_term(const struct world *world)
{
    uint64_t term = 0;
    for (int i = 0; i < world->settings.nodes; i++) {
        const struct decider_status *status = world->nodes[i].status;
        if (answers(&world->nodes[i]))
            term = MAX_OF(term, MAX_OF(status->saved.promised.term, status->record.epoch));
    }
    return (int64_t)term + 1;
}

/* Fences whoever answers, the master first. Returns the one with the greatest log, or NOBODY. */
static int fence(struct world *world, int64_t term)
{
    int nodes = world->settings.nodes, first = MAX_OF(world_master(world), 0), best = NOBODY;
    struct history kept = {0};
    uint64_t kept_confirm = 0;
    for (int turn = 0; turn < nodes; turn++) {
        int i = (first + turn) % nodes;
        if (!command(world, i, (struct ha_event){.kind = EV_FENCE, .term = term}))
            continue;
        struct history history = disk_history(&world->nodes[i].disk);
        uint64_t confirm = world->nodes[i].status->confirm;
        if (best == NOBODY ||
            witness_prefers(&world->nameservers.witness, &history, confirm, &kept, kept_confirm)) {
            best = i;
            kept = history;
            kept_confirm = confirm;
        }
    }
    return best;
}

struct promotion {
    int places[MAX_NODES]; /* The node at each place of the survey. The first is to lead. */
    size_t count;
    struct peer_seen seen[MAX_NODES];
    struct report reports[MAX_NODES];
    struct witness witness;
    struct succession plan;
};

static void survey(struct world *world, int target, struct promotion *promotion)
{
    promotion->count = 0;
    for (int turn = 0; turn < MAX_NODES; turn++) {
        const struct node *node = &world->nodes[(target + turn) % MAX_NODES];
        size_t at = promotion->count;
        if (!answers(node) || !node->settings.has_nameservers)
            continue;
        promotion->places[promotion->count++] = node->index;
        promotion->seen[at] = node_report(world, node, &promotion->reports[at]);
    }
    promotion->witness = world->nameservers.down ? (struct witness){0} : world->nameservers.witness;
    succession_plan(promotion->seen, promotion->count, &promotion->witness, &promotion->plan);
}

static bool takes_part(const struct promotion *promotion, size_t at, bool force)
{
    enum standing_in_succession standing = promotion->plan.standings[at];
    return standing == SUCCESSION_FOLLOWS || (force && standing == SUCCESSION_PARTED);
}

static void fence_place(struct world *world, struct promotion *promotion, size_t at, int64_t term)
{
    struct peer_seen *seen = &promotion->seen[at], before = *seen;
    int node = promotion->places[at];
    if (!command(world, node, (struct ha_event){.kind = EV_FENCE, .term = term}) ||
        !answers(&world->nodes[node])) {
        *seen = (struct peer_seen){before.address};
        return;
    }
    *seen = node_report(world, &world->nodes[node], &promotion->reports[at]);
    seen->leads = before.leads;
    seen->claims = before.claims;
}

static bool promote(struct world *world, int node, bool force, void (*meddle)(struct world *))
{
    struct promotion promotion;
    world_trace(world, node, "OPERATOR promote%s", force ? " --force" : "");
    if (!answers(&world->nodes[node]))
        return false;
    survey(world, node, &promotion);
    if (promotion.plan.doubt != DOUBT_NONE && !force) {
        world_trace(world, node, "refused: %s", promotion.plan.why.text);
        return false;
    }
    int64_t term = (int64_t)promotion.witness.epoch.term + 1;
    for (size_t at = 0; at < promotion.count; at++)
        if (takes_part(&promotion, at, force))
            term = MAX_OF(term, (int64_t)promotion.seen[at].hello->promised.term + 1);
    for (int masters = 1; masters >= 0; masters--)
        for (size_t at = 0; at < promotion.count; at++)
            if (promotion.seen[at].hello && promotion.seen[at].leads == masters &&
                takes_part(&promotion, at, force))
                fence_place(world, &promotion, at, term);
    if (!promotion.seen[0].hello)
        return false;
    succession_plan(promotion.seen, promotion.count, &promotion.witness, &promotion.plan);
    if (promotion.plan.doubt != DOUBT_NONE && !force)
        return false;
    if (meddle)
        meddle(world);
    const struct hello *source = promotion.seen[promotion.plan.source].hello;
    struct ha_event order = {.kind = EV_PROMOTE, .term = term, .lossy = force};
    if (promotion.plan.must_copy) {
        order.address = source->member.ha_address;
        order.offset = source->history.end;
    }
    return command(world, node, order);
}

bool operator_promote(struct world *world, int node, void (*meddle)(struct world *))
{
    return promote(world, node, false, meddle);
}

bool operator_force(struct world *world, int node)
{
    return promote(world, node, true, NULL);
}

bool operator_hand_over(struct world *world, int successor)
{
    world_trace(world, successor, "OPERATOR hand over to this node");
    int master = world_master(world);
    return master != NOBODY &&
           command(world, master,
                   (struct ha_event){.kind = EV_HAND_OVER,
                                     .address = world->nodes[successor].settings.ha_address});
}

bool operator_recover(struct world *world)
{
    world_trace(world, NOBODY, "OPERATOR recover");
    int64_t term = next_term(world);
    int best = fence(world, term);
    return best != NOBODY &&
           command(world, best, (struct ha_event){.kind = EV_RECOVER, .term = term});
}
