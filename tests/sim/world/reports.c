/* What a node on fixed roles tells of itself, and the list of replicas in its log. */
#include "tests/sim/world/parts.h"

struct log_view node_log_view(const struct world *world, const struct node *node)
{
    struct log_view view = node->disk.ends;
    const struct listed_replicas *list =
        &world->lists[view.applied ? node->disk.entries[view.applied - 1].list : 0];
    view.replicas = list->members;
    view.replica_count = list->count;
    return view;
}

static struct member member_of(const struct node *node)
{
    const struct saved_state *saved = &node->status->saved;
    struct member member = {.node_id = saved->node_id, .incarnation = saved->incarnation};
    memcpy(member.address, node->settings.address, HA_ADDRESS_BYTES);
    memcpy(member.ha_address, node->settings.ha_address, HA_ADDRESS_BYTES);
    return member;
}

struct peer_seen node_report(const struct world *world, const struct node *node,
                             struct report *report)
{
    const struct decider_status *status = node->status;
    struct log_view view = node_log_view(world, node);
    memcpy(report->epochs, view.epochs, view.epoch_count * sizeof *view.epochs);
    memcpy(report->master, status->master_address, HA_ADDRESS_BYTES);
    report->hello = (struct hello){
        .copies = status->copies,
        .member = member_of(node),
        .promised = status->saved.promised,
        .history = {report->epochs, view.epoch_count, view.first, view.appended},
        .confirmed = status->confirmed,
    };
    return (struct peer_seen){
        .address = report->hello.member.address,
        .hello = &report->hello,
        .replicas = view.replicas,
        .replica_count = view.replica_count,
        .follows = status->following ? report->master : NULL,
        .leads = status->role == HA_MASTER || status->role == HA_ESTABLISHING,
        .claims = status->claims,
        .is_promoted = !status->saved.configured_master,
    };
}

/* The rule of ha/state/replica_list.c. True if the list changed. */
static bool mark_present(struct listed_replicas *list, const struct member *member, bool caught_up)
{
    size_t place = 0;
    while (place < list->count && list->members[place].node_id != member->node_id)
        place++;
    if (place == list->count)
        for (place = 0;
             place < list->count && list->members[place].address[0] != member->address[0];)
            place++;
    if (place == COUNT_OF(list->members))
        return false;
    struct member *listed = &list->members[place];
    if (place == list->count)
        list->count++;
    else if (!caught_up ||
             (listed->node_id == member->node_id && listed->incarnation == member->incarnation &&
              listed->address[0] == member->address[0]))
        return false;
    *listed = *member;
    return true;
}

void node_keep_list(struct world *world, struct node *node)
{
    struct disk *disk = &node->disk;
    if (!node->status->may_append || node->status->is_apart || world->list_count == MAX_LISTS)
        return;
    struct listed_replicas *next = &world->lists[world->list_count];
    *next = world->lists[disk->entries[disk->ends.appended - 1].list];
    struct follower_status followers[HA_MAX_FOLLOWERS];
    size_t count = decider_followers(node->decider, followers);
    struct member self = member_of(node);
    bool changed = (count > 0 || next->count > 0) && mark_present(next, &self, true);
    for (size_t i = 0; i < count; i++)
        changed |=
            mark_present(next, &followers[i].member, followers[i].acked >= node->status->confirm);
    if (changed && node_send(world, node->index))
        disk->entries[disk->ends.appended - 1].list = world->list_count++;
}
