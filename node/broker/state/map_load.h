/* node/broker/state/map_load.h: loads a replicated map's saved state over many steps of the loop,
 * beside the state in force, as a store_part's begin_load does. */
#pragma once

#include "node/broker/state/map_record.h"
#include "node/broker/state/replicated_map.h"

/* On any thread. */
struct sorted_entry *map_entry_new(const struct replicated_map_kind *kind, struct bytes key,
                                   struct bytes value);
/* On a worker, as only the load's own calls touch the state and the module. NULL if saved cannot be
 * read. */
struct part_load *map_load_begin(const struct replicated_map_kind *kind, void *module,
                                 struct map_state *state, struct bytes saved, struct error *err);
