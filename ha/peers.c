/* What a replica knows of the others: who they are, and the vitals that they send on their links.
 */
#include "common/clock.h"
#include "ha/apache/broker.h"
#include "ha/driver.h"
#include "store/archive/archive.h"
#include "store/archive/scrub.h"
#include "store/space.h"

#define VITALS_EVERY_MS 500

static struct vitals own_vitals(const struct replica *replica)
{
    struct store_stats stats = store_stats(replica->store);
    struct error why;
    return (struct vitals){
        .machine_ms = machine_ms(),
        .group_ms = wall_ms(),
        .time_is_agreed = replica->clock.verdict.is_agreed,
        .time_was_agreed = replica->clock.verdict.was_agreed,
        .disk_total_bytes = stats.disk_total_bytes,
        .disk_free_bytes = stats.disk_free_bytes,
        .disk_measured_first = stats.disk_measured_first,
        .released = store_released(replica->store),
        .archived = archive_status(replica->store).end,
        .has_room = store_is_writable(replica->store, &why),
        .has_lease = read_lease_holds(replica),
        .fresh_end = replica_fresh_end(replica),
        .first = store_ends(replica->store).first,
        .unrepaired_damages =
            stats.repair.damages_unrepaired + archive_objects_lacking(replica->store),
    };
}

static void feed_condition(struct replica *replica, link_id link, const struct vitals *vitals)
{
    struct condition condition = {.full = !vitals->has_room,
                                  .damaged = vitals->unrepaired_damages > 0,
                                  .first = vitals->first};
    driver_feed(replica,
                (struct ha_event){.kind = EV_CONDITION, .link = link, .condition = condition});
}

void peers_note_own_condition(struct replica *replica)
{
    struct vitals vitals = own_vitals(replica);
    feed_condition(replica, 0, &vitals);
}

static void send_vitals(struct replica *replica, struct link *link)
{
    struct vitals vitals = own_vitals(replica);
    struct buffer payload = {0};
    vitals_encode(&vitals, &payload);
    struct wire_header header = {.kind = FRAME_VITALS, .size = (uint32_t)payload.size};
    wire_put_header(link_output(link), &header);
    buffer_add(link_output(link), buffer_bytes(&payload));
    buffer_free(&payload);
    link->peer.told_of_room = vitals.has_room;
    link->peer.told_of_lease = vitals.has_lease;
    link->peer.vitals_due_ms = steady_ms() + VITALS_EVERY_MS;
}

void peers_note_hello(struct link *link, const struct message *message)
{
    memcpy(link->peer.address, message->hello->member.address, HA_ADDRESS_BYTES);
    link->peer.newest_format = message->hello->formats.newest;
    if (message->kind == MSG_HELLO)
        link->peer.purpose = message->purpose;
}

void peers_note_welcome(struct replica *replica, struct link *link)
{
    link->peer.replicates = link->peer.purpose == PURPOSE_FOLLOW;
    if (link->peer.replicates && link->version >= WIRE_VITALS_VERSION)
        send_vitals(replica, link);
}

bool peers_take_vitals(struct replica *replica, struct link *link, struct bytes payload,
                       struct error *err)
{
    if (!link->peer.replicates)
        return true; /* This node has refused it, and is about to close the link. */
    if (!vitals_decode(payload, &link->peer.vitals, err))
        return false;
    link->peer.vitals_at_ms = uptime_ms();
    clock_keeper_update(replica);
    read_lease_review(replica);
    feed_condition(replica, link->id, &link->peer.vitals);
    return true;
}

void peers_send_vitals(struct replica *replica, int64_t now_ms)
{
    struct error why;
    bool has_room = store_is_writable(replica->store, &why);
    bool has_lease = read_lease_holds(replica);
    struct link *link;
    TAILQ_FOREACH (link, &replica->links, entry)
        if (link->peer.vitals_due_ms &&
            (now_ms >= link->peer.vitals_due_ms || has_room != link->peer.told_of_room ||
             has_lease != link->peer.told_of_lease))
            send_vitals(replica, link);
}

const struct link *peers_link_to(const struct replica *replica, const char *address)
{
    const struct link *link;
    TAILQ_FOREACH (link, &replica->links, entry)
        if (link->peer.replicates && strcmp(link->peer.address, address) == 0)
            return link;
    return NULL;
}

size_t peers_listed(const struct replica *replica, const char *addresses[REPLICA_LIST_MAX])
{
    const struct group_record *record = &replica->status->record;
    bool by_record = replica->settings->controller_mode;
    const struct member *members = by_record ? record->members : replica->replica_list.members;
    size_t listed = by_record ? record->member_count : replica->replica_list.count;
    size_t count = 0;
    for (size_t i = 0; i < listed; i++) {
        const struct member *member = &members[i];
        bool is_self = member->node_id == replica->status->saved.node_id ||
                       strcmp(member->address, replica->identity.address) == 0;
        if (!is_self && member->node_id != apache_node_id(member->address))
            addresses[count++] = member->address;
    }
    return count;
}

size_t replica_peers(const struct replica *replica, struct replica_peer out[REPLICA_PEERS_MAX])
{
    size_t count = 0;
    const struct link *link;
    TAILQ_FOREACH (link, &replica->links, entry) {
        if (!link->peer.vitals_at_ms || count == REPLICA_PEERS_MAX)
            continue;
        int64_t age_ms = uptime_ms() - link->peer.vitals_at_ms;
        out[count++] = (struct replica_peer){
            .address = link->peer.address,
            .is_master = link->dialled,
            .vitals = link->peer.vitals,
            .age_ms = age_ms,
            .clock_ahead_ms = link->peer.vitals.machine_ms + age_ms - machine_ms(),
        };
    }
    return count;
}

bool replica_link_traffic(const struct replica *replica, const char *address,
                          struct link_traffic *out)
{
    const struct link *link = peers_link_to(replica, address);
    if (!link)
        return false;
    int64_t to_wall_ms = wall_ms() - steady_ms();
    *out = (struct link_traffic){link_bytes_per_second(link), link->counts.next_offset,
                                 link->counts.read_ms + to_wall_ms,
                                 link->counts.written_ms + to_wall_ms};
    return true;
}
