/* The invariants of docs/internals/failover.md. I3 is checked where data arrives, and I4 by
 * recovery. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "tests/sim/world/parts.h"

void world_violate(struct world *world, const char *format, ...)
{
    if (world->violation[0])
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(world->violation, sizeof world->violation, format, args);
    va_end(args);
    world_trace(world, NOBODY, "VIOLATION %s", world->violation);
}

static bool agrees_with_confirmed_log(const struct world *world, const struct node *node,
                                      uint64_t end)
{
    return end == 0 || disk_value_before(&node->disk, end) == world->confirmed_log[end - 1];
}

bool holds_confirmed_log(const struct world *world, const struct node *node)
{
    return disk_durable_end(node) >= world->confirmed_log_end &&
           agrees_with_confirmed_log(world, node, world->confirmed_log_end);
}

bool node_is_in_set(const struct world *world, int node)
{
    const struct saved_state *saved = &world->nodes[node].disk.saved;
    const struct member *member = group_record_member(&world->nameservers.record, saved->node_id);
    return member && member->incarnation == saved->incarnation &&
           node_at(world, member->ha_address) == node;
}

/* Its next start will judge what happened to it. */
static bool awaits_judgement(const struct node *node)
{
    const struct boot_facts *evidence = &node->disk.evidence;
    return evidence->lost_bytes || node->disk.saved.apache_ran || evidence->torn_tail ||
           (evidence->rebooted && !node->settings.sync_flush);
}

void check_electable(struct world *world)
{
    if (world->settings.fixed_roles || world->record_is_old)
        return;
    for (int i = 0; i < world->settings.nodes; i++) {
        struct node *node = &world->nodes[i];
        if (!node_is_in_set(world, i) || awaits_judgement(node) || node->disk.saved.suspect)
            continue;
        bool has_rejoined = node->status && (node->status->following || node->role == HA_MASTER);
        if (node->restored && !(has_rejoined && holds_confirmed_log(world, node)))
            continue;
        node->damaged = node->restored = false;
        if (!holds_confirmed_log(world, node))
            world_violate(world, "I1: %c is electable, but lacks confirmed records below %" PRIu64,
                          'A' + i, world->confirmed_log_end);
    }
}

void check_new_epoch(struct world *world, const struct node *node, struct epoch epoch)
{
    const struct group_record *record = &world->nameservers.record;
    bool is_current = epoch.term == record->epoch && epoch.id == record->boot_nonce &&
                      epoch.term > world->confirmed_log_term;
    if (!world->settings.fixed_roles && is_current && !holds_confirmed_log(world, node))
        world_violate(world, "I5: %c begins an epoch, but lacks confirmed records below %" PRIu64,
                      'A' + node->index, world->confirmed_log_end);
}

/* Once its clone is listed instead, a node falls behind as a restored one does. */
static void note_displaced(struct world *world)
{
    if (!node_is_in_set(world, OUTSIDER))
        return;
    for (int i = 0; i < world->settings.nodes; i++)
        if (world->nodes[i].disk.saved.node_id == world->nodes[OUTSIDER].disk.saved.node_id)
            world->nodes[i].damaged = world->nodes[i].restored = true;
}

void check_swap(struct world *world, const struct group_record *before)
{
    const struct group_record *record = &world->nameservers.record;
    const struct member *master = group_record_member(record, record->master_id);
    const struct node *node = &world->nodes[node_at(world, master->ha_address)];
    while (record->lossy_epoch > before->lossy_epoch && !holds_confirmed_log(world, node)) {
        world->confirmed_log_end--;
        world->given_up++;
    }
    world->record_is_old &= record->lossy_epoch == before->lossy_epoch;
    note_displaced(world);
    check_electable(world);
}

static void check_copies(struct world *world)
{
    uint32_t copies = 0;
    /* A node may have acknowledged just before it was restored. */
    for (int i = 0; i < MAX_NODES; i++)
        copies += holds_confirmed_log(world, &world->nodes[i]) ||
                  (world->nodes[i].restored && i != OUTSIDER);
    if (copies < world->settings.copies)
        world_violate(world, "SEND_OK at %" PRIu64 " with %u copies", world->confirmed_log_end,
                      copies);
}

/* On fixed roles slaves apply unconfirmed records, and only a master's own sends count. */
static bool is_promise(const struct world *world, const struct node *node,
                       const struct ha_effect *effect)
{
    if (!world->settings.fixed_roles)
        return true;
    return effect->outcome == OUTCOME_CONFIRMED && node->role == HA_MASTER &&
           node->settings.has_nameservers && effect->offset > node->answered &&
           !world->confirmed_log_void;
}

void check_confirm(struct world *world, struct node *node, const struct ha_effect *effect)
{
    uint64_t end = effect->offset;
    if (end > node->disk.ends.written)
        world_violate(world, "%c confirms %" PRIu64 ", which it has not written", 'A' + node->index,
                      end);
    if (!is_promise(world, node, effect) || world->violation[0])
        return;
    if (!agrees_with_confirmed_log(world, node, MIN_OF(end, world->confirmed_log_end)))
        world_violate(world,
                      "I2: %c confirms a log that differs from the confirmed one below %" PRIu64,
                      'A' + node->index, end);
    if (end <= world->confirmed_log_end)
        return;
    if (node->role != HA_MASTER && node->role != HA_ESTABLISHING)
        world_violate(world, "%c applies %" PRIu64 " before any master has confirmed it",
                      'A' + node->index, end);
    world->confirmed_log_term = node->status->saved.promised.term;
    for (; world->confirmed_log_end < end; world->confirmed_log_end++)
        world->confirmed_log[world->confirmed_log_end] =
            node->disk.entries[world->confirmed_log_end].value;
    if (world->settings.fixed_roles)
        check_copies(world);
    else
        check_electable(world);
}

bool world_is_whole(const struct world *world)
{
    int master = world_master(world);
    if (master == NOBODY || !world->nodes[master].status->may_append)
        return false;
    const struct decider_status *leader = world->nodes[master].status;
    for (int i = 0; i < world->settings.nodes; i++) {
        const struct decider_status *status = world->nodes[i].status;
        if (!status || (i != master && !status->following) || status->saved.suspect ||
            epoch_compare(status->saved.promised, leader->saved.promised) != 0)
            return false;
        if (!world->settings.fixed_roles && !node_is_in_set(world, i))
            return false;
    }
    return true;
}

static bool logs_are_one(const struct world *world)
{
    const struct disk *first = &world->nodes[0].disk;
    uint64_t end = first->ends.appended;
    for (int i = 0; i < world->settings.nodes; i++) {
        const struct disk *disk = &world->nodes[i].disk;
        if (disk->ends.appended != end || disk->ends.applied != end ||
            disk_value_before(disk, end) != disk_value_before(first, end))
            return false;
    }
    return true;
}

/* A nameserver lists one node under each id, so two with the same would hide each other. */
static void check_standing(struct world *world)
{
    for (int i = 0; i < world->settings.nodes; i++) {
        const struct decider_status *status = world->nodes[i].status;
        if (!status->owns_broker_id || status->is_slave == (i == world_master(world)))
            world_violate(world, "%c does not know its place in a whole group", 'A' + i);
        for (int other = 0; other < i; other++)
            if (world->nodes[other].status->broker_id == status->broker_id)
                world_violate(world, "%c and %c have the same broker id", 'A' + other, 'A' + i);
    }
}

void check_converges(struct world *world)
{
    world->settings.send_every_ms = 0;
    for (int attempt = 0; attempt < 4; attempt++) {
        if (!world_run_until(world, world_is_whole, 30000)) {
            world_violate(world, "I4: the group does not recover after healing");
            return;
        }
        check_standing(world);
        uint64_t confirmed = world->answers[OUTCOME_CONFIRMED];
        node_send(world, world_master(world));
        if (world_run_until(world, logs_are_one, 3000) &&
            world->answers[OUTCOME_CONFIRMED] > confirmed) {
            if (!world->confirmed_log_void &&
                !agrees_with_confirmed_log(world, world->nodes, world->confirmed_log_end))
                world_violate(world, "I2: the final log lacks confirmed records");
            return;
        }
        world_run(world, 1000); /* A slow sync from before the healing may still be under way. */
    }
    world_violate(world, "after healing, a send is not confirmed or the logs differ");
}
