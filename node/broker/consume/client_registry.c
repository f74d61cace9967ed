#include "node/broker/consume/client_registry.h"

#include <stdio.h>

#include "common/clock.h"
#include "common/memory.h"
#include "node/broker/consume/subscriptions.h"

#define DROPPED_A_STEP 2048

LIST_HEAD(member_list, group_member);

static void tell_changed(const struct client_registry *registry, struct bytes group)
{
    if (registry->changed)
        registry->changed(registry->arg, group);
}

static void attach(struct client_registry *registry, struct group_member *member,
                   struct client_session *session)
{
    struct member_list *list = table_get(&registry->sessions, SESSION_KEY(session));
    if (!list) {
        list = NEW(struct member_list);
        table_put(&registry->sessions, SESSION_KEY(session), list);
    }
    member->session = session;
    LIST_INSERT_HEAD(list, member, of_session);
    if (TAILQ_EMPTY(&registry->longest_silent_first))
        TAILQ_INIT(&registry->longest_silent_first);
    TAILQ_INSERT_TAIL(&registry->longest_silent_first, member, by_silence);
}

static void detach(struct client_registry *registry, struct group_member *member)
{
    if (registry->next_reviewed == member)
        registry->next_reviewed = TAILQ_NEXT(member, by_silence);
    LIST_REMOVE(member, of_session);
    TAILQ_REMOVE(&registry->longest_silent_first, member, by_silence);
    struct member_list *list = table_get(&registry->sessions, SESSION_KEY(member->session));
    if (LIST_EMPTY(list))
        free(table_remove(&registry->sessions, SESSION_KEY(member->session)));
}

const struct table *client_registry_members(const struct client_registry *registry,
                                            struct bytes group)
{
    static const struct table nobody;
    const struct table *members = table_get(&registry->groups, group);
    return members ? members : &nobody;
}

const struct group_member *client_registry_first_on(const struct client_registry *registry,
                                                    struct client_session *session)
{
    const struct member_list *list = table_get(&registry->sessions, SESSION_KEY(session));
    return list ? LIST_FIRST(list) : NULL;
}

const struct group_member *client_registry_find_client(const struct client_registry *registry,
                                                       struct bytes client_id)
{
    const struct member_list *list = table_get(&registry->clients, client_id);
    return list ? LIST_FIRST(list) : NULL;
}

static struct group_member *add_member(struct client_registry *registry, struct bytes group,
                                       struct bytes client_id)
{
    struct table *members = table_get(&registry->groups, group);
    if (!members) {
        members = NEW(struct table);
        table_put(&registry->groups, group, members);
        if (registry->keeps_names)
            sorted_put(&registry->names, sorted_entry_new(group, NO_BYTES, 0));
    }
    struct group_member *member = NEW(struct group_member);
    member->group = bytes_duplicate(group);
    member->client_id = bytes_duplicate(client_id);
    table_put(members, client_id, member);
    struct member_list *same_client = table_get(&registry->clients, client_id);
    if (!same_client) {
        same_client = NEW(struct member_list);
        table_put(&registry->clients, client_id, same_client);
    }
    LIST_INSERT_HEAD(same_client, member, of_client);
    registry->count++;
    return member;
}

bool client_registry_join(struct client_registry *registry, struct bytes group,
                          const struct caller *caller, const struct heartbeat *heartbeat)
{
    struct bytes client_id = heartbeat->client_id;
    if (!session_is_open(caller->session))
        return true;
    struct group_member *member = table_get(client_registry_members(registry, group), client_id);
    bool is_new = !member;
    if (is_new && registry->count >= CLIENT_REGISTRY_MAX_MEMBERS)
        return false;
    if (is_new)
        member = add_member(registry, group, client_id);
    else
        detach(registry, member);
    attach(registry, member, caller->session);
    free(member->account);
    member->account = bytes_duplicate(caller->account);
    member->origin = caller->origin;
    member->language = heartbeat->language;
    member->version = heartbeat->version;
    struct bytes sdk_version = heartbeat->sdk_version.size ? heartbeat->sdk_version : BYTES("");
    snprintf(member->sdk_version, sizeof member->sdk_version, "%.*s", BYTES_ARG(sdk_version));
    member->heard_ms = steady_ms();
    if (is_new)
        tell_changed(registry, group);
    return true;
}

static void remove_member(struct client_registry *registry, struct group_member *member)
{
    struct bytes group = bytes_of(member->group);
    struct table *members = table_get(&registry->groups, group);
    table_remove(members, bytes_of(member->client_id));
    if (members->count == 0) {
        table_clear(members, NULL);
        free(table_remove(&registry->groups, group));
        sorted_remove(&registry->names, group);
    }
    detach(registry, member);
    LIST_REMOVE(member, of_client);
    if (!client_registry_find_client(registry, bytes_of(member->client_id)))
        free(table_remove(&registry->clients, bytes_of(member->client_id)));
    registry->count--;
    tell_changed(registry, group);
    subscriptions_clear_own(&member->subscribed);
    free(member->group);
    free(member->client_id);
    free(member->account);
    free(member);
}

void client_registry_leave(struct client_registry *registry, struct bytes group,
                           struct bytes client_id)
{
    struct group_member *member = table_get(client_registry_members(registry, group), client_id);
    if (member)
        remove_member(registry, member);
}

void client_registry_drop_session(struct client_registry *registry, struct client_session *session)
{
    const struct member_list *list = table_get(&registry->sessions, SESSION_KEY(session));
    struct group_member *next = NULL;
    for (struct group_member *member = list ? LIST_FIRST(list) : NULL; member; member = next) {
        next = LIST_NEXT(member, of_session);
        remove_member(registry, member);
    }
}

bool client_registry_drop_silent(struct client_registry *registry, int64_t heard_before_ms)
{
    struct group_member *member = TAILQ_FIRST(&registry->longest_silent_first);
    for (size_t i = 0; member && member->heard_ms < heard_before_ms; i++) {
        if (i == DROPPED_A_STEP)
            return false;
        struct group_member *next = TAILQ_NEXT(member, by_silence);
        remove_member(registry, member);
        member = next;
    }
    return true;
}

void client_registry_begin_review(struct client_registry *registry)
{
    registry->next_reviewed = TAILQ_FIRST(&registry->longest_silent_first);
}

bool client_registry_review(struct client_registry *registry,
                            bool (*may_stay)(void *arg, const struct group_member *member),
                            void *arg)
{
    for (size_t work = 0; registry->next_reviewed && work < DROPPED_A_STEP;) {
        struct group_member *member = registry->next_reviewed;
        registry->next_reviewed = TAILQ_NEXT(member, by_silence);
        work += 1 + member->subscribed.count;
        if (!may_stay(arg, member))
            remove_member(registry, member);
    }
    return !registry->next_reviewed;
}

void client_registry_clear(struct client_registry *registry)
{
    registry->changed = NULL;
    while (!client_registry_drop_silent(registry, INT64_MAX))
        continue;
    table_clear(&registry->groups, NULL);
    sorted_clear(&registry->names);
    table_clear(&registry->clients, NULL);
    table_clear(&registry->sessions, NULL);
}
