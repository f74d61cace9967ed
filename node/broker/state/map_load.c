#include "node/broker/state/map_load.h"

#include "common/memory.h"

#define LOADED_BYTES_A_STEP ((size_t)256 << 10)

struct map_load {
    struct part_load load;
    const struct replicated_map_kind *kind;
    struct map_state *in_force;
    struct map_changes changes;
    struct map_state built; /* Once it is installed, it has the old entries. */
};

struct sorted_entry *map_entry_new(const struct replicated_map_kind *kind, struct bytes key,
                                   struct bytes value)
{
    struct sorted_entry *entry = sorted_entry_new(key, value, kind->parsed_bytes);
    kind->parse(sorted_key(entry), sorted_value(entry), entry->extra);
    return entry;
}

static bool build_some(struct part_load *part_load)
{
    struct map_load *load = (struct map_load *)part_load;
    size_t before = load->changes.items.size;
    for (struct bytes key, value; before - load->changes.items.size < LOADED_BYTES_A_STEP;) {
        if (!map_changes_next(&load->changes, &key, &value))
            return true;
        map_state_change(&load->built, key,
                         value.data ? map_entry_new(load->kind, key, value) : NULL);
    }
    return false;
}

static void install(struct part_load *part_load)
{
    struct map_load *load = (struct map_load *)part_load;
    sorted_replace(&load->in_force->entries, &load->built.entries);
    load->in_force->packed_bytes = load->built.packed_bytes;
    load->in_force->seed_id = load->changes.imported;
}

static bool free_some(struct part_load *part_load)
{
    struct map_load *load = (struct map_load *)part_load;
    if (!sorted_clear_some(&load->built.entries))
        return false;
    free(load);
    return true;
}

struct part_load *map_load_begin(const struct replicated_map_kind *kind, struct map_state *state,
                                 struct bytes saved, struct error *err)
{
    struct map_changes changes = {0};
    if (saved.size && !map_changes_open(saved, &changes, err)) {
        error_context(err, "the saved %s", kind->name);
        return NULL;
    }
    struct map_load *load = NEW(struct map_load);
    *load = (struct map_load){{build_some, install, free_some}, kind, state, changes};
    return &load->load;
}
