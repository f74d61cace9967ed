/* What the rest of the node may read of the decisions. */
#include "ha/decide/internal.h"

#define ROUTE_GRACE_MS 2500

static const char *leader_obstacle(const struct decider *d)
{
    if (d->command.kind == COMMAND_FENCE || d->command.kind == COMMAND_HAND_OVER)
        return "this node is handing over to a new master";
    if (vouching_obstacle(d))
        return vouching_obstacle(d);
    const char *obstacle = d->settings.controller_mode ? in_sync_obstacle(d) : NULL;
    if (!obstacle && d->status.role == HA_ESTABLISHING)
        return "this node is becoming master";
    return obstacle;
}

/* NULL if appends are allowed. */
static const char *append_obstacle(const struct decider *d)
{
    if (d->command.kind == COMMAND_STOP || d->status.role == HA_STOPPED)
        return "this node is stopping";
    if (is_leading(d))
        return leader_obstacle(d);
    if (d->status.role == HA_STARTING)
        return "this node is starting";
    if (d->status.role == HA_CANDIDATE)
        return "the group is electing a master";
    if (d->status.following)
        return "this node is a slave";
    if (d->status.role != HA_FAILED && election_obstacle(d))
        return election_obstacle(d);
    if (d->status.role != HA_FAILED && d->fixed.found_no_master && !d->fixed.claiming &&
        d->settings.has_nameservers)
        return NO_MASTER;
    return d->trouble[0] ? d->trouble : "this node is looking for the group's master";
}

static const char *master_address(const struct decider *d)
{
    if (is_leading(d))
        return d->settings.address;
    const struct upstream *up = &d->upstream;
    bool accepted = up->link && up->phase != UP_GREETING && up->purpose == PURPOSE_FOLLOW;
    return accepted ? up->client_address : NULL;
}

static bool may_be_about_to_lead(const struct decider *d)
{
    const struct saved_state *saved = &d->status.saved;
    return d->settings.controller_mode || saved->led ||
           (d->settings.broker_id == 0 && !saved->configured_master);
}

/* On fixed roles a route would have no master until the successor registers, and a client that
 * asked just then would fail its send. This node holds and forwards sends meanwhile. */
static int64_t route_kept_until_ms(const struct decider *d)
{
    if (!d->status.handed_over_ms || d->settings.controller_mode || d->status.role == HA_MASTER)
        return 0;
    return d->status.handed_over_ms + MIN_OF(d->settings.drain_ms, ROUTE_GRACE_MS);
}

void refresh_status(struct decider *d)
{
    struct decider_status *status = &d->status;
    const char *master = master_address(d);
    bool following = master && d->upstream.link && d->upstream.phase == UP_STREAMING;
    bool was_master = d->shown_role == HA_MASTER;
    bool changed = following != status->following || status->role != d->shown_role;
    status->following = following;
    status->has_caught_up = following && d->log->applied >= d->upstream.peer_end;
    status->is_slave = status->role == HA_FOLLOWER && (master || !may_be_about_to_lead(d));
    /* A master that steps down has no id until its successor gives it one. */
    if (following || status->role == HA_MASTER || was_master)
        status->owns_broker_id = following || status->role == HA_MASTER;
    status->claims = d->fixed.claiming;
    status->asks_replicas = (status->claims || status->role == HA_MASTER) && !status->is_apart;
    status->route_kept_until_ms = route_kept_until_ms(d);
    status->doubts_log = d->settings.controller_mode && !vouching_is_sure(d);
    status->copies = copies_needed(d);
    d->shown_role = status->role;

    const char *why = append_obstacle(d);
    int64_t broker_id = status->role == HA_MASTER ? 0 : MAX_OF(d->slave_id, 1);
    changed |= status->may_append != !why || broker_id != status->broker_id;
    status->may_append = !why;
    status->broker_id = broker_id;
    if (why != d->shown_why) {
        size_t size = why ? strnlen(why, sizeof status->why - 1) : 0;
        memcpy(status->why, why ? why : "", size);
        status->why[size] = '\0';
        d->shown_why = why;
    }
    /* The same buffer never names two masters in a row: a greeting lies between them. */
    if (master != d->shown_master) {
        copy_address(status->master_address, master);
        d->shown_master = master;
        changed = true;
    }
    if (changed)
        emit(d, DO_CHANGED, 0);
}

size_t decider_followers(const struct decider *d, struct follower_status out[HA_MAX_FOLLOWERS])
{
    for (size_t i = 0; i < d->downstream_count; i++) {
        const struct downstream *down = &d->downstreams[i];
        bool streaming = down->phase == DOWN_STREAMING;
        out[i] = (struct follower_status){
            .member = down->member,
            .broker_id = down->broker_id,
            .acked = down->acked,
            .streaming = streaming,
            .in_sync = d->settings.controller_mode ? in_sync_holds(&d->status.record, &down->member)
                                                   : streaming && !downstream_is_late(d, down),
        };
    }
    return d->downstream_count;
}
