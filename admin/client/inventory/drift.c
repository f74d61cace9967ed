#include "admin/client/inventory/drift.h"

const struct inventory *drift_model_of_consumer_group(const struct inventories *all,
                                                      const char *name)
{
    const struct inventory *model = NULL;
    for (size_t i = 0; i < all->count; i++) {
        struct sorted_map traits = {0};
        const struct json *config = table_get(&all->items[i].consumer_groups, bytes_of(name));
        traits_of_consumer_group(config, &traits);
        bool has_settings = traits.view.count > 0;
        sorted_clear(&traits);
        if (has_settings)
            return &all->items[i];
        if (config && !model)
            model = &all->items[i];
    }
    return model;
}

/* How a group reads a topic matters only where both replica groups have that topic. */
static void read_shared_settings(const struct inventory *inventory, const struct inventory *other,
                                 const char *name, struct sorted_map *out)
{
    struct sorted_map traits = {0};
    inventory_consumer_group(inventory, name, &traits);
    SORTED_FOREACH (entry, &traits.view) {
        struct bytes key = sorted_key(entry);
        struct bytes topic = bytes_start_with(key, BYTES(TRAIT_POP))
                                 ? bytes_after(key, strlen(TRAIT_POP))
                                 : NO_BYTES;
        if (!topic.data ||
            (table_get(&inventory->topics, topic) && table_get(&other->topics, topic)))
            traits_put(out, "", key, sorted_value(entry));
    }
    sorted_clear(&traits);
}

static bool differs(const struct drift *drift, const struct inventory *model,
                    const struct inventory *other, struct buffer *difference)
{
    struct sorted_map ours = {0}, theirs = {0};
    bool has_both = true;
    if (drift->is_topic) {
        has_both = inventory_topic(model, drift->name, &ours) &&
                   inventory_topic(other, drift->name, &theirs);
    } else {
        read_shared_settings(model, other, drift->name, &ours);
        read_shared_settings(other, model, drift->name, &theirs);
    }
    bool is_different =
        has_both && traits_describe_change(drift->is_topic ? topic_rows : consumer_group_rows,
                                           &ours, &theirs, difference);
    sorted_clear(&ours);
    sorted_clear(&theirs);
    return is_different;
}

/* The first group of the same cluster that can be compared. */
static const struct inventory *first_like(const struct inventories *all, const struct drift *drift,
                                          const struct inventory *other)
{
    const struct inventory *first = all->items;
    while (first < other &&
           (strcmp(first->group->cluster_name, other->group->cluster_name) != 0 ||
            (drift->is_topic && !table_get(&first->topics, bytes_of(drift->name)))))
        first++;
    return first;
}

void drift_find(const struct inventories *all, void (*found)(void *arg, const struct drift *drift),
                void *arg)
{
    struct name_list lists[2] = {0};
    struct buffer difference = {0};
    inventories_list_topics(all, &lists[0]);
    inventories_list_consumer_groups(all, &lists[1]);
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (size_t n = 0; n < lists[list].count; n++) {
            struct drift drift = {list == 0, lists[list].names[n]};
            difference.size = 0;
            for (size_t i = 1; i < all->count && difference.size == 0; i++) {
                const struct inventory *model = first_like(all, &drift, &all->items[i]);
                if (!differs(&drift, model, &all->items[i], &difference))
                    continue;
                drift.model = model->group->broker_name;
                drift.other = all->items[i].group->broker_name;
                drift.difference = buffer_bytes(&difference);
                found(arg, &drift);
            }
        }
        name_list_free(&lists[list]);
    }
    buffer_free(&difference);
}
