/* What can go wrong. */
#include "tests/sim/world/parts.h"

static void end_abruptly(struct world *world, struct node *node, bool silently)
{
    if (!node->decider)
        return;
    disk_abort_job(world, node);
    disk_cut(&node->disk, node->disk.ends.written);
    network_hang_up(world, node, silently);
    node_end_process(world, node);
}

static void note_damage(struct world *world, struct node *node)
{
    node->damaged = true;
    world->confirmed_log_void |= world->settings.fixed_roles;
}

void fault_kill(struct world *world, int node)
{
    world_trace(world, node, "FAULT kill -9");
    end_abruptly(world, &world->nodes[node], false);
    check_electable(world);
}

void fault_power_cut(struct world *world, int index, bool torn)
{
    struct node *node = &world->nodes[index];
    struct disk *disk = &node->disk;
    world_trace(world, index, "FAULT power cut%s", torn ? ", torn tail" : "");
    end_abruptly(world, node, true);
    disk_cut(disk,
             disk->ends.synced + world_draw(world, disk->ends.written - disk->ends.synced + 1));
    disk->ends.synced = disk->ends.written;
    disk->evidence.rebooted = node->host_down = true;
    disk->evidence.torn_tail |= torn;
    if (!node->settings.sync_flush)
        note_damage(world, node);
    check_electable(world);
}

void fault_wipe(struct world *world, int index)
{
    struct node *node = &world->nodes[index];
    world_trace(world, index, "FAULT wipe");
    end_abruptly(world, node, false);
    node->disk.ends.snapshot_end = 0;
    disk_cut(&node->disk, 0);
    node->disk.saved = (struct saved_state){0};
    node->disk.evidence = (struct boot_facts){0};
    note_damage(world, node);
}

void fault_rot(struct world *world, int index, uint64_t records, bool below_marker)
{
    struct node *node = &world->nodes[index];
    struct disk *disk = &node->disk;
    world_trace(world, index, "FAULT damage %s the marker", below_marker ? "below" : "above");
    end_abruptly(world, node, false);
    disk_cut(disk, disk->ends.appended - MIN_OF(records, disk->ends.appended - disk->ends.first));
    *(below_marker ? &disk->evidence.lost_bytes : &disk->evidence.torn_tail) = true;
    note_damage(world, node);
}

static bool report_disk_error(struct world *world, const struct happening *happening)
{
    struct node *node = &world->nodes[happening->node];
    node_step(world, node, &(struct ha_event){.kind = EV_STORAGE_FAULT, .text = "EIO"});
    return true;
}

void fault_disk_error(struct world *world, int index)
{
    struct node *node = &world->nodes[index];
    if (!node->decider)
        return;
    world_trace(world, index, "FAULT disk error");
    node->disk.failed = node->disk.evidence.lost_bytes = true;
    note_damage(world, node);
    world_schedule(world, 0, (struct happening){report_disk_error, index});
}

void fault_stall_disk(struct world *world, int node, bool stalled)
{
    world_trace(world, node, stalled ? "FAULT disk stalls" : "disk works");
    world->nodes[node].disk.stalled = stalled;
    world_retry_held(world);
}

void fault_slow_disk(struct world *world, int node, int64_t sync_ms)
{
    world_trace(world, node, "%s: a sync takes %d ms more", sync_ms ? "FAULT slow disk" : "disk",
                (int)sync_ms);
    world->nodes[node].disk.slow_ms = sync_ms;
}

void fault_fill_disk(struct world *world, int node, bool full)
{
    world_trace(world, node, full ? "FAULT disk is full" : "disk has room");
    world->nodes[node].disk.full = full;
}

void fault_pause(struct world *world, int node, bool paused)
{
    world_trace(world, node, paused ? "FAULT pause" : "resumes");
    world->nodes[node].paused = paused && world->nodes[node].decider;
    world_retry_held(world);
}

void fault_cut(struct world *world, int from, int to, bool cut)
{
    world_trace(world, NOBODY, "%s %c to %c", cut ? "FAULT cut" : "mend",
                from == NAMESERVERS ? 'N' : 'A' + from, to == NAMESERVERS ? 'N' : 'A' + to);
    world->cut[from][to] = cut;
    world_retry_held(world);
}

void fault_isolate(struct world *world, int node, bool cut)
{
    world_trace(world, node, cut ? "FAULT cut from the other nodes" : "reaches the other nodes");
    for (int other = 0; other < MAX_NODES; other++)
        world->cut[node][other] = world->cut[other][node] = cut;
    world_retry_held(world);
}

void fault_hold_swaps(struct world *world, bool held)
{
    world_trace(world, NOBODY, held ? "FAULT swaps are held" : "swaps go through");
    world->nameservers.hold_swaps = held;
    world_retry_held(world);
}

void fault_expire(struct world *world, int index)
{
    struct node *node = &world->nodes[index];
    struct log_view *ends = &node->disk.ends;
    if (node->job_running)
        return;
    world_trace(world, index, "retention");
    ends->first = MAX_OF(ends->first, MIN_OF(ends->applied, ends->synced));
}

void fault_heal(struct world *world)
{
    world_trace(world, NOBODY, "HEAL");
    memset(world->cut, 0, sizeof world->cut);
    struct nameservers *nameservers = &world->nameservers;
    nameservers->down = nameservers->hold_swaps = nameservers->drop_replies = false;
    for (int i = 0; i < world->settings.nodes; i++) {
        struct node *node = &world->nodes[i];
        node->paused = node->disk.stalled = node->disk.full = node->disk.unreadable = false;
        node->disk.slow_ms = 0;
        if (node->disk.failed)
            end_abruptly(world, node, false);
        node_start(world, i);
    }
    world_retry_held(world);
}
