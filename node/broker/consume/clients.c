#include "node/broker/consume/clients.h"

#include "common/clock.h"
#include "common/memory.h"

#define SWEEP_MS 1000
#define SWEPT_A_STEP 2048
#define NOTIFIED_A_STEP 1024
/* Subscriptions outlast their members for a while, so the client registry's limit does not bound
 * them. */
#define SUBSCRIBED_GROUPS_MAX 262144
/* A subscription's version is a time, and one above this is in nanoseconds. */
#define VERSION_IN_MS_MAX 1000000000000000
/* Clients send a heartbeat every 30 s. */
#define ALL_HEARD_MS 45000
/* Of the groups that share a connection, a pull looks for its own among this many. */
#define MEMBERS_SEARCHED_MAX 4096

struct clients {
    const struct journal *journal;
    const struct node_settings *settings;
    const struct metadata *metadata;
    struct access *access;
    uint64_t reviewed_version; /* Of the access. */
    struct client_registry producers;
    struct client_registry consumers;
    struct table subscriptions;
    size_t subscription_bytes;
    size_t pulled_count; /* In all their tables of that name. */
    struct table groups_to_notify;
    struct task notify_task;
    struct timer *notify_timer;
    struct table_cursor notified;
    struct timer *sweep_timer;
    struct table_cursor swept; /* What it misses as the table grows, the next sweep meets. */
    int64_t started_ms;
};

/* Returns how many it has told. */
static size_t notify_group(struct clients *clients, struct bytes name)
{
    const struct group *group = groups_find(clients->metadata->groups, name);
    if (!clients->settings->notify_consumers || (group && !group->notifies_members))
        return 0;
    const struct table *members = client_registry_members(&clients->consumers, name);
    TABLE_FOREACH (at, members) {
        struct client_session *session = ((struct group_member *)at.value)->session;
        session->type->push_rebalance(session, name);
    }
    return members->count;
}

/* It goes round the table, so that a group that keeps changing holds up no other. */
static void notify_groups(void *arg)
{
    struct clients *clients = arg;
    struct table_cursor *at = &clients->notified;
    for (size_t work = 0; clients->groups_to_notify.count; work++) {
        if (work >= NOTIFIED_A_STEP) {
            timer_once(clients->notify_timer, 0);
            return;
        }
        if (table_next(&clients->groups_to_notify, at)) {
            work += notify_group(clients, at->key);
            table_remove(&clients->groups_to_notify, at->key);
        } else {
            *at = (struct table_cursor){0};
        }
    }
    table_clear(&clients->groups_to_notify, NULL);
}

static void group_changed(void *arg, struct bytes group)
{
    struct clients *clients = arg;
    table_put(&clients->groups_to_notify, group, clients);
    loop_defer(clients->journal->loop, &clients->notify_task);
}

static bool check_owner(const struct group_member *member, const struct caller *caller,
                        struct refusal *refusal)
{
    return !member || bytes_equal(bytes_of(member->account), caller->account) ||
           refuse(refusal, REASON_NOT_AUTHORIZED,
                  "no permission: the client id %s belongs to another account; give this client "
                  "an instanceName of its own",
                  member->client_id);
}

bool clients_check_consumer_id(const struct clients *clients, const struct caller *caller,
                               struct bytes group, struct bytes id, struct refusal *refusal)
{
    return check_owner(table_get(client_registry_members(&clients->consumers, group), id), caller,
                       refusal);
}

/* A reply names no group, so a producer's id has one account in all of them. */
static bool check_producer_id(const struct clients *clients, const struct caller *caller,
                              struct bytes id, struct refusal *refusal)
{
    return check_owner(client_registry_find_client(&clients->producers, id), caller, refusal);
}

static bool join(struct client_registry *registry, struct bytes group, const struct caller *caller,
                 const struct heartbeat *heartbeat, struct refusal *refusal)
{
    if (group.size == 0 || group.size > RETRY_TOPIC_MAX_BYTES || memchr(group.data, 0, group.size))
        return check_group_name(group, refusal);
    return client_registry_join(registry, group, caller, heartbeat) ||
           refuse(refusal, REASON_LIMIT_REACHED, "this node has its limit of %d group members",
                  CLIENT_REGISTRY_MAX_MEMBERS);
}

/* Tools find a group's nodes by the route of its retry topic. A refusal can wait for the next
 * heartbeat. */
static void create_group(const struct clients *clients, struct bytes name)
{
    const struct metadata *metadata = clients->metadata;
    struct refusal refusal;
    uint8_t room[RETRY_TOPIC_MAX_BYTES];
    const struct group *group = groups_need(metadata->groups, name, &refusal);
    if (group && journal_admits(clients->journal, &refusal))
        (void)topics_ensure(metadata->topics, group_topic(RETRY_PREFIX, name, room),
                            MAX_OF(1, group->retry_queues), &refusal);
}

static bool may_subscribe(const struct clients *clients, const struct caller *caller,
                          const struct consumer_heartbeat *consumer, struct refusal *refusal)
{
    bool ok = authorize_group(clients->access, caller, consumer->group, refusal);
    for (size_t i = 0; ok && i < consumer->topic_count; i++)
        ok =
            authorize_topic(clients->access, caller, consumer->topics[i].topic, RIGHT_SUB, refusal);
    return ok;
}

static bool add_consumer(struct clients *clients, const struct consumer_heartbeat *consumer,
                         const struct caller *caller, const struct heartbeat *heartbeat,
                         struct refusal *refusal)
{
    struct bytes name = consumer->group;
    if (!may_subscribe(clients, caller, consumer, refusal) || !check_group_name(name, refusal) ||
        !clients_check_consumer_id(clients, caller, name, heartbeat->client_id, refusal) ||
        !join(&clients->consumers, name, caller, heartbeat, refusal))
        return false;
    create_group(clients, name);
    struct subscriptions *subscriptions = table_get(&clients->subscriptions, name);
    if (!subscriptions) {
        if (clients->subscriptions.count >= SUBSCRIBED_GROUPS_MAX)
            return refuse(refusal, REASON_LIMIT_REACHED,
                          "this node has its limit of %d consuming groups", SUBSCRIBED_GROUPS_MAX);
        subscriptions = NEW(struct subscriptions);
        subscriptions->total_bytes = &clients->subscription_bytes;
        table_put(&clients->subscriptions, name, subscriptions);
    }
    subscriptions->style = consumer->style;
    subscriptions->used_ms = steady_ms();
    if (heartbeat->lacks_subscriptions)
        return true;
    const struct node_settings *settings = clients->settings;
    const struct table *members = client_registry_members(&clients->consumers, name);
    struct group_member *member = table_get(members, heartbeat->client_id);
    bool changed;
    bool complete =
        subscriptions_update(subscriptions, consumer, members->count == 1, settings, &changed);
    if (member)
        complete &=
            subscriptions_update_own(subscriptions, &member->subscribed, consumer, settings);
    if (changed)
        group_changed(clients, name);
    return complete || refuse(refusal, REASON_LIMIT_REACHED,
                              "this node has its limit of %zu MiB of subscriptions",
                              SUBSCRIPTIONS_MAX_BYTES >> 20);
}

/* One client may serve many groups, so a bad one does not keep the others out. */
bool clients_take_heartbeat(struct clients *clients, const struct caller *caller,
                            const struct heartbeat *heartbeat, struct refusal *refusal)
{
    struct bytes id = heartbeat->client_id;
    if (id.size == 0 || id.size > CLIENT_ID_MAX_BYTES || memchr(id.data, 0, id.size))
        return refuse(refusal, REASON_BAD_ARGUMENT, "clientID must be text of 1 to %d bytes",
                      CLIENT_ID_MAX_BYTES);
    bool ok = true;
    struct refusal later;
    for (size_t i = 0; i < heartbeat->consumer_count; i++)
        ok &= add_consumer(clients, &heartbeat->consumers[i], caller, heartbeat,
                           ok ? refusal : &later);
    for (size_t i = 0; i < heartbeat->producer_group_count; i++)
        ok &= check_producer_id(clients, caller, id, ok ? refusal : &later) &&
              join(&clients->producers, heartbeat->producer_groups[i], caller, heartbeat,
                   ok ? refusal : &later);
    return ok;
}

void clients_leave(struct clients *clients, const struct caller *caller,
                   const struct farewell *farewell)
{
    struct bytes id = farewell->client_id;
    struct refusal unused;
    if (check_producer_id(clients, caller, id, &unused))
        client_registry_leave(&clients->producers, farewell->producer_group, id);
    if (clients_check_consumer_id(clients, caller, farewell->consumer_group, id, &unused))
        client_registry_leave(&clients->consumers, farewell->consumer_group, id);
}

void clients_drop_session(struct clients *clients, struct client_session *session)
{
    client_registry_drop_session(&clients->producers, session);
    client_registry_drop_session(&clients->consumers, session);
}

static void forget_group(struct clients *clients, struct bytes group)
{
    struct subscriptions *subscriptions = table_remove(&clients->subscriptions, group);
    clients->pulled_count -= subscriptions->pulled.count;
    subscriptions_free(subscriptions);
}

/* Its heartbeats are refused from now on, and until it fell silent it would keep its queues from
 * the members that may read them. */
static bool has_its_rights(void *access, const struct group_member *member)
{
    const struct host *from = &member->origin;
    const struct account *account = access_account(access, from, bytes_of(member->account));
    struct resource group = {RESOURCE_GROUP, bytes_of(member->group)};
    struct error unused;
    if (!account_may(account, from, group, RIGHT_SUB, &unused))
        return false;
    TABLE_FOREACH (at, &member->subscribed)
        if (!account_may_subscribe(account, from, at.key))
            return false;
    return true;
}

static bool review_rights(struct clients *clients)
{
    if (clients->reviewed_version != access_version(clients->access))
        client_registry_begin_review(&clients->consumers);
    clients->reviewed_version = access_version(clients->access);
    return client_registry_review(&clients->consumers, has_its_rights, clients->access);
}

static void sweep(void *arg)
{
    struct clients *clients = arg;
    int64_t now_ms = steady_ms();
    int64_t silent_ms = now_ms - clients->settings->client_silence_ms;
    timer_once(clients->sweep_timer, 0);
    if (!client_registry_drop_silent(&clients->producers, silent_ms) ||
        !client_registry_drop_silent(&clients->consumers, silent_ms) || !review_rights(clients))
        return;
    struct table_cursor *at = &clients->swept;
    for (size_t i = 0; i < SWEPT_A_STEP; i++) {
        if (!table_next(&clients->subscriptions, at)) {
            *at = (struct table_cursor){0};
            timer_once(clients->sweep_timer, SWEEP_MS);
            return;
        }
        struct subscriptions *subscriptions = at->value;
        if (client_registry_members(&clients->consumers, at->key)->count)
            subscriptions->used_ms = now_ms;
        else if (subscriptions->used_ms < silent_ms)
            forget_group(clients, at->key);
    }
}

/* Groups that came while this node could not append get their retry topics now. */
static void create_groups(void *arg)
{
    struct clients *clients = arg;
    TABLE_FOREACH (at, &clients->consumers.groups)
        create_group(clients, at.key);
}

static const struct leader_calls leader_calls = {.resume = create_groups};

struct clients *clients_new(const struct journal *journal, const struct node_settings *settings,
                            const struct metadata *metadata, struct access *access)
{
    struct clients *clients = NEW(struct clients);
    *clients = (struct clients){journal, settings, metadata, access};
    clients->consumers =
        (struct client_registry){.keeps_names = true, .changed = group_changed, .arg = clients};
    clients->notify_task = (struct task){.run = notify_groups, .arg = clients};
    clients->started_ms = steady_ms();
    clients->sweep_timer = timer_new(journal->loop, sweep, clients);
    clients->notify_timer = timer_new(journal->loop, notify_groups, clients);
    timer_once(clients->sweep_timer, SWEEP_MS);
    leader_watch_add(journal->leader_watch, &leader_calls, clients);
    return clients;
}

void clients_free(struct clients *clients)
{
    loop_cancel(clients->journal->loop, &clients->notify_task);
    timer_free(clients->notify_timer);
    timer_free(clients->sweep_timer);
    client_registry_clear(&clients->producers);
    client_registry_clear(&clients->consumers);
    table_clear(&clients->subscriptions, subscriptions_free);
    table_clear(&clients->groups_to_notify, NULL);
    free(clients);
}

const struct client_registry *clients_producers(const struct clients *clients)
{
    return &clients->producers;
}

const struct client_registry *clients_consumers(const struct clients *clients)
{
    return &clients->consumers;
}

const struct table *clients_all_subscriptions(const struct clients *clients)
{
    return &clients->subscriptions;
}

const struct subscriptions *clients_subscriptions(const struct clients *clients, struct bytes group)
{
    return table_get(&clients->subscriptions, group);
}

bool clients_pull_by_themselves(const struct clients *clients, struct bytes group)
{
    const struct subscriptions *subscriptions = clients_subscriptions(clients, group);
    return subscriptions && subscriptions->style.kind == CONSUMER_PULLS;
}

void clients_note_pull(struct clients *clients, struct position position, uint64_t next)
{
    struct subscriptions *subscriptions = table_get(&clients->subscriptions, position.group);
    if (!subscriptions || subscriptions->style.broadcast)
        return;
    struct position_key room;
    struct bytes key = position_key(position, &room);
    int64_t *pulled = table_get(&subscriptions->pulled, key);
    if (!pulled && (int64_t)clients->pulled_count >= clients->settings->max_offsets)
        return;
    if (!pulled) {
        pulled = NEW(int64_t);
        table_put(&subscriptions->pulled, key, pulled);
        clients->pulled_count++;
    }
    *pulled = (int64_t)next;
}

int64_t clients_pulled_to(const struct clients *clients, struct position position)
{
    const struct subscriptions *subscriptions = clients_subscriptions(clients, position.group);
    if (!subscriptions || client_registry_members(&clients->consumers, position.group)->count == 0)
        return NO_OFFSET;
    struct position_key room;
    const int64_t *pulled = table_get(&subscriptions->pulled, position_key(position, &room));
    return pulled ? *pulled : NO_OFFSET;
}

const struct group_member *clients_find_member(const struct clients *clients,
                                               struct client_session *session, struct bytes group)
{
    /* A client has one id in all its groups. */
    const struct group_member *any = client_registry_first_on(&clients->consumers, session);
    return any ? table_get(client_registry_members(&clients->consumers, group),
                           bytes_of(any->client_id))
               : NULL;
}

bool clients_have_member(const struct clients *clients, struct client_session *session,
                         struct bytes group)
{
    const struct group_member *member = clients_find_member(clients, session, group);
    return member && member->session == session;
}

/* NULL unless a member on this connection subscribes to the topic. */
static const struct own_subscription *find_own(const struct clients *clients,
                                               struct client_session *session,
                                               struct position position, int64_t version)
{
    const struct own_subscription *found = NULL;
    const struct group_member *member = client_registry_first_on(&clients->consumers, session);
    for (size_t i = 0; member && i < MEMBERS_SEARCHED_MAX; i++) {
        const struct own_subscription *own = bytes_equal(bytes_of(member->group), position.group)
                                                 ? table_get(&member->subscribed, position.topic)
                                                 : NULL;
        if (own && (!found || own->version == version))
            found = own;
        member = LIST_NEXT(member, of_session);
    }
    return found;
}

/* Java's pull consumer gives its subscriptions no version. Go counts in nanoseconds. */
bool clients_subscribed_before(const struct clients *clients, struct client_session *session,
                               struct position position, int64_t time_ms)
{
    const struct own_subscription *own = find_own(clients, session, position, 0);
    return own && own->version > VERSION_IN_MS_MAX && own->version / NS_PER_MS < time_ms;
}

bool clients_are_all_heard(const struct clients *clients)
{
    return steady_ms() - clients->started_ms > ALL_HEARD_MS;
}

static bool take_filter(const struct subscription *subscription, bool is_current,
                        const struct filter **filter, struct refusal *refusal)
{
    if (!is_current)
        return refuse(refusal, REASON_SUBSCRIPTION_BEHIND,
                      "the heartbeat with this subscription has not arrived yet");
    *filter = subscription->filter;
    if (subscription->problem)
        *refusal = *subscription->problem;
    return !subscription->problem;
}

bool clients_find_filter(const struct clients *clients, struct puller puller,
                         const struct group *group, const struct filter **filter,
                         struct refusal *refusal)
{
    struct position position = puller.position;
    const struct subscriptions *all = clients_subscriptions(clients, position.group);
    *filter = NULL;
    if (all && all->style.broadcast && !group->may_broadcast)
        return refuse(refusal, REASON_FORBIDDEN,
                      "no permission: group %.*s has consumeBroadcastEnable off",
                      BYTES_ARG(position.group));
    int64_t now_ms = steady_ms();
    bool all_heard = clients_are_all_heard(clients);
    bool differ = all && all->differed_ms &&
                  now_ms - all->differed_ms <= clients->settings->client_silence_ms;
    const struct own_subscription *own =
        differ || !all_heard ? find_own(clients, puller.session, position, puller.version) : NULL;
    if (own)
        return take_filter(own->shared, own->version >= puller.version, filter, refusal);

    /* Consumers check tags themselves, so where we cannot tell whose filter applies, they need not
     * wait for a heartbeat. */
    const struct subscription *found = all ? table_get(&all->by_topic, position.topic) : NULL;
    bool is_silent = !all || all->by_topic.count == 0;
    if (!found && puller.by_tags && (differ || (is_silent && !all_heard && group->may_broadcast)))
        return true;
    if (!found)
        return refuse(refusal, REASON_NOT_SUBSCRIBED,
                      "the last heartbeat of group %.*s did not subscribe to %.*s",
                      BYTES_ARG(position.group), BYTES_ARG(position.topic));
    bool may_be_anothers =
        (differ || !all_heard) && puller.version && found->version > puller.version;
    if (may_be_anothers && puller.by_tags)
        return true;
    return take_filter(found, !may_be_anothers && found->version >= puller.version, filter,
                       refusal);
}
