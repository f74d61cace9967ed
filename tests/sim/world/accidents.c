/* Stores and records that come back from the past, and nodes that do not belong. */
#include "common/memory.h"
#include "tests/sim/world/parts.h"

struct snapshot {
    struct snapshot *next;
    int node;
    struct disk disk;
};

static void copy_store(struct disk *to, const struct disk *from)
{
    memcpy(to->entries, from->entries, from->ends.appended * sizeof *to->entries);
    memcpy(to->epochs, from->epochs, sizeof to->epochs);
    to->ends = from->ends;
    to->ends.epochs = to->epochs;
    to->snapshot_value = from->snapshot_value;
    to->saved = from->saved;
    to->evidence = from->evidence;
    to->failed = false;
    disk_cut(to, from->failed ? from->ends.synced : from->ends.written);
    to->ends.synced = to->ends.written;
}

const struct snapshot *snapshot_take(struct world *world, int node)
{
    world_trace(world, node, "OPERATOR snapshot");
    const struct disk *disk = &world->nodes[node].disk;
    struct snapshot *snapshot = NEW(struct snapshot);
    snapshot->node = node;
    snapshot->disk.entries = reallocate(NULL, disk->ends.appended + 1, sizeof(struct entry));
    copy_store(&snapshot->disk, disk);
    snapshot->next = world->snapshots;
    return world->snapshots = snapshot;
}

void snapshots_free(struct world *world)
{
    for (struct snapshot *at = world->snapshots, *next; at; at = next) {
        next = at->next;
        free(at->disk.entries);
        free(at);
    }
}

void accident_restore(struct world *world, int index, const struct snapshot *snapshot,
                      bool with_state)
{
    struct node *node = &world->nodes[index];
    fault_kill(world, index);
    world_trace(world, index, "ACCIDENT restored from a snapshot of %c, %s replica.state",
                'A' + snapshot->node, with_state ? "with" : "without");
    copy_store(&node->disk, &snapshot->disk);
    if (!with_state)
        node->disk.saved = (struct saved_state){.apache_ran = snapshot->disk.saved.apache_ran};
    node->damaged = node->restored = true;
}

void accident_try_out(struct world *world, int index)
{
    struct disk *disk = &world->nodes[index].disk;
    struct history history = disk_history(disk);
    struct epoch epoch = history_last_epoch(&history);
    if (!epoch.term || disk->ends.appended < disk->ends.snapshot_end || disk->saved.apache_ran ||
        world->epoch_count == MAX_EPOCHS)
        return;
    world_trace(world, index, "ACCIDENT that store had been tried out");
    epoch = (struct epoch){epoch.term, epoch.starts + 1, 1 + world_draw(world, 1000)};
    uint64_t offset = disk->ends.appended;
    disk_seed(world, index, 1 + world_draw(world, 20), world_draw(world, UINT32_MAX));
    world->epochs[world->epoch_count] = (struct epoch_start){epoch, offset, false};
    disk->epochs[disk->ends.epoch_count++] = world->epochs[world->epoch_count];
    disk->entries[offset].epoch = world->epoch_count++;
    disk->ends.applied = disk->ends.appended;
    disk->saved = (struct saved_state){.node_id = 1 + world_draw(world, INT64_MAX),
                                       .incarnation = 1 + world_draw(world, INT64_MAX),
                                       .promised = epoch,
                                       .led = true,
                                       .has_log = true};
}

void accident_run_apache(struct world *world, int index, uint64_t records)
{
    fault_kill(world, index);
    world_trace(world, index, "ACCIDENT Apache's broker runs this store");
    disk_seed(world, index, records, world_draw(world, UINT32_MAX));
    world->nodes[index].damaged = world->nodes[index].disk.saved.apache_ran = true;
}

void accident_restore_record(struct world *world, const struct group_record *record)
{
    world_trace(world, NOBODY, "ACCIDENT the record goes back to version %d", (int)record->version);
    world->nameservers.record = *record;
    world->record_is_old = true;
}

void outsider_remove(struct world *world)
{
    struct node *outsider = &world->nodes[OUTSIDER];
    if (outsider->decider)
        fault_kill(world, OUTSIDER);
    outsider->disk.ends.snapshot_end = 0;
    disk_cut(&outsider->disk, 0);
    outsider->disk.saved = (struct saved_state){0};
    outsider->disk.evidence = (struct boot_facts){0};
}

static struct node *renew_outsider(struct world *world, int like)
{
    outsider_remove(world);
    struct node *outsider = &world->nodes[OUTSIDER];
    outsider->settings = world->nodes[like].settings;
    outsider->settings.address[0] = 'A' + OUTSIDER;
    outsider->settings.ha_address[0] = 'a' + OUTSIDER;
    return outsider;
}

void accident_clone(struct world *world, const struct snapshot *snapshot)
{
    struct node *clone = renew_outsider(world, snapshot->node);
    world_trace(world, OUTSIDER, "ACCIDENT a clone of %c", 'A' + snapshot->node);
    copy_store(&clone->disk, &snapshot->disk);
    node_start(world, OUTSIDER);
}

void accident_stranger(struct world *world, int like, struct epoch epoch)
{
    if (world->epoch_count == MAX_EPOCHS)
        return;
    struct node *stranger = renew_outsider(world, like);
    struct disk *disk = &stranger->disk;
    world_trace(world, OUTSIDER, "ACCIDENT a stranger with the settings of %c", 'A' + like);
    disk_seed(world, OUTSIDER, 1 + world_draw(world, 100), world_draw(world, UINT32_MAX));
    disk->epochs[0] = world->epochs[world->epoch_count] = (struct epoch_start){.epoch = epoch};
    disk->entries[0].epoch = world->epoch_count++;
    disk->ends.epoch_count = 1;
    disk->ends.applied = disk->ends.appended;
    disk->saved = (struct saved_state){
        .node_id = 1 + world_draw(world, INT64_MAX),
        .incarnation = 1 + world_draw(world, INT64_MAX),
        .group_id = world->settings.fixed_roles ? 0 : 1 + world_draw(world, INT64_MAX),
        .promised = epoch,
        .led = true,
        .configured_master = stranger->settings.broker_id == 0,
        .has_log = true,
    };
    node_start(world, OUTSIDER);
}
