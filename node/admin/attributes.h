/* node/admin/attributes.h: changes to a topic's attributes, written "+key=value,-key". */
#pragma once

#include "node/journal.h"

#define ATTRIBUTES_MAX_BYTES 4096

/* current and the result are JSON objects of texts; current may be absent. */
bool attributes_change(struct bytes current, struct bytes changes, struct buffer *out,
                       struct refusal *refusal);
