#include "ha/driver.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "ha/control/lookup.h"
#include "ha/control/record_client.h"
#include "ha/decide/lineage.h"
#include "ha/repair/addresses.h"
#include "ha/repair/archive_copy.h"
#include "ha/repair/repair.h"
#include "store/archive/scrub.h"

#define CHORES_EVERY_MS 200
#define FRAGILE_CHORES_TO_WARN 10

struct queued_event {
    struct ha_event event;
    char *text;
    STAILQ_ENTRY(queued_event) entry;
};

struct log_view driver_log_view(const struct replica *replica)
{
    struct store_ends ends = store_ends(replica->store);
    uint64_t snapshot_end = store_state_end(replica->store);
    return (struct log_view){
        .first = ends.first,
        .appended = ends.appended,
        .written = ends.written,
        .synced = ends.synced,
        .applied = ends.applied,
        .snapshot_end = snapshot_end,
        .epochs = replica->epochs.epochs,
        .epoch_count =
            epoch_table_count_below(&replica->epochs, MAX_OF(ends.appended, snapshot_end)),
        .format = (uint64_t)store_format(replica->store),
        .replicas = replica->replica_list.members,
        .replica_count = replica->replica_list.count,
    };
}

void driver_fault(struct replica *replica, const struct error *err)
{
    driver_feed(replica, (struct ha_event){.kind = EV_STORAGE_FAULT, .text = err->text});
}

static void on_master_seen(void *arg, struct lookup_result found)
{
    struct replica *replica = arg;
    apache_master_on_lookup(replica, &found);
    if (found.event.group && found.event.group->witness)
        replica_hear_witness(replica, found.event.group->witness);
    driver_feed(replica, found.event);
    if (replica->running && replica->status->role == HA_MASTER) {
        struct witness testimony;
        replica_testify(replica, &testimony);
        lookup_testify(replica->lookup, &testimony);
    }
}

static void on_record_answer(void *arg, const struct ha_event *event)
{
    struct replica *replica = arg;
    replica->reaches_record = event->kind == EV_RECORD_SEEN;
    if (event->witness)
        replica_hear_witness(replica, event->witness);
    driver_feed(replica, *event);
    if (replica->running && replica->status->role == HA_MASTER) {
        struct witness testimony;
        replica_testify(replica, &testimony);
        record_client_testify(replica->records, &testimony);
    }
}

static void append_epoch(struct replica *replica, const struct ha_effect *effect)
{
    struct error err;
    if (!epoch_table_append(&replica->epochs, effect->epoch, effect->lossy, &err))
        driver_fault(replica, &err);
}

static void confirm(struct replica *replica, const struct ha_effect *effect)
{
    static const enum commit_outcome outcomes[] = {
        [OUTCOME_CONFIRMED] = COMMIT_CONFIRMED,
        [OUTCOME_NO_SLAVE] = COMMIT_NO_SLAVE,
        [OUTCOME_SLAVE_TIMEOUT] = COMMIT_SLAVE_TIMEOUT,
    };
    store_confirm(replica->store, effect->offset, outcomes[effect->outcome]);
}

/* A master whose log may have lost its end must not lead before it has seen every other's. */
static void look_up_master(struct replica *replica)
{
    const struct state_file *file = replica->state_file;
    bool needs_all = state_file_doubts_tail(file) && replica->settings->repair_waits;
    const struct decider_status *status = replica->status;
    lookup_start(replica->lookup,
                 (struct lookup_plan){
                     .as_master = status->role == HA_MASTER,
                     .required = needs_all && !status->is_apart ? state_file_peers(file) : "",
                     .asks_replicas = status->asks_replicas,
                     .replicas = replica->replica_list.members,
                     .replica_count = replica->replica_list.count,
                 });
}

static void carry_out(struct replica *replica, const struct ha_effect *effect)
{
    if (effect->link &&
        (apache_master_carry_out(replica, effect) || apache_slaves_carry_out(replica, effect)))
        return;
    switch (effect->kind) {
    case DO_CONNECT:
    case DO_SEND:
    case DO_CLOSE:
    case DO_STREAM:
    case DO_APPEND:
        links_carry_out(replica, effect);
        break;
    case DO_DROP_PARTIAL:
        store_drop_partial(replica->store);
        break;
    case DO_APPEND_EPOCH:
        append_epoch(replica, effect);
        break;
    case DO_CONFIRM:
        confirm(replica, effect);
        break;
    case DO_ABANDON:
        store_abandon_waiters(replica->store);
        break;
    case DO_SAVE:
    case DO_SYNC:
    case DO_COMPARE:
    case DO_TRUNCATE:
    case DO_RESEED:
        jobs_carry_out(replica, effect);
        break;
    case DO_LOOKUP:
        look_up_master(replica);
        break;
    case DO_READ_RECORD:
    case DO_SWAP_RECORD:
        record_client_call(replica->records, effect, on_record_answer, replica);
        break;
    case DO_CHANGED:
        loop_defer(replica->loop, &replica->notify);
        break;
    case DO_LOG:
        log_write(effect->ok ? LEVEL_INFO : LEVEL_WARN, "%s", effect->text);
        break;
    case DO_REPORT:
        requests_finish_command(replica, effect->ok, effect->text);
        break;
    case DO_STOPPED:
        replica->running = false;
        loop_defer(replica->loop, &replica->finish_stop);
        break;
    }
}

static enum store_peers peers_of(const struct replica *replica)
{
    if (TAILQ_EMPTY(&replica->links))
        return PEERS_ARE_NONE;
    return replica->status->following ? PEER_IS_MASTER : PEERS_ARE_SLAVES;
}

static void step(struct replica *replica, const struct ha_event *event)
{
    if (!replica->running)
        return;
    struct log_view log = driver_log_view(replica);
    const struct ha_effect *effects;
    int64_t now_ms = steady_ms();
    size_t count = decider_step(replica->decider, now_ms, &log, event, &effects);
    for (size_t i = 0; i < count; i++)
        carry_out(replica, &effects[i]);
    upgrade_consider(replica, now_ms);
    store_set_peers(replica->store, peers_of(replica));
    replica_refresh_standing(replica);
}

static void enqueue(struct replica *replica, const struct ha_event *event)
{
    INVARIANT(!event->message && !event->address && !event->record && !event->applicants);
    struct queued_event *queued = NEW(struct queued_event);
    queued->event = *event;
    queued->text = text_duplicate(event->text ? event->text : "");
    queued->event.text = queued->text;
    STAILQ_INSERT_TAIL(&replica->queued, queued, entry);
}

void driver_feed(struct replica *replica, struct ha_event event)
{
    if (replica->stepping) {
        enqueue(replica, &event);
        return;
    }
    replica->stepping = true;
    step(replica, &event);
    while (!STAILQ_EMPTY(&replica->queued)) {
        struct queued_event *queued = STAILQ_FIRST(&replica->queued);
        STAILQ_REMOVE_HEAD(&replica->queued, entry);
        step(replica, &queued->event);
        free(queued->text);
        free(queued);
    }
    replica->stepping = false;
}

static void keep_replica_list(struct replica *replica, int64_t now_ms)
{
    const struct decider_status *status = replica->status;
    if (replica->settings->controller_mode || !status->may_append) {
        replica_list_rest(&replica->replica_list);
        return;
    }
    struct member self = driver_member(replica);
    struct replica_list *list = &replica->replica_list;
    if (status->is_apart && !member_at(list->members, list->count, self.address))
        for (size_t i = 0; i < list->count; i++)
            replica_list_retire(list, i);
    replica_list_maintain(&replica->replica_list, &self, replica->decider, now_ms);
}

static void note_peers(struct replica *replica)
{
    const struct decider_status *status = replica->status;
    if (status->role != HA_MASTER && !status->following)
        return;
    const char *self = replica->identity.address;
    struct buffer peers = {0};
    addresses_add(&peers, bytes_of(status->master_address), self);
    for (size_t i = 0; i < status->record.member_count; i++)
        addresses_add(&peers, bytes_of(status->record.members[i].address), self);
    for (size_t i = 0; !replica->settings->controller_mode && i < replica->replica_list.count; i++)
        addresses_add(&peers, bytes_of(replica->replica_list.members[i].address), self);
    struct follower_status followers[HA_MAX_FOLLOWERS];
    for (size_t i = 0, count = decider_followers(replica->decider, followers); i < count; i++)
        addresses_add(&peers, bytes_of(followers[i].member.address), self);
    state_file_note_peers(replica->state_file, buffer_bytes(&peers));
    buffer_free(&peers);
}

/* Waits a little, since the last node of a new group may still be joining. */
static void warn_if_fragile(struct replica *replica)
{
    const struct group_record *record = &replica->status->record;
    if (record->version == 0 || record->member_count > record->min_in_sync)
        replica->fragile_chores = 0;
    else if (++replica->fragile_chores == FRAGILE_CHORES_TO_WARN)
        log_warn("this group cannot lose a node and keep writing: its in-sync set has %zu, and "
                 "minInSyncReplicas is %u; start another node%s",
                 record->member_count, record->min_in_sync,
                 record->min_in_sync > 1 ? ", or lower minInSyncReplicas and accept fewer copies"
                                         : "");
}

static void do_chores(struct replica *replica)
{
    int64_t now_ms = steady_ms();
    if (!replica->running || now_ms < replica->chores_due_ms)
        return;
    replica->chores_due_ms = now_ms + CHORES_EVERY_MS;
    links_drop_unintroduced(replica, now_ms);
    keep_replica_list(replica, now_ms);
    note_peers(replica);
    clock_keeper_update(replica);
    read_lease_review(replica);
    peers_send_vitals(replica, now_ms);
    warn_if_fragile(replica);
    peers_note_own_condition(replica);
}

void driver_note_new_follower(struct replica *replica)
{
    replica->chores_due_ms = 0;
    loop_defer(replica->loop, &replica->progress);
}

struct member driver_member(const struct replica *replica)
{
    struct member self = {.node_id = replica->status->saved.node_id,
                          .incarnation = replica->status->saved.incarnation};
    memcpy(self.address, replica->decider_settings.address, HA_ADDRESS_BYTES);
    memcpy(self.ha_address, replica->decider_settings.ha_address, HA_ADDRESS_BYTES);
    return self;
}

static void on_tick(void *arg)
{
    driver_feed(arg, (struct ha_event){.kind = EV_TICK});
    do_chores(arg);
}

static void on_progress(void *arg)
{
    driver_feed(arg, (struct ha_event){.kind = EV_PROGRESS});
    links_on_progress(arg);
    apache_master_on_progress(arg);
    apache_slaves_on_progress(arg);
    do_chores(arg);
}

static void on_store_event(void *arg, enum store_event event)
{
    struct replica *replica = arg;
    struct error why;
    if (!replica->running)
        return;
    if (event == STORE_PROGRESS)
        loop_defer(replica->loop, &replica->progress);
    if (event == STORE_FAILED && !store_is_writable(replica->store, &why)) {
        state_file_note_fault(replica->state_file);
        driver_fault(replica, &why);
    }
}

void driver_start(struct replica *replica)
{
    replica->running = true;
    clock_keeper_update(replica);
    space_keeper_start(replica);
    replica->progress = (struct task){.run = on_progress, .arg = replica};
    replica->lookup = lookup_new(replica->loop, &replica->identity, on_master_seen, replica);
    replica->tick = timer_new(replica->loop, on_tick, replica);
    timer_every(replica->tick, HA_TICK_MS);
    store_watch(replica->store, on_store_event, replica);
    driver_feed(replica, (struct ha_event){.kind = EV_TICK});
    peers_note_own_condition(replica);
}

void driver_halt(struct replica *replica)
{
    replica->running = false;
    loop_cancel(replica->loop, &replica->progress);
    links_close_all(replica);
    apache_master_close(replica);
    apache_slaves_close(replica);
    if (replica->repair)
        repair_stop(replica->repair);
    if (replica->lender)
        object_lender_stop(replica->lender);
    if (replica->fetcher) {
        object_fetcher_stop(replica->fetcher);
        archive_scrub_stop(replica->archive_scrub);
    }
    requests_finish_command(replica, false, "the node is stopping");
    if (replica->tick)
        timer_free(replica->tick);
    if (replica->lookup)
        lookup_free(replica->lookup);
    if (replica->records)
        record_client_free(replica->records);
    if (replica->state_file)
        state_file_close(replica->state_file);
    replica->tick = NULL;
    replica->lookup = NULL;
    replica->records = NULL;
    replica->state_file = NULL;
}
