#include "nameserver/routes/group_topics.h"

#include "common/memory.h"

#define PREFETCHED_TOPICS 8
/* Of one slave. The rest come with its next full registration. */
#define MAX_EARLY_TOPICS 4096

bool registry_has_room_for(const struct registry *registry, size_t topics, struct error *why)
{
    if (topics == 0)
        return true;
    TABLE_FOREACH (entry, &registry->groups)
        topics += ((const struct registered_group *)entry.value)->topics.count;
    return topics <= MAX_ROUTED_TOPICS ||
           error_set(why, "a nameserver holds at most %d topics over all groups",
                     MAX_ROUTED_TOPICS);
}

static size_t count_new_topics(const struct registry *registry,
                               const struct register_request *registration)
{
    const struct registered_group *group = registry_group(registry, registration->group);
    size_t count = 0;
    for (size_t i = 0; i < registration->topic_count; i++)
        count += !group || !table_get(&group->topics, registration->topics[i].name);
    return count;
}

/* Far from the limit, it need not look which of the topics are new. */
bool group_topics_fit(const struct registry *registry, const struct register_request *registration,
                      struct error *why)
{
    return registry_has_room_for(registry, registration->topic_count, why) ||
           registry_has_room_for(registry, count_new_topics(registry, registration), why);
}

struct registered_topic *group_put_topic(struct registered_group *group, struct listed_topic listed,
                                         bool reset)
{
    struct registered_topic *topic = table_get(&group->topics, listed.name);
    if (!topic) {
        topic = NEW(struct registered_topic);
        table_put(&group->topics, listed.name, topic);
    }
    if (reset || memcmp(&topic->registered, &listed.queues, sizeof listed.queues) != 0) {
        topic->registered = listed.queues;
        topic->perm = listed.queues.perm;
    }
    return topic;
}

static void prefetch_ahead(const struct table *topics, const struct register_request *registration,
                           size_t at)
{
    if (at + PREFETCHED_TOPICS < registration->topic_count)
        table_prefetch(topics, registration->topics[at + PREFETCHED_TOPICS].name);
}

static void take_master_topics(struct registry *registry, struct registered_group *group,
                               const struct register_request *registration, bool changed)
{
    uint64_t mark = ++registry->registration_count;
    size_t listed = 0;
    for (size_t i = 0; i < registration->topic_count; i++) {
        prefetch_ahead(&group->topics, registration, i);
        struct registered_topic *topic = group_put_topic(group, registration->topics[i], changed);
        listed += topic->listed_in != mark;
        topic->listed_in = mark;
    }
    struct known_group *known = known_group(&registry->known, registration->group);
    for (struct table_cursor entry = {0}; registration->full && group->topics.count > listed &&
                                          table_next(&group->topics, &entry);) {
        if (((const struct registered_topic *)entry.value)->listed_in == mark)
            continue;
        if (known)
            known_forget_topic(&registry->known, known, entry.key);
        free(table_remove(&group->topics, entry.key));
    }
}

/* A slave may lag, so it only fills gaps: a topic, or queues to read, that the routes lack. */
static bool fills_gap(const struct registered_group *group, struct listed_topic listed)
{
    const struct registered_topic *topic = table_get(&group->topics, listed.name);
    return !topic || topic->registered.read_count < listed.queues.read_count;
}

static void fill_gap(struct registered_group *group, struct listed_topic listed)
{
    struct registered_topic *topic = table_get(&group->topics, listed.name);
    if (topic)
        topic->registered.read_count =
            MAX_OF(topic->registered.read_count, listed.queues.read_count);
    else
        group_put_topic(group, listed, true);
}

void group_topics_fill_in(struct registry *registry, struct registered_group *group)
{
    if (broker_with_id(group, MASTER_ID))
        return;
    struct known_group *known = known_group(&registry->known, bytes_of(group->name));
    struct registered_broker *broker;
    LIST_FOREACH (broker, &group->brokers, link) {
        TABLE_FOREACH (entry, &broker->early_topics) {
            struct listed_topic listed = {entry.key, *(struct registered_queues *)entry.value};
            if (!fills_gap(group, listed))
                continue;
            fill_gap(group, listed);
            if (known)
                known_put_topic(&registry->known, known, listed);
        }
        table_clear(&broker->early_topics, free);
    }
}

/* While a master speaks for the group, a slave's topics are only set aside. An Apache slave's are
 * not, since it never says that one has gone. */
static void take_slave_topics(struct registered_group *group, struct registered_broker *slave,
                              const struct register_request *registration)
{
    bool has_master = broker_with_id(group, MASTER_ID);
    for (size_t i = 0; i < registration->topic_count; i++) {
        struct listed_topic listed = registration->topics[i];
        prefetch_ahead(&group->topics, registration, i);
        free(table_remove(&slave->early_topics, listed.name));
        if (!fills_gap(group, listed))
            continue;
        if (!has_master) {
            fill_gap(group, listed);
        } else if (registration->term != NO_TERM && slave->early_topics.count < MAX_EARLY_TOPICS) {
            struct registered_queues *queues = NEW(struct registered_queues);
            *queues = listed.queues;
            table_put(&slave->early_topics, listed.name, queues);
        }
    }
}

void group_topics_take(struct registry *registry, struct registered_group *group,
                       struct registered_broker *broker,
                       const struct register_request *registration, bool changed)
{
    if (registration->full)
        table_clear(&broker->early_topics, free);
    if (broker->id == MASTER_ID)
        take_master_topics(registry, group, registration, changed);
    else
        take_slave_topics(group, broker, registration);
    group_topics_fill_in(registry, group);
}

static void remember_topics(struct known *known, struct known_group *group,
                            const struct registered_group *live,
                            const struct register_request *registration)
{
    for (size_t i = 0; i < registration->topic_count; i++) {
        struct listed_topic listed = registration->topics[i];
        prefetch_ahead(&group->topics, registration, i);
        if (registration->id != MASTER_ID) {
            prefetch_ahead(&live->topics, registration, i);
            const struct registered_topic *topic = table_get(&live->topics, listed.name);
            if (!topic)
                continue;
            listed.queues = topic->registered;
        }
        known_put_topic(known, group, listed);
    }
}

/* Only a master's whole list removes topics, since a slave may come back with an empty store. */
void group_topics_remember(struct known *known, struct known_group *group,
                           const struct registered_group *live,
                           const struct register_request *registration)
{
    remember_topics(known, group, live, registration);
    if (registration->id != MASTER_ID || (!registration->full && registration->topic_count <= 1))
        return;
    /* It has just taken the whole list, so if it knows no more than that, none is stale. */
    if (registration->full && !known->overflowed && group->topics.count == live->topics.count)
        return;
    TABLE_FOREACH (entry, &group->topics)
        if (!table_get(&live->topics, entry.key))
            known_forget_topic(known, group, entry.key);
}
