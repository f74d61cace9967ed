#include "node/consume/roster.h"

#include "common/access/rules.h"
#include "common/clock.h"
#include "common/memory.h"

LIST_HEAD(member_list, member);

static struct bytes key_of(struct peer *const *peer)
{
    return (struct bytes){(const uint8_t *)peer, sizeof(void *)};
}

static void tell_changed(const struct roster *roster, struct bytes group)
{
    if (roster->changed)
        roster->changed(roster->arg, group);
}

static void attach(struct roster *roster, struct member *member, struct peer *peer)
{
    struct member_list *list = table_get(&roster->peers, key_of(&peer));
    if (!list) {
        list = NEW(struct member_list);
        table_put(&roster->peers, key_of(&peer), list);
    }
    member->peer = peer;
    LIST_INSERT_HEAD(list, member, of_peer);
}

static void detach(struct roster *roster, struct member *member)
{
    LIST_REMOVE(member, of_peer);
    struct member_list *list = table_get(&roster->peers, key_of(&member->peer));
    if (LIST_EMPTY(list))
        free(table_remove(&roster->peers, key_of(&member->peer)));
}

const struct table *roster_members(const struct roster *roster, struct bytes group)
{
    static const struct table nobody;
    const struct table *members = table_get(&roster->groups, group);
    return members ? members : &nobody;
}

const struct member *roster_find_client(const struct roster *roster, struct bytes client_id)
{
    TABLE_FOREACH (at, &roster->groups) {
        const struct member *member = table_get(at.value, client_id);
        if (member)
            return member;
    }
    return NULL;
}

static struct member *add_member(struct roster *roster, struct bytes group, struct bytes client_id)
{
    struct table *members = table_get(&roster->groups, group);
    if (!members) {
        members = NEW(struct table);
        table_put(&roster->groups, group, members);
    }
    struct member *member = NEW(struct member);
    member->group = bytes_duplicate(group);
    member->client_id = bytes_duplicate(client_id);
    table_put(members, client_id, member);
    roster->count++;
    return member;
}

bool roster_join(struct roster *roster, struct bytes group, struct bytes client_id,
                 const struct request *heartbeat)
{
    if (!peer_is_open(heartbeat->to.peer))
        return true;
    struct member *member = table_get(roster_members(roster, group), client_id);
    bool is_new = !member;
    if (is_new && roster->count >= ROSTER_MAX_MEMBERS)
        return false;
    if (is_new)
        member = add_member(roster, group, client_id);
    else
        detach(roster, member);
    attach(roster, member, heartbeat->to.peer);
    struct bytes access_key = frame_field(&heartbeat->frame, ACCESS_KEY_FIELD);
    access_key.size = MIN_OF(access_key.size, ACCOUNT_NAME_MAX_BYTES);
    free(member->access_key);
    member->access_key = bytes_duplicate(access_key);
    member->language = heartbeat->frame.language;
    member->version = heartbeat->frame.version;
    member->heard_ms = steady_ms();
    if (is_new)
        tell_changed(roster, group);
    return true;
}

static void remove_member(struct roster *roster, struct member *member)
{
    struct bytes group = bytes_of(member->group);
    struct table *members = table_get(&roster->groups, group);
    table_remove(members, bytes_of(member->client_id));
    if (members->count == 0) {
        table_clear(members, NULL);
        free(table_remove(&roster->groups, group));
    }
    detach(roster, member);
    roster->count--;
    tell_changed(roster, group);
    free(member->group);
    free(member->client_id);
    free(member->access_key);
    free(member);
}

void roster_leave(struct roster *roster, struct bytes group, struct bytes client_id)
{
    struct member *member = table_get(roster_members(roster, group), client_id);
    if (member)
        remove_member(roster, member);
}

static void drop_listed(struct roster *roster, struct member_list *list, int64_t heard_before_ms)
{
    struct member *next = NULL;
    for (struct member *member = LIST_FIRST(list); member; member = next) {
        next = LIST_NEXT(member, of_peer);
        if (member->heard_ms < heard_before_ms)
            remove_member(roster, member);
    }
}

void roster_drop_peer(struct roster *roster, struct peer *peer)
{
    struct member_list *list = table_get(&roster->peers, key_of(&peer));
    if (list)
        drop_listed(roster, list, INT64_MAX);
}

void roster_drop_silent(struct roster *roster, int64_t heard_before_ms)
{
    TABLE_FOREACH (at, &roster->peers)
        drop_listed(roster, at.value, heard_before_ms);
}

void roster_clear(struct roster *roster)
{
    roster->changed = NULL;
    roster_drop_silent(roster, INT64_MAX);
    table_clear(&roster->groups, NULL);
    table_clear(&roster->peers, NULL);
}
