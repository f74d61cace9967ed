#include "ha/replica.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <stdio.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "ha/control/record_client.h"
#include "ha/driver.h"
#include "ha/repair/archive_copy.h"
#include "ha/repair/repair.h"
#include "store/archive/scrub.h"

#define FIRST_SPARE_ID 1000000
#define SPARE_IDS 9000000

struct watcher {
    callback changed;
    void *arg;
};

static const struct decider_status before_start = {.role = HA_STARTING,
                                                   .why = "the node is starting"};

static void notify_watchers(void *arg)
{
    struct replica *replica = arg;
    for (size_t at = 0; at < replica->watchers.size; at += sizeof(struct watcher)) {
        struct watcher watcher;
        memcpy(&watcher, replica->watchers.data + at, sizeof watcher);
        watcher.changed(watcher.arg);
    }
}

static void finish_stop(void *arg)
{
    struct replica *replica = arg;
    driver_halt(replica);
    replica->stopped(replica->stopped_arg);
}

static bool copy_name(char *out, size_t room, const char *name, const char *what, struct error *err)
{
    return (size_t)snprintf(out, room, "%s", name) < room ||
           error_set(err, "%s is longer than %zu bytes", what, room - 1);
}

static uint32_t configured_copies(const struct ha_settings *settings)
{
    if (settings->broker_role == BROKER_ASYNC_MASTER || settings->broker_role == BROKER_SLAVE)
        return 1;
    return settings->in_sync_replicas ? (uint32_t)settings->in_sync_replicas : 2;
}

static bool fill_decider_settings(struct replica *replica, struct error *err)
{
    const struct ha_settings *settings = replica->settings;
    const struct identity *identity = &replica->identity;
    struct decider_settings *out = &replica->decider_settings;
    *out = (struct decider_settings){
        .sync_flush = store_syncs_before_ack(replica->store),
        .controller_mode = settings->controller_mode,
        .min_in_sync = (uint32_t)settings->min_in_sync_replicas,
        .newest_format = STORE_NEWEST_FORMAT,
        .broker_id = settings->broker_id,
        .copies = configured_copies(settings),
        .alone_until_slave = settings->broker_role == BROKER_MASTER,
        .has_nameservers = bytes_trim(bytes_of(identity->nameservers)).size > 0,
        .slave_timeout_ms = settings->slave_timeout_ms,
        .max_gap_bytes = (uint64_t)settings->max_gap_bytes,
        .drain_ms = settings->drain_ms,
    };
    if (!settings->controller_mode) {
        out->broker_id = settings->broker_role == BROKER_SLAVE ? settings->broker_id : 0;
        out->ping_ms = settings->heartbeat_ms;
        out->silence_ms = settings->silence_ms;
        out->lag_ms = settings->heartbeat_ms + settings->slave_timeout_ms;
    }
    bool is_slave = !settings->controller_mode && settings->broker_role == BROKER_SLAVE;
    return copy_name(out->master_ha_address, HA_ADDRESS_BYTES,
                     is_slave ? settings->master_ha_address : "", "haMasterAddress", err) &&
           copy_name(out->cluster_name, HA_NAME_BYTES, identity->cluster_name, "brokerClusterName",
                     err) &&
           copy_name(out->broker_name, HA_NAME_BYTES, identity->broker_name, "brokerName", err) &&
           copy_name(out->address, HA_ADDRESS_BYTES, identity->address,
                     "insideHost, brokerIP2 or brokerIP1", err) &&
           copy_name(out->ha_address, HA_ADDRESS_BYTES, identity->ha_address, "brokerIP2", err);
}

static void warn_of_unused_settings(const struct ha_settings *settings)
{
    if (*settings->controller_address)
        log_warn("controllerAddr is ignored: the group's record is reached through namesrvAddr");
    if (settings->controller_mode) {
        if (*settings->master_ha_address)
            log_warn("haMasterAddress is ignored in controller mode");
        if (settings->in_sync_replicas)
            log_warn("inSyncReplicas is ignored in controller mode: every member of the in-sync "
                     "set acknowledges, and minInSyncReplicas is the floor");
        return;
    }
    if (settings->broker_role != BROKER_SLAVE && settings->broker_id != 0)
        log_warn("brokerId=%" PRId64 " is ignored: a master's id is 0, and a slave needs "
                 "brokerRole=SLAVE",
                 settings->broker_id);
    if (settings->broker_role == BROKER_ASYNC_MASTER && settings->in_sync_replicas > 1)
        log_warn("inSyncReplicas is ignored: an ASYNC_MASTER does not wait for slaves");
}

/* A nameserver lists one node under each id. So a node to which neither its settings nor a master
 * have given one takes a number of its own, rather than hide another node. */
static int64_t spare_broker_id(const char *address)
{
    return FIRST_SPARE_ID + libdeflate_crc32(0, address, strlen(address)) % SPARE_IDS;
}

static bool open_state(struct replica *replica, struct error *err)
{
    replica->state_file = state_file_open(replica->loop, store_root(replica->store), err);
    if (!replica->state_file || !replica->settings->controller_mode)
        return replica->state_file != NULL;
    if (store_recovery(replica->store).apache_ran &&
        !state_file_note_apache_ran(replica->state_file, err))
        return false;
    replica->records =
        record_client_new(replica->loop, &replica->identity, replica->state_file, err);
    return replica->records != NULL;
}

struct replica *replica_new(struct loop *loop, struct store *store, struct server *server,
                            const struct identity *identity, const struct ha_settings *settings,
                            struct error *err)
{
    struct replica *replica = NEW(struct replica);
    replica->loop = loop;
    replica->store = store;
    replica->identity = *identity;
    replica->settings = settings;
    replica->status = &before_start;
    replica->standing.broker_id = replica->spare_broker_id = spare_broker_id(identity->address);
    replica->notify = (struct task){.run = notify_watchers, .arg = replica};
    replica->finish_stop = (struct task){.run = finish_stop, .arg = replica};
    STAILQ_INIT(&replica->queued);
    TAILQ_INIT(&replica->links);
    if (!ha_settings_check(settings, err) || !fill_decider_settings(replica, err) ||
        !open_state(replica, err)) {
        replica_free(replica);
        return NULL;
    }
    warn_of_unused_settings(settings);
    epoch_table_attach(&replica->epochs, store);
    replica_list_attach(&replica->replica_list, store);
    server_add_handlers(server, replica_requests, replica);
    replica->repair = repair_new(loop, server, &replica->identity, replica->state_file,
                                 store_repairer(store), NULL, NULL);
    replica->lender = object_lender_new(loop, server, store, identity->broker_name);
    return replica;
}

bool replica_applies_tail(const struct replica *replica)
{
    return !replica->settings->controller_mode;
}

bool replica_start(struct replica *replica, struct error *err)
{
    struct boot_facts facts;
    if (!state_file_boot_facts(replica->state_file, replica->store, &facts, err) ||
        !links_listen(replica, err))
        return false;
    facts.doubts_tail = state_file_doubts_tail(replica->state_file);
    replica->decider_settings.segment_bytes = store_segment_bytes(replica->store);
    replica->decider =
        decider_new(&replica->decider_settings, state_file_saved(replica->state_file), &facts);
    replica->status = decider_status(replica->decider);
    replica->fetcher = object_fetcher_new(replica->loop, replica->store, replica,
                                          &replica->identity, replica->state_file);
    replica->archive_scrub = archive_scrub_new(replica->store);
    driver_start(replica);
    return true;
}

void replica_stop(struct replica *replica, callback stopped, void *arg)
{
    replica->stopped = stopped;
    replica->stopped_arg = arg;
    if (replica->running)
        driver_feed(replica, (struct ha_event){.kind = EV_STOP});
    else
        loop_defer(replica->loop, &replica->finish_stop);
}

void replica_free(struct replica *replica)
{
    if (!replica)
        return;
    driver_halt(replica);
    loop_cancel(replica->loop, &replica->notify);
    loop_cancel(replica->loop, &replica->finish_stop);
    if (replica->decider)
        decider_free(replica->decider);
    if (replica->repair)
        repair_free(replica->repair);
    if (replica->lender)
        object_lender_free(replica->lender);
    if (replica->fetcher) {
        object_fetcher_free(replica->fetcher);
        archive_scrub_free(replica->archive_scrub);
    }
    epoch_table_free(&replica->epochs);
    buffer_free(&replica->watchers);
    free(replica);
}

static enum role current_role(const struct replica *replica)
{
    const struct decider_status *status = replica->status;
    if (status->role == HA_MASTER)
        return ROLE_MASTER;
    return status->is_slave ? ROLE_SLAVE : ROLE_UNDECIDED;
}

void replica_refresh_standing(struct replica *replica)
{
    const struct decider_status *status = replica->status;
    struct standing now = {
        .role = current_role(replica),
        .broker_id = status->owns_broker_id ? status->broker_id : replica->spare_broker_id,
        .term = (int64_t)status->saved.promised.term,
        .has_started = status->role != HA_STARTING,
    };
    struct standing *told = &replica->standing;
    read_lease_note_role(replica);
    bool has_turned = replica_refresh_freshness(replica);
    if (has_turned || now.role != told->role || now.broker_id != told->broker_id ||
        now.term != told->term || now.has_started != told->has_started)
        loop_defer(replica->loop, &replica->notify);
    *told = now;
}

enum role replica_role(const struct replica *replica)
{
    return replica->standing.role;
}

bool replica_has_started(const struct replica *replica)
{
    return replica->standing.has_started;
}

int64_t replica_broker_id(const struct replica *replica)
{
    return replica->standing.broker_id;
}

const char *replica_master_address(const struct replica *replica)
{
    return *replica->status->master_address ? replica->status->master_address : NULL;
}

int64_t replica_term(const struct replica *replica)
{
    return replica->standing.term;
}

bool replica_has_others(const struct replica *replica)
{
    /* A record does not list the nodes that are out of sync. */
    return replica->settings->controller_mode || replica->replica_list.count > 1 ||
           replica->status->copies > 1;
}

bool replica_may_append(const struct replica *replica, struct error *why)
{
    return replica->status->may_append || error_set(why, "%s", replica->status->why);
}

const char *replica_failure(const struct replica *replica)
{
    return replica->status->role == HA_FAILED ? replica->status->why : NULL;
}

void replica_hand_over(struct replica *replica)
{
    if (!replica->command)
        driver_feed(replica, (struct ha_event){.kind = EV_HAND_OVER});
}

int64_t replica_handed_over_ms(const struct replica *replica)
{
    return replica->status->handed_over_ms;
}

int64_t replica_route_grace_ms(const struct replica *replica)
{
    int64_t until_ms = replica->status->route_kept_until_ms;
    return until_ms ? until_ms - steady_ms() : 0;
}

void replica_watch(struct replica *replica, callback changed, void *arg)
{
    struct watcher watcher = {changed, arg};
    buffer_add(&replica->watchers, (struct bytes){(const uint8_t *)&watcher, sizeof watcher});
}

bool replica_doubts_log(const struct replica *replica)
{
    return replica->status->doubts_log;
}

bool replica_is_under_apache(const struct replica *replica)
{
    return replica->status->under_apache;
}

void replica_watch_apache(struct replica *replica, apache_document_watcher polled, void *arg)
{
    replica->apache.polled = polled;
    replica->apache.polled_arg = arg;
}

char *replica_describe_guarantee(const struct replica *replica)
{
    const struct decider_settings *settings = &replica->decider_settings;
    const char *held = settings->sync_flush ? "synced to disk" : "written, but not yet synced,";
    if (settings->controller_mode)
        return text_format("SEND_OK means that a message is %s on every member of the in-sync "
                           "set, which is never fewer than %" PRIu32 ".",
                           held, settings->min_in_sync);
    if (replica_role(replica) == ROLE_SLAVE)
        return text_format("This slave takes no sends, and acknowledges to its master what it "
                           "has %s.",
                           settings->sync_flush ? "synced to disk" : "written, not yet synced");
    uint32_t copies = replica->status->copies;
    if (copies <= 1)
        return text_format("SEND_OK means that a message is %s on the master alone.", held);
    return text_format("SEND_OK means that a message is %s on the master and held by %" PRIu32
                       " slave%s.",
                       held, copies - 1, copies == 2 ? "" : "s");
}
