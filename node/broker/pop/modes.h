/* node/broker/pop/modes.h: whether a group pulls or pops a topic, kept in a replicated map. */
#pragma once

#include "node/broker/broker.h"
#include "node/broker/state/metadata.h"

struct modes;

struct modes *modes_new(const struct journal *journal, const struct node_settings *settings,
                        const struct metadata *metadata);
void modes_free(struct modes *modes);
/* Its keys are positions, and its parsed values are struct consume_mode. */
struct replicated_map *modes_replicated_map(const struct modes *modes);

struct consume_mode modes_find(const struct modes *modes, struct bytes topic, struct bytes group);
/* Appends one, given as in Apache's messageRequestMode.json. */
bool modes_put(struct modes *modes, const struct json *document, struct refusal *refusal);
/* Returns the key of such a document, which borrows room, and adds its value. On any thread. */
struct bytes mode_encode(const struct json *document, struct position_key *room,
                         struct buffer *value);
