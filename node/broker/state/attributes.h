/* node/broker/state/attributes.h: changes to a topic's attributes, written "+key=value,-key". */
#pragma once

#include "node/broker/state/topics.h"

#define ATTRIBUTES_MAX_BYTES 4096

bool attributes_check(struct bytes changes, struct refusal *refusal);
/* The retention that the topic would have after these changes. */
bool attributes_preview_keep(const struct topic *topic, struct bytes changes,
                             struct keep_rule *rule, struct refusal *refusal);
/* Appends the topic, with the attributes that it had before and these changes to them. */
bool attributes_put_topic(struct topics *topics, struct topic topic, struct bytes changes,
                          struct refusal *refusal);
