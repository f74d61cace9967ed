#include "ha/state/replica_list.h"

#include "ha/codec.h"
#include "ha/state/epochs.h"

#define REPLICA_LIST_TOPIC BYTES("rmq_sys_gantry_roster")
/* A node that a master has not seen for this long counts as retired. */
#define RETIRED_AFTER_MS (24 * 3600 * 1000)

static void save(void *module, struct buffer *out)
{
    const struct replica_list *replica_list = module;
    pack_map(out, 2);
    pack_format_version(out);
    pack_array_field(out, "members", replica_list->count);
    for (size_t i = 0; i < replica_list->count; i++)
        pack_member(out, &replica_list->members[i]);
}

static bool load(void *module, struct bytes saved, struct error *err)
{
    struct replica_list *replica_list = module;
    msgpack_unpacked state;
    if (saved.data && !unpack_versioned(saved, &state, err))
        return error_context(err, "cannot read the list of replicas");
    *replica_list = (struct replica_list){.store = replica_list->store};
    if (!saved.data)
        return true;
    const msgpack_object *members = packed_field(&state.data, "members");
    replica_list->count = MIN_OF(packed_count(members), REPLICA_LIST_MAX);
    for (size_t i = 0; i < replica_list->count; i++)
        replica_list->members[i] = packed_member(packed_item(members, i));
    msgpack_unpacked_destroy(&state);
    return true;
}

static void apply(void *module, const struct record *record)
{
    struct error err;
    if (bytes_equal(record->topic, REPLICA_LIST_TOPIC) && !load(module, record->body, &err))
        store_reject_record(((struct replica_list *)module)->store, record, &err);
}

static const struct store_part replica_list_part = {
    .name = "roster",
    .only_own_records = true,
    .apply = apply,
    .save = save,
    .load = load,
};

void replica_list_attach(struct replica_list *replica_list, struct store *store)
{
    replica_list->store = store;
    store_add_part(store, &replica_list_part, replica_list);
}

static size_t place_of(const struct replica_list *replica_list, const struct member *member)
{
    for (size_t i = 0; i < replica_list->count; i++)
        if (replica_list->members[i].node_id == member->node_id)
            return i;
    size_t place = 0;
    while (place < replica_list->count &&
           strcmp(replica_list->members[place].address, member->address) != 0)
        place++;
    return place;
}

/* Returns whether the list changed. A node that lost its data takes the place of its former self
 * only once it has caught up: until then its answer says nothing of what was acknowledged. */
static bool mark_present(struct replica_list *replica_list, const struct member *member,
                         bool caught_up, int64_t now_ms)
{
    size_t place = place_of(replica_list, member);
    if (place == REPLICA_LIST_MAX)
        return false;
    struct member *listed = &replica_list->members[place];
    replica_list->seen_ms[place] = now_ms;
    if (place == replica_list->count)
        replica_list->count++;
    else if (!caught_up ||
             (listed->node_id == member->node_id && listed->incarnation == member->incarnation &&
              strcmp(listed->address, member->address) == 0))
        return false;
    *listed = *member;
    return true;
}

static bool drop_retired(struct replica_list *replica_list, int64_t now_ms)
{
    size_t kept = 0;
    for (size_t i = 0; i < replica_list->count; i++) {
        int64_t seen_ms = replica_list->seen_ms[i] ? replica_list->seen_ms[i] : now_ms;
        if (now_ms - seen_ms >= RETIRED_AFTER_MS)
            continue;
        replica_list->members[kept] = replica_list->members[i];
        replica_list->seen_ms[kept++] = seen_ms;
    }
    bool dropped = kept < replica_list->count;
    replica_list->count = kept;
    return dropped;
}

static void append(struct replica_list *replica_list, struct replica_list *next)
{
    struct buffer body = {0};
    struct error err;
    save(next, &body);
    /* On a store that refuses it, the next call tries again. */
    if (append_own_record(replica_list->store, REPLICA_LIST_TOPIC, buffer_bytes(&body), &err))
        replica_list->pending_end = store_ends(replica_list->store).appended;
    buffer_free(&body);
}

void replica_list_maintain(struct replica_list *replica_list, const struct member *self,
                           const struct decider *decider, int64_t now_ms)
{
    struct follower_status followers[HA_MAX_FOLLOWERS];
    size_t count = decider_followers(decider, followers);
    uint64_t applied = store_ends(replica_list->store).applied;
    if (applied < replica_list->pending_end || (count == 0 && replica_list->count == 0))
        return;

    struct replica_list next = *replica_list;
    bool changed = mark_present(&next, self, true, now_ms);
    uint64_t confirm = decider_status(decider)->confirm;
    for (size_t i = 0; i < count; i++)
        changed |= mark_present(&next, &followers[i].member, followers[i].acked >= confirm, now_ms);
    changed |= drop_retired(&next, now_ms);
    if (changed)
        append(replica_list, &next);
    else
        memcpy(replica_list->seen_ms, next.seen_ms, sizeof next.seen_ms);
}

void replica_list_retire(struct replica_list *replica_list, size_t place)
{
    replica_list->seen_ms[place] = INT64_MIN / 2;
}

void replica_list_rest(struct replica_list *replica_list)
{
    replica_list->pending_end = 0;
    memset(replica_list->seen_ms, 0, sizeof replica_list->seen_ms);
}
