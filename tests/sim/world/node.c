/* A node's process: the driver that feeds its decider and carries out the effects. */
#include <inttypes.h>

#include "tests/sim/world/parts.h"

int node_at(const struct world *world, const char *ha_address)
{
    int index = ha_address[0] - 'a';
    INVARIANT(index >= 0 && (index < world->settings.nodes || index == OUTSIDER));
    return index;
}

static void append_epoch(struct world *world, struct node *node, const struct ha_effect *effect)
{
    if (world->epoch_count == MAX_EPOCHS) {
        world_violate(world, "elections never end");
        return;
    }
    check_new_epoch(world, node, effect->epoch);
    world->epochs[world->epoch_count] = (struct epoch_start){effect->epoch, 0, effect->lossy};
    disk_append_new(world, node, world->epoch_count++);
    node->answered = node->disk.ends.appended;
}

static void confirm(struct world *world, struct node *node, const struct ha_effect *effect)
{
    check_confirm(world, node, effect);
    if (node->role == HA_MASTER && effect->offset > node->answered) {
        world->answers[effect->outcome] += effect->offset - node->answered;
        node->answered = effect->offset;
    }
    disk_confirm(world, node, effect->offset);
}

static void log_text(struct world *world, struct node *node, const struct ha_effect *effect)
{
    world_trace(world, node->index, "%s%s", effect->ok ? "" : "warning: ", effect->text);
    if (!effect->ok)
        strncpy(node->warning, effect->text, sizeof node->warning - 1);
}

/* DO_APPEND is left to the network, which holds the bytes. */
static void carry_out(struct world *world, struct node *node, const struct ha_effect *effect)
{
    switch (effect->kind) {
    case DO_CONNECT:
    case DO_SEND:
    case DO_CLOSE:
    case DO_STREAM:
    case DO_APPEND:
        network_do(world, node, effect);
        break;
    case DO_APPEND_EPOCH:
        append_epoch(world, node, effect);
        break;
    case DO_CONFIRM:
        confirm(world, node, effect);
        break;
    case DO_SAVE:
    case DO_SYNC:
    case DO_COMPARE:
    case DO_TRUNCATE:
    case DO_RESEED:
        disk_start_job(world, node, effect);
        break;
    case DO_LOOKUP:
    case DO_READ_RECORD:
    case DO_SWAP_RECORD:
        nameservers_call(world, node, effect);
        break;
    case DO_LOG:
        log_text(world, node, effect);
        break;
    case DO_REPORT:
        world_trace(world, node->index, "reports: %s", effect->text);
        node->reports++;
        node->report_ok = effect->ok;
        break;
    case DO_DROP_PARTIAL:
    case DO_ABANDON:
    case DO_CHANGED:
    case DO_STOPPED:
        break;
    }
}

void node_end_process(struct world *world, struct node *node)
{
    decider_free(node->decider);
    node->decider = NULL;
    node->status = NULL;
    node->boot++;
    node->paused = node->calling = node->job_running = false;
    node->disk.writing = node->disk.syncing = false;
    world_retry_held(world);
}

static bool exit_cleanly(struct world *world, const struct happening *happening)
{
    struct node *node = &world->nodes[happening->node];
    struct log_view *ends = &node->disk.ends;
    if (!node->disk.failed) {
        ends->synced = ends->written = ends->appended;
        node->disk.evidence.clean_stop = true;
    }
    world_trace(world, node->index, "has stopped");
    network_hang_up(world, node, false);
    node_end_process(world, node);
    return true;
}

void node_step(struct world *world, struct node *node, const struct ha_event *event)
{
    const struct ha_effect *effects = NULL;
    struct log_view view = node_log_view(world, node);
    node->role = node->status->role;
    size_t count =
        decider_step(node->decider, world->now_ms + node->clock_ahead_ms, &view, event, &effects);
    world->steps++;
    for (size_t i = 0; i < count; i++) {
        world->digest = mix(world->digest + effects[i].kind + effects[i].offset + world->steps);
        carry_out(world, node, &effects[i]);
        if (effects[i].kind == DO_STOPPED)
            world_schedule(world, 1, (struct happening){exit_cleanly, node->index});
    }
}

static bool tick(struct world *world, const struct happening *happening)
{
    struct node *node = &world->nodes[happening->node];
    node_step(world, node, &(struct ha_event){.kind = EV_TICK});
    if (world_chance(world, 10)) {
        node_step(
            world, node,
            &(struct ha_event){.kind = EV_CONDITION, .condition = disk_condition(&node->disk)});
        network_carry_vitals(world, node);
    }
    if (world->settings.fixed_roles) {
        node_keep_list(world, node);
        if (epoch_compare(node->status->saved.promised, world->nameservers.witness.epoch) > 0)
            nameservers_register(world, node);
    }
    if (world->settings.async_flush && world_chance(world, 5))
        disk_flush(world, node, true);
    world_schedule(world, HA_TICK_MS + (int64_t)world_draw(world, 10), *happening);
    return true;
}

void node_start(struct world *world, int index)
{
    struct node *node = &world->nodes[index];
    struct disk *disk = &node->disk;
    if (node->decider)
        return;
    if (disk->failed)
        disk_cut(disk, disk->ends.synced);
    disk->failed = node->host_down = false;
    uint64_t checkpoint = MIN_OF(disk->ends.applied, disk->ends.synced);
    disk->ends.applied =
        node->settings.controller_mode ? MAX_OF(checkpoint, disk->ends.first) : disk->ends.appended;
    node->confirmed = disk->ends.applied;
    disk->evidence.seed = world_draw(world, UINT64_MAX);
    world_trace(world, index, "starts with %" PRIu64 " to %" PRIu64, disk->ends.first,
                disk->ends.appended);
    node->decider = decider_new(&node->settings, &disk->saved, &disk->evidence);
    node->status = decider_status(node->decider);
    disk->evidence.clean_stop = false;
    world_schedule(world, 0, (struct happening){tick, index});
    world_retry_held(world);
}

bool node_send(struct world *world, int index)
{
    struct node *node = &world->nodes[index];
    if (!node->decider || node->paused || node->disk.failed || node->disk.full ||
        !node->status->may_append)
        return false;
    disk_append_new(world, node, 0);
    return true;
}

void node_order(struct world *world, int index, enum ha_event_kind kind, int64_t term, int peer)
{
    struct node *node = &world->nodes[index];
    const char *address = peer == NOBODY ? NULL : world->nodes[peer].settings.ha_address;
    if (node->decider && !node->paused)
        node_step(world, node, &(struct ha_event){.kind = kind, .term = term, .address = address});
}
