/* A node's store: the log and its ends, the saved state, and the jobs that change them. */
#include <inttypes.h>

#include "tests/sim/world/parts.h"

uint64_t disk_value_before(const struct disk *disk, uint64_t end)
{
    return end ? disk->entries[end - 1].value : 0;
}

struct history disk_history(const struct disk *disk)
{
    return (struct history){disk->epochs, disk->ends.epoch_count, disk->ends.first,
                            disk->ends.appended};
}

struct condition disk_condition(const struct disk *disk)
{
    return (struct condition){disk->full, disk->unreadable, disk->ends.first};
}

uint64_t disk_durable_end(const struct node *node)
{
    return node->settings.sync_flush ? node->disk.ends.synced : node->disk.ends.written;
}

static void tell(struct world *world, struct node *node, enum ha_event_kind kind, uint64_t offset)
{
    if (kind != EV_PROGRESS)
        node->job_running = false;
    node_step(world, node, &(struct ha_event){.kind = kind, .offset = offset});
}

static bool wants_sync(const struct node *node)
{
    return node->settings.sync_flush || (node->job_running && node->job.kind == DO_SYNC);
}

static bool finish_io(struct world *world, const struct happening *happening, bool sync)
{
    struct node *node = &world->nodes[happening->node];
    struct disk *disk = &node->disk;
    if (sync && disk->stalled)
        return false;
    *(sync ? &disk->syncing : &disk->writing) = false;
    if (disk->failed)
        return true;
    if (happening->b == disk->generation)
        *(sync ? &disk->ends.synced : &disk->ends.written) = happening->a;
    disk_flush(world, node, wants_sync(node));
    if (!sync)
        network_pump(world, node);
    tell(world, node, EV_PROGRESS, 0);
    if (node->job_running && node->sync_target && disk->ends.synced >= node->sync_target) {
        node->sync_target = 0;
        tell(world, node, EV_JOB_DONE, 0);
    }
    return true;
}

static bool finish_write(struct world *world, const struct happening *happening)
{
    return finish_io(world, happening, false);
}

static bool finish_sync(struct world *world, const struct happening *happening)
{
    return finish_io(world, happening, true);
}

void disk_flush(struct world *world, struct node *node, bool sync)
{
    struct disk *disk = &node->disk;
    struct happening io = {.node = node->index, .b = disk->generation};
    if (!disk->writing && disk->ends.written < disk->ends.appended) {
        disk->writing = true;
        io.run = finish_write;
        io.a = disk->ends.appended;
        world_schedule(world, (int64_t)world_draw(world, 2), io);
    }
    if (sync && !disk->syncing && disk->ends.synced < disk->ends.written) {
        disk->syncing = true;
        io.run = finish_sync;
        io.a = disk->ends.written;
        world_schedule(world, world_latency(world) + disk->slow_ms, io);
    }
}

void disk_append(struct world *world, struct node *node, struct entry entry)
{
    struct disk *disk = &node->disk;
    INVARIANT(disk->ends.appended < MAX_LOG);
    if (node->job_running && (node->job.kind == DO_TRUNCATE || node->job.kind == DO_RESEED))
        world_violate(world, "%c appends while its log is being cut", 'A' + node->index);
    if (disk->ends.appended + 1 == disk->ends.snapshot_end && entry.value != disk->snapshot_value)
        world_violate(world, "%c has state from a log other than its own", 'A' + node->index);
    if (entry.epoch && disk->ends.appended >= disk->ends.snapshot_end) {
        struct epoch_start *start = &disk->epochs[disk->ends.epoch_count++];
        *start = world->epochs[entry.epoch];
        start->offset = disk->ends.appended;
    }
    disk->entries[disk->ends.appended++] = entry;
    disk_flush(world, node, false);
}

void disk_append_new(struct world *world, struct node *node, int epoch)
{
    struct log_view *ends = &node->disk.ends;
    if (ends->snapshot_end > ends->appended) {
        ends->snapshot_end = ends->appended;
        node->disk.snapshot_value = disk_value_before(&node->disk, ends->appended);
        while (ends->epoch_count && ends->epochs[ends->epoch_count - 1].offset >= ends->appended)
            ends->epoch_count--;
    }
    uint64_t before = disk_value_before(&node->disk, ends->appended);
    int list = ends->appended ? node->disk.entries[ends->appended - 1].list : 0;
    disk_append(world, node,
                (struct entry){mix(before + world_draw(world, UINT64_MAX)), epoch, list});
}

void disk_seed(struct world *world, int node, uint64_t records, uint64_t origin)
{
    struct disk *disk = &world->nodes[node].disk;
    for (uint64_t end = disk->ends.appended + records; disk->ends.appended < end;) {
        uint64_t before = disk_value_before(disk, disk->ends.appended);
        disk->entries[disk->ends.appended++] = (struct entry){mix(before + origin + 1), 0};
    }
    disk->ends.written = disk->ends.synced = disk->ends.appended;
}

void disk_cut(struct disk *disk, uint64_t end)
{
    struct log_view *ends = &disk->ends;
    ends->appended = MIN_OF(ends->appended, end);
    ends->written = MIN_OF(ends->written, end);
    ends->synced = MIN_OF(ends->synced, end);
    ends->applied = MIN_OF(ends->applied, end);
    ends->first = MIN_OF(ends->first, end);
    while (ends->epoch_count &&
           disk->epochs[ends->epoch_count - 1].offset >= MAX_OF(end, ends->snapshot_end))
        ends->epoch_count--;
    disk->generation++;
}

static bool apply(struct world *world, const struct happening *happening)
{
    struct node *node = &world->nodes[happening->node];
    if (node->disk.ends.applied < node->confirmed) {
        node->disk.ends.applied = node->confirmed;
        tell(world, node, EV_PROGRESS, 0);
    }
    return true;
}

void disk_confirm(struct world *world, struct node *node, uint64_t end)
{
    node->confirmed = MAX_OF(node->confirmed, end);
    world_schedule(world, 0, (struct happening){apply, node->index});
}

static void save(struct node *node)
{
    node->disk.saved = node->status->saved;
    node->disk.evidence = (struct boot_facts){0};
}

static uint64_t equal_end(const struct disk *ours, const struct disk *theirs,
                          const struct ha_effect *job)
{
    uint64_t at = job->offset;
    while (at < job->end && ours->entries[at].value == theirs->entries[at].value)
        at++;
    return at;
}

static void reseed(struct node *node, const struct disk *source)
{
    struct disk *disk = &node->disk;
    uint64_t first = source->ends.first;
    memcpy(disk->entries, source->entries, first * sizeof *disk->entries);
    memcpy(disk->epochs, source->epochs, source->ends.epoch_count * sizeof *disk->epochs);
    disk->ends = source->ends;
    disk->ends.epochs = disk->epochs;
    disk->ends.snapshot_end = MAX_OF(source->ends.applied, source->ends.snapshot_end);
    disk->snapshot_value = source->ends.applied < source->ends.snapshot_end
                               ? source->snapshot_value
                               : disk_value_before(source, source->ends.applied);
    disk_cut(disk, first);
    node->confirmed = first;
    node->reseeds++;
}

static enum ha_event_kind truncate_log(struct world *world, struct node *node)
{
    uint64_t end = node->job.offset;
    if (end < node->disk.ends.snapshot_end ||
        (end < node->disk.ends.applied && world_chance(world, world->settings.slow_percent)))
        return EV_JOB_TOO_DEEP;
    disk_cut(&node->disk, end);
    node->confirmed = MIN_OF(node->confirmed, end);
    node->truncations++;
    return EV_JOB_DONE;
}

static bool finish_job(struct world *world, const struct happening *happening)
{
    struct node *node = &world->nodes[happening->node];
    if (node->disk.stalled)
        return false;
    const struct node *peer = node->job.link ? network_peer(world, node, node->job.link) : NULL;
    enum ha_event_kind result = EV_JOB_DONE;
    uint64_t offset = 0;
    if (node->disk.failed ||
        (!peer && (node->job.kind == DO_COMPARE || node->job.kind == DO_RESEED)))
        result = EV_JOB_FAILED;
    else if (node->job.kind == DO_SAVE)
        save(node);
    else if (node->job.kind == DO_TRUNCATE)
        result = truncate_log(world, node);
    else if (node->job.kind == DO_COMPARE)
        offset = equal_end(&node->disk, &peer->disk, &node->job);
    else if (node->job.kind == DO_RESEED)
        reseed(node, &peer->disk);
    node->quarantines += result == EV_JOB_DONE && node->job.quarantine;
    check_electable(world);
    tell(world, node, result, offset);
    return true;
}

void disk_start_job(struct world *world, struct node *node, const struct ha_effect *effect)
{
    if (node->job_running)
        world_violate(world, "%c runs two jobs at once", 'A' + node->index);
    node->job = *effect;
    node->job_running = true;
    node->sync_target = 0;
    if (effect->kind == DO_SYNC && node->disk.ends.synced < node->disk.ends.appended) {
        node->sync_target = node->disk.ends.appended;
        disk_flush(world, node, true);
    } else {
        world_schedule(world, world_latency(world) + node->disk.slow_ms,
                       (struct happening){finish_job, node->index});
    }
}

void disk_abort_job(struct world *world, struct node *node)
{
    if (!node->job_running || node->disk.failed)
        return;
    if (node->job.kind == DO_SAVE && world_chance(world, 50))
        save(node);
    if (node->job.kind == DO_TRUNCATE && node->job.offset >= node->disk.ends.snapshot_end) {
        uint64_t tail = node->disk.ends.appended - node->job.offset;
        disk_cut(&node->disk, node->job.offset + world_draw(world, tail + 1));
    }
}
