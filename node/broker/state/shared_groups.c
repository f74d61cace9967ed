#include "node/broker/state/shared_groups.h"

#include "common/memory.h"

#define SEEDED_A_STEP 256
#define RETRY_MS 200

struct shared_groups {
    const struct journal *journal;
    const struct node_settings *settings;
    struct groups *groups;
    struct shared *shared;
    struct buffer name; /* The cluster's prefix, and then whichever group was named last. */
    size_t prefix_size;
    struct buffer next_seed; /* Where the search for groups without a definition goes on. */
    struct timer *seed_timer;
};

static struct bytes name_of(struct shared_groups *sharing, struct bytes group)
{
    sharing->name.size = sharing->prefix_size;
    buffer_add(&sharing->name, group);
    return buffer_bytes(&sharing->name);
}

static bool has_defaults(struct bytes name, const struct group *group)
{
    struct buffer usual = {0};
    group_write_default(name, &usual);
    bool same = bytes_equal(group->document, buffer_bytes(&usual));
    buffer_free(&usual);
    return same;
}

/* The group's own record goes first. If a failover cuts between the two, the caller is told so. */
bool shared_groups_put(struct shared_groups *sharing, const struct json *config,
                       struct refusal *refusal)
{
    struct bytes name = json_text_field(config, "groupName");
    if (!groups_stage(sharing->groups, config, refusal) ||
        !replicated_map_flush(groups_replicated_map(sharing->groups), refusal))
        return false;
    return !shared_is_possible(sharing->shared) ||
           shared_put(sharing->shared, DEFINED_GROUP, name_of(sharing, name),
                      groups_find(sharing->groups, name)->document, refusal);
}

bool shared_groups_remove(struct shared_groups *sharing, struct bytes name, struct refusal *refusal)
{
    struct replicated_map *map = groups_replicated_map(sharing->groups);
    replicated_map_remove(map, name);
    if (!replicated_map_flush(map, refusal))
        return false;
    struct bytes defined = name_of(sharing, name);
    return !shared_is_possible(sharing->shared) ||
           !shared_latest(sharing->shared, DEFINED_GROUP, defined).data ||
           shared_put(sharing->shared, DEFINED_GROUP, defined, NO_BYTES, refusal);
}

static bool stage_arrival(struct shared_groups *sharing, struct bytes name, struct bytes document,
                          struct refusal *refusal)
{
    if (!document.data) {
        replicated_map_remove(groups_replicated_map(sharing->groups), name);
        return true;
    }
    refusal->reason = REASON_BAD_ARGUMENT;
    const struct json *config = json_parse(document, &refusal->why);
    if (!config)
        return false;
    bool ok = groups_stage(sharing->groups, config, refusal);
    json_free(config);
    return ok;
}

static bool follow(void *arg, const struct definition *definition, struct refusal *refusal)
{
    struct shared_groups *sharing = arg;
    if (definition->kind != DEFINED_GROUP ||
        !bytes_start_with(definition->name, name_of(sharing, NO_BYTES)))
        return true;
    struct bytes name = bytes_after(definition->name, sharing->prefix_size);
    const struct group *group = groups_find(sharing->groups, name);
    if (bytes_equal(group ? group->document : NO_BYTES, definition->value) ||
        (definition->revision == 0 && group && !has_defaults(name, group)))
        return true;
    return stage_arrival(sharing, name, definition->value, refusal) &&
           replicated_map_flush(groups_replicated_map(sharing->groups), refusal);
}

/* False if a later try may succeed. */
static bool seed(struct shared_groups *sharing, struct bytes name)
{
    struct refusal refusal;
    const struct group *group = groups_find(sharing->groups, name);
    if (!group || (sharing->settings->auto_create_groups && has_defaults(name, group)))
        return true;
    return shared_seed(sharing->shared, DEFINED_GROUP, name_of(sharing, name), group->document,
                       &refusal) ||
           refusal.reason < REASON_NOT_MASTER;
}

static void seed_some(void *arg)
{
    struct shared_groups *sharing = arg;
    if (!journal_is_master(sharing->journal))
        return;
    if (!shared_is_possible(sharing->shared)) {
        timer_once(sharing->seed_timer, RETRY_MS);
        return;
    }
    const struct sorted_view *view = replicated_map_view(groups_replicated_map(sharing->groups));
    struct sorted_cursor at = sorted_seek(view, buffer_bytes(&sharing->next_seed));
    const struct sorted_entry *entry;
    for (size_t count = 0; (entry = sorted_next(view, &at)); count++) {
        if (count < SEEDED_A_STEP && seed(sharing, sorted_key(entry)))
            continue;
        sharing->next_seed.size = 0;
        buffer_add(&sharing->next_seed, sorted_key(entry));
        timer_once(sharing->seed_timer, count == SEEDED_A_STEP ? 1 : RETRY_MS);
        return;
    }
}

static void start_seeding(void *arg)
{
    struct shared_groups *sharing = arg;
    sharing->next_seed.size = 0;
    timer_once(sharing->seed_timer, 0);
}

static const struct leader_calls leader_calls = {.lead = start_seeding};

struct shared_groups *shared_groups_new(const struct journal *journal,
                                        const struct node_settings *settings, struct groups *groups,
                                        struct shared *shared)
{
    struct shared_groups *sharing = NEW(struct shared_groups);
    *sharing = (struct shared_groups){journal, settings, groups, shared};
    buffer_printf(&sharing->name, "%s/", settings->cluster_name);
    sharing->prefix_size = sharing->name.size;
    sharing->seed_timer = timer_new(journal->loop, seed_some, sharing);
    shared_on_arrival(shared, follow, sharing);
    leader_watch_add(journal->leader_watch, &leader_calls, sharing);
    return sharing;
}

void shared_groups_free(struct shared_groups *sharing)
{
    timer_free(sharing->seed_timer);
    buffer_free(&sharing->name);
    buffer_free(&sharing->next_seed);
    free(sharing);
}
