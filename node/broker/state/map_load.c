#include "node/broker/state/map_load.h"

#include "common/memory.h"

#define LOADED_BYTES_A_STEP ((size_t)256 << 10)
#define INDEXED_A_STEP 4096

struct map_load {
    struct part_load load;
    const struct replicated_map_kind *kind;
    void *module;
    struct map_state *in_force;
    struct map_changes changes;
    /* Once the load is installed, these two have the old entries. */
    struct map_state built;
    uint8_t *index; /* NULL unless the kind has one. */
    struct sorted_cursor unindexed;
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
    for (size_t count = 0; before - load->changes.items.size < LOADED_BYTES_A_STEP; count++) {
        struct bytes key, value;
        if (load->index && count == INDEXED_A_STEP)
            break;
        if (!map_changes_next(&load->changes, &key, &value))
            return true;
        struct sorted_entry *entry = value.data ? map_entry_new(load->kind, key, value) : NULL;
        map_state_change(&load->built, key, entry);
        if (load->index)
            load->kind->index->set(load->index, key, entry ? entry->extra : NULL);
    }
    return false;
}

static void swap_indexes(struct map_load *load)
{
    uint8_t *in_force = load->kind->index->of_module(load->module);
    for (size_t i = 0; i < load->kind->index->size; i++) {
        uint8_t old = in_force[i];
        in_force[i] = load->index[i];
        load->index[i] = old;
    }
}

static void install(struct part_load *part_load)
{
    struct map_load *load = (struct map_load *)part_load;
    sorted_replace(&load->in_force->entries, &load->built.entries);
    load->in_force->packed_bytes = load->built.packed_bytes;
    load->in_force->seed_id = load->changes.imported;
    if (load->index)
        swap_indexes(load);
}

/* Key by key, as clearing a large index at once would hold the loop. */
static void free_some_of_index(struct map_load *load)
{
    for (size_t i = 0; i < INDEXED_A_STEP; i++) {
        const struct sorted_entry *entry = sorted_next(&load->built.entries.view, &load->unindexed);
        if (!entry) {
            load->kind->index->clear(load->index);
            free(load->index);
            load->index = NULL;
            return;
        }
        load->kind->index->set(load->index, sorted_key(entry), NULL);
    }
}

static bool free_some(struct part_load *part_load)
{
    struct map_load *load = (struct map_load *)part_load;
    if (load->index) {
        free_some_of_index(load);
        return false;
    }
    if (!sorted_clear_some(&load->built.entries))
        return false;
    free(load);
    return true;
}

struct part_load *map_load_begin(const struct replicated_map_kind *kind, void *module,
                                 struct map_state *state, struct bytes saved, struct error *err)
{
    struct map_changes changes = {0};
    if (saved.size && !map_changes_open(saved, &changes, err)) {
        error_context(err, "the saved %s", kind->name);
        return NULL;
    }
    struct map_load *load = NEW(struct map_load);
    *load = (struct map_load){{build_some, install, free_some}, kind, module, state, changes};
    if (kind->index)
        load->index = allocate_zeroed(1, kind->index->size);
    return &load->load;
}
