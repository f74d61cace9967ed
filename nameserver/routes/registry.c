#include "nameserver/routes/registry.h"

#include <inttypes.h>

#include "common/log.h"
#include "common/memory.h"
#include "nameserver/routes/group_topics.h"

struct master_choice {
    uint64_t group_id;
    uint64_t version;
    int64_t epoch;
    struct member master;
    int64_t present_ms; /* When the master was elected, or last had a registration. */
};

struct registered_group *registry_group(const struct registry *registry, struct bytes name)
{
    return table_get(&registry->groups, name);
}

struct registered_broker *group_broker(const struct registered_group *group, struct bytes address)
{
    if (!group)
        return NULL;
    struct registered_broker *broker;
    LIST_FOREACH (broker, &group->brokers, link)
        if (bytes_equal(bytes_of(broker->address), address))
            break;
    return broker;
}

bool registry_misses(const struct registry *registry, const struct known_group *group,
                     const struct known_node *node)
{
    return !group_broker(registry_group(registry, bytes_of(group->name)), bytes_of(node->address));
}

struct registered_broker *broker_with_id(const struct registered_group *group, int64_t id)
{
    if (!group)
        return NULL;
    struct registered_broker *broker;
    LIST_FOREACH (broker, &group->brokers, link)
        if (broker->id == id)
            break;
    return broker;
}

static void remove_broker(struct registered_broker *broker)
{
    LIST_REMOVE(broker, link);
    table_clear(&broker->early_topics, free);
    free(broker->address);
    free(broker->outside_address);
    free(broker->ha_address);
    free(broker);
}

static void free_group(void *value)
{
    struct registered_group *group = value;
    for (struct registered_broker *broker = LIST_FIRST(&group->brokers), *next; broker;
         broker = next) {
        next = LIST_NEXT(broker, link);
        remove_broker(broker);
    }
    table_clear(&group->topics, free);
    free(group->name);
    free(group->cluster);
    free(group->group_address);
    free(group);
}

void registry_free(struct registry *registry)
{
    table_clear(&registry->groups, free_group);
    table_clear(&registry->elections, free);
    known_free(&registry->known);
    address_list_free(&registry->inside_networks);
}

/* The group goes with its last broker. */
static void drop(struct registry *registry, struct registered_group *group,
                 struct registered_broker *broker, const char *why, int64_t now_ms)
{
    log_info("%s: %s (id %" PRId64 ") is dropped: %s", group->name, broker->address, broker->id,
             why);
    struct master_choice *election = table_get(&registry->elections, bytes_of(group->name));
    if (election && strcmp(election->master.address, broker->address) == 0)
        election->present_ms = now_ms;
    remove_broker(broker);
    if (LIST_EMPTY(&group->brokers))
        free_group(table_remove(&registry->groups, bytes_of(group->name)));
    else
        group_topics_fill_in(registry, group);
}

void registry_unregister(struct registry *registry, struct bytes group_name, struct bytes address,
                         int64_t now_ms)
{
    struct registered_group *group = registry_group(registry, group_name);
    struct registered_broker *broker = group_broker(group, address);
    if (broker)
        drop(registry, group, broker, "it unregistered", now_ms);
}

/* Drops the brokers on that connection, or without one the silent ones. */
static void sweep(struct registry *registry, const void *connection, int64_t now_ms)
{
    TABLE_FOREACH (entry, &registry->groups) {
        struct registered_group *group = entry.value;
        for (struct registered_broker *broker = LIST_FIRST(&group->brokers), *next; broker;
             broker = next) {
            next = LIST_NEXT(broker, link);
            if (connection && broker->connection == connection)
                drop(registry, group, broker, "its connection closed", now_ms);
            else if (!connection && now_ms - broker->heard_ms > broker->timeout_ms)
                drop(registry, group, broker, "it went silent", now_ms);
        }
    }
}

void registry_drop_connection(struct registry *registry, const void *connection, int64_t now_ms)
{
    sweep(registry, connection, now_ms);
}

void registry_drop_silent(struct registry *registry, int64_t now_ms)
{
    sweep(registry, NULL, now_ms);
}

void registry_note_record(struct registry *registry, struct bytes group_name,
                          const struct group_record *record, int64_t now_ms)
{
    if (!record) {
        free(table_remove(&registry->elections, group_name));
        return;
    }
    struct master_choice *known = table_get(&registry->elections, group_name);
    const struct member *master = group_record_member(record, record->master_id);
    bool same_group = known && known->group_id == record->group_id;
    int64_t epoch = (int64_t)record->epoch;
    if (!master || (same_group && (epoch < known->epoch ||
                                   (epoch == known->epoch && record->version <= known->version))))
        return;
    if (!known) {
        known = NEW(struct master_choice);
        table_put(&registry->elections, group_name, known);
    }
    if (!same_group || epoch > known->epoch) {
        log_info("%.*s: the record names %s as master in epoch %" PRId64, BYTES_ARG(group_name),
                 master->address, epoch);
        known->present_ms = now_ms;
    }
    *known = (struct master_choice){record->group_id, record->version, epoch, *master,
                                    known->present_ms};
}

struct bytes registry_other_name(const struct registry *registry, struct bytes group_name,
                                 uint64_t group_id)
{
    const struct master_choice *own = table_get(&registry->elections, group_name);
    if (!group_id || (own && own->group_id == group_id))
        return NO_BYTES;
    TABLE_FOREACH (entry, &registry->elections)
        if (((const struct master_choice *)entry.value)->group_id == group_id)
            return entry.key;
    return NO_BYTES;
}

bool registry_is_filling(const struct registry *registry, int64_t now_ms)
{
    if (now_ms >= registry->patient_until_ms)
        return false;
    TABLE_FOREACH (entry, &registry->elections)
        if (!registry_group(registry, entry.key))
            return true;
    return !registry->records_loaded;
}

/* Leaves out one broker, which may be NULL. */
static int64_t highest_term(const struct registered_group *group,
                            const struct registered_broker *except)
{
    int64_t term = NO_TERM;
    if (!group)
        return term;
    const struct registered_broker *broker;
    LIST_FOREACH (broker, &group->brokers, link)
        if (broker != except)
            term = MAX_OF(term, broker->term);
    return term;
}

/* The record decides, unless a claim is newer than our copy of it, or is an Apache broker's. */
static bool record_overrules(const struct master_choice *election, int64_t claimed_term)
{
    return election && claimed_term != NO_TERM && claimed_term <= election->epoch;
}

struct registered_leadership registry_leadership(const struct registry *registry,
                                                 struct bytes group_name, int64_t now_ms)
{
    const struct registered_group *group = registry_group(registry, group_name);
    const struct master_choice *election = table_get(&registry->elections, group_name);
    const struct registered_broker *claimant = broker_with_id(group, MASTER_ID);
    int64_t term = highest_term(group, NULL);
    if (election)
        term = MAX_OF(term, election->epoch);

    if (claimant && !record_overrules(election, claimant->term))
        return (struct registered_leadership){claimant->address, claimant->ha_address, term};
    if (election && (group_broker(group, bytes_of(election->master.address)) ||
                     now_ms - election->present_ms < ABSENT_MASTER_MS))
        return (struct registered_leadership){election->master.address, election->master.ha_address,
                                              term};
    return (struct registered_leadership){.term = term};
}

static bool may_lead(const struct registry *registry, const struct register_request *claim,
                     struct error *why)
{
    const struct master_choice *election = table_get(&registry->elections, claim->group);
    if (record_overrules(election, claim->term))
        return bytes_equal(claim->address, bytes_of(election->master.address)) ||
               error_set(why, "the group's record names %s as master in epoch %" PRId64,
                         election->master.address, election->epoch);

    const struct registered_group *group = registry_group(registry, claim->group);
    const struct registered_broker *self = group_broker(group, claim->address);
    const struct registered_broker *incumbent = broker_with_id(group, MASTER_ID);
    if (incumbent && incumbent == self)
        return true;
    int64_t term = highest_term(group, self);
    if (claim->term != NO_TERM && claim->term < term)
        return error_set(why, "its term is %" PRId64 " and the group has reached %" PRId64,
                         claim->term, term);
    if (claim->term == NO_TERM && incumbent && claim->version.state < incumbent->version.state)
        return error_set(why, "%s has a later stateVersion", incumbent->address);
    return true;
}

static bool has_room(const struct registry *registry, const struct register_request *registration)
{
    const struct registered_group *group = registry_group(registry, registration->group);
    if (!group)
        return registry->groups.count < MAX_GROUPS;
    size_t others = 0;
    const struct registered_broker *broker;
    LIST_FOREACH (broker, &group->brokers, link)
        others += broker->id != registration->id &&
                  !bytes_equal(bytes_of(broker->address), registration->address);
    return others < MAX_GROUP_BROKERS;
}

static void set_text(char **slot, struct bytes text)
{
    free(*slot);
    *slot = bytes_duplicate(text);
}

static struct registered_group *
join_group(struct registry *registry, const struct register_request *registration, int64_t now_ms)
{
    struct registered_group *group = registry_group(registry, registration->group);
    if (!group_broker(group, registration->address)) {
        TABLE_FOREACH (entry, &registry->groups) {
            struct registered_broker *moved = group_broker(entry.value, registration->address);
            if (moved)
                drop(registry, entry.value, moved, "it joined another group", now_ms);
        }
    }
    bool fresh = !group;
    if (fresh) {
        group = NEW(struct registered_group);
        group->name = bytes_duplicate(registration->group);
        table_put(&registry->groups, registration->group, group);
    }
    if (fresh || registration->id == MASTER_ID) {
        set_text(&group->cluster, registration->cluster);
        set_text(&group->group_address, registration->group_address);
    }
    return group;
}

static struct registered_broker *take_id(struct registry *registry, struct registered_group *group,
                                         const struct register_request *registration,
                                         int64_t now_ms)
{
    struct registered_broker *holder = broker_with_id(group, registration->id);
    struct registered_broker *broker = group_broker(group, registration->address);
    if (broker && broker == holder)
        return broker;
    if (!broker) {
        broker = NEW(struct registered_broker);
        broker->address = bytes_duplicate(registration->address);
        LIST_INSERT_HEAD(&group->brokers, broker, link);
    }
    broker->id = registration->id;
    broker->has_version = false;
    log_info("%s: %s registered as id %" PRId64, group->name, broker->address, broker->id);
    if (registration->has_static_topics)
        log_warn("%s has static topics, whose queue mapping routes leave out", group->name);
    if (holder)
        drop(registry, group, holder, "another address took its id", now_ms);
    return broker;
}

static void remember_node(struct registry *registry, struct known_group *group,
                          const struct register_request *registration)
{
    for (size_t i = group->node_count; registration->node_id && i-- > 0;) {
        const struct known_node *node = &group->nodes[i];
        if (node->node_id == registration->node_id && registry_misses(registry, group, node)) {
            log_info("%s: %s has moved to %.*s", group->name, node->address,
                     BYTES_ARG(registration->address));
            known_forget_node(&registry->known, group, node);
        }
    }
    /* Nodes that are gone must not keep out one that is there. */
    if (group->node_count == MAX_GROUP_BROKERS && !known_node(group, registration->address)) {
        const struct known_node *oldest = group->nodes;
        while (!registry_misses(registry, group, oldest))
            oldest++;
        log_warn("%s: %s is forgotten, since a group has at most %d nodes", group->name,
                 oldest->address, MAX_GROUP_BROKERS);
        known_forget_node(&registry->known, group, oldest);
    }
    known_put_node(&registry->known, group, registration->address, registration->node_id);
}

static void remember(struct registry *registry, const struct registered_group *live,
                     const struct register_request *registration)
{
    struct known *known = &registry->known;
    struct known_group *group =
        known_put_group(known, registration->group, bytes_of(live->cluster));
    if (!group)
        return;
    remember_node(registry, group, registration);
    group_topics_remember(known, group, live, registration);
}

enum register_outcome registry_register(struct registry *registry,
                                        const struct register_request *registration,
                                        const void *connection, int64_t now_ms, struct error *why)
{
    if (registration->id == MASTER_ID && !may_lead(registry, registration, why)) {
        error_context(why, "%.*s cannot be master of %.*s", BYTES_ARG(registration->address),
                      BYTES_ARG(registration->group));
        return REFUSED_OLD_TERM;
    }
    if (!has_room(registry, registration)) {
        error_set(why, "a nameserver holds at most %d groups of %d brokers", MAX_GROUPS,
                  MAX_GROUP_BROKERS);
        return REFUSED_TOO_MANY;
    }
    if (!group_topics_fit(registry, registration, why))
        return REFUSED_TOO_MANY;
    struct registered_group *group = join_group(registry, registration, now_ms);
    struct registered_broker *broker = take_id(registry, group, registration, now_ms);
    bool changed =
        !broker->has_version || !data_version_equal(broker->version, registration->version);
    group_topics_take(registry, group, broker, registration, changed);
    remember(registry, group, registration);

    set_text(&broker->ha_address, registration->ha_address);
    set_text(&broker->outside_address, registration->outside_address);
    broker->is_stale = registration->is_stale;
    broker->grpc_port = registration->grpc_port;
    broker->outside_grpc_port = registration->outside_grpc_port;
    broker->takes_spread_polls = registration->takes_spread_polls;
    broker->machine = registration->machine;
    broker->term = registration->term;
    broker->connection = connection;
    broker->heard_ms = now_ms;
    broker->timeout_ms = registration->timeout_ms;
    broker->version = registration->version;
    /* Apache's brokers announce a new topic alone. If that is the first we hear of one, it must
     * not conclude from its version that we have the rest. */
    broker->has_version |= registration->full || registration->topic_count != 1;
    return ADMITTED;
}
