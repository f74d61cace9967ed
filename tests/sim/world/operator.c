/* What gantry promote and gantry recover do, step by step. */
#include "tests/sim/world/parts.h"

#define PATIENCE_MS 3000

static bool answers(const struct node *node)
{
    return node->decider && !node->paused;
}

static bool command(struct world *world, int index, enum ha_event_kind kind, int64_t term, int peer)
{
    struct node *node = &world->nodes[index];
    int reports = node->reports;
    unsigned boot = node->boot;
    if (!answers(node))
        return false;
    node_order(world, index, kind, term, peer);
    for (int ms = 0; ms < PATIENCE_MS && node->reports == reports && node->boot == boot; ms += 5)
        world_run(world, 5);
    return node->reports > reports && node->report_ok;
}

static int64_t next_term(const struct world *world)
{
    uint64_t term = 0;
    for (int i = 0; i < world->settings.nodes; i++)
        if (answers(&world->nodes[i]))
            term = MAX_OF(term, world->nodes[i].status->saved.promised.term);
    return (int64_t)term + 1;
}

/* Fences whoever answers, the master first. Returns the one with the greatest log, or NOBODY if
 * fewer than needed could be fenced. */
static int fence(struct world *world, int64_t term, int needed)
{
    int nodes = world->settings.nodes, first = MAX_OF(world_master(world), 0), best = NOBODY;
    struct epoch best_epoch = {0};
    uint64_t best_end = 0;
    for (int turn = 0; turn < nodes; turn++) {
        int i = (first + turn) % nodes;
        if (!command(world, i, EV_FENCE, term, NOBODY))
            continue;
        /* A node that is reseeding has let go of what it acknowledged. */
        const struct log_view *ends = &world->nodes[i].disk.ends;
        needed -= ends->appended >= ends->snapshot_end;
        struct history history = disk_history(&world->nodes[i].disk);
        int order = epoch_compare(history_last_epoch(&history), best_epoch);
        if (best == NOBODY || order > 0 || (order == 0 && history.end > best_end)) {
            best = i;
            best_epoch = history_last_epoch(&history);
            best_end = history.end;
        }
    }
    return needed > 0 ? NOBODY : best;
}

bool operator_promote(struct world *world, int node, void (*meddle)(struct world *))
{
    world_trace(world, node, "OPERATOR promote");
    int needed = world->settings.nodes - (int)world->settings.copies + 1, present = 0;
    for (int i = 0; i < world->settings.nodes; i++)
        present += answers(&world->nodes[i]);
    if (present < needed || !answers(&world->nodes[node]))
        return false;
    int64_t term = next_term(world);
    int best = fence(world, term, needed);
    if (best == NOBODY)
        return false;
    if (meddle)
        meddle(world);
    return command(world, node, EV_PROMOTE, term, best == node ? NOBODY : best);
}

bool operator_hand_over(struct world *world, int successor)
{
    world_trace(world, successor, "OPERATOR hand over to this node");
    int master = world_master(world);
    return master != NOBODY && command(world, master, EV_HAND_OVER, 0, successor);
}

bool operator_recover(struct world *world)
{
    world_trace(world, NOBODY, "OPERATOR recover");
    int64_t term = next_term(world);
    int best = fence(world, term, 1);
    return best != NOBODY && command(world, best, EV_RECOVER, term, NOBODY);
}
