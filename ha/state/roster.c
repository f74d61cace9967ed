#include "ha/state/roster.h"

#include "ha/codec.h"
#include "ha/state/epochs.h"

#define ROSTER_TOPIC BYTES("rmq_sys_gantry_roster")
/* A node that a master has not seen for this long counts as retired. */
#define RETIRED_AFTER_MS (24 * 3600 * 1000)

static void save(void *module, struct buffer *out)
{
    const struct roster *roster = module;
    pack_map(out, 2);
    pack_format_version(out);
    pack_array_field(out, "members", roster->count);
    for (size_t i = 0; i < roster->count; i++)
        pack_member(out, &roster->members[i]);
}

static bool load(void *module, struct bytes saved, struct error *err)
{
    struct roster *roster = module;
    msgpack_unpacked state;
    if (saved.data && !unpack_versioned(saved, &state, err))
        return error_context(err, "cannot read the list of replicas");
    *roster = (struct roster){.store = roster->store};
    if (!saved.data)
        return true;
    const msgpack_object *members = packed_field(&state.data, "members");
    roster->count = MIN_OF(packed_count(members), ROSTER_MAX);
    for (size_t i = 0; i < roster->count; i++)
        roster->members[i] = packed_member(packed_item(members, i));
    msgpack_unpacked_destroy(&state);
    return true;
}

static void apply(void *module, const struct record *record)
{
    struct error err;
    if (bytes_equal(record->topic, ROSTER_TOPIC) && !load(module, record->body, &err))
        store_reject_record(((struct roster *)module)->store, record, &err);
}

static const struct store_part roster_part = {
    .name = "roster",
    .apply = apply,
    .save = save,
    .load = load,
};

void roster_attach(struct roster *roster, struct store *store)
{
    roster->store = store;
    store_add_part(store, &roster_part, roster);
}

static size_t place_of(const struct roster *roster, const struct member *member)
{
    for (size_t i = 0; i < roster->count; i++)
        if (roster->members[i].node_id == member->node_id)
            return i;
    size_t place = 0;
    while (place < roster->count && strcmp(roster->members[place].address, member->address) != 0)
        place++;
    return place;
}

/* Returns whether the list changed. A node that lost its data takes the place of its former self
 * only once it has caught up: until then its answer says nothing of what was acknowledged. */
static bool mark_present(struct roster *roster, const struct member *member, bool caught_up,
                         int64_t now_ms)
{
    size_t place = place_of(roster, member);
    if (place == ROSTER_MAX)
        return false;
    struct member *listed = &roster->members[place];
    roster->seen_ms[place] = now_ms;
    if (place == roster->count)
        roster->count++;
    else if (!caught_up ||
             (listed->node_id == member->node_id && listed->incarnation == member->incarnation &&
              strcmp(listed->address, member->address) == 0))
        return false;
    *listed = *member;
    return true;
}

static bool drop_retired(struct roster *roster, int64_t now_ms)
{
    size_t kept = 0;
    for (size_t i = 0; i < roster->count; i++) {
        int64_t seen_ms = roster->seen_ms[i] ? roster->seen_ms[i] : now_ms;
        if (now_ms - seen_ms >= RETIRED_AFTER_MS)
            continue;
        roster->members[kept] = roster->members[i];
        roster->seen_ms[kept++] = seen_ms;
    }
    bool dropped = kept < roster->count;
    roster->count = kept;
    return dropped;
}

static void append(struct roster *roster, struct roster *next)
{
    struct buffer body = {0};
    struct error err;
    save(next, &body);
    /* On a store that refuses it, the next call tries again. */
    if (append_own_record(roster->store, ROSTER_TOPIC, buffer_bytes(&body), &err))
        roster->pending_end = store_ends(roster->store).appended;
    buffer_free(&body);
}

void roster_maintain(struct roster *roster, const struct member *self,
                     const struct decider *decider, int64_t now_ms)
{
    struct follower_status followers[HA_MAX_FOLLOWERS];
    size_t count = decider_followers(decider, followers);
    uint64_t applied = store_ends(roster->store).applied;
    if (applied < roster->pending_end || (count == 0 && roster->count == 0))
        return;

    struct roster next = *roster;
    bool changed = mark_present(&next, self, true, now_ms);
    uint64_t confirm = decider_status(decider)->confirm;
    for (size_t i = 0; i < count; i++)
        changed |= mark_present(&next, &followers[i].member, followers[i].acked >= confirm, now_ms);
    changed |= drop_retired(&next, now_ms);
    if (changed)
        append(roster, &next);
    else
        memcpy(roster->seen_ms, next.seen_ms, sizeof next.seen_ms);
}

void roster_rest(struct roster *roster)
{
    roster->pending_end = 0;
    memset(roster->seen_ms, 0, sizeof roster->seen_ms);
}
