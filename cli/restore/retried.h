/* cli/restore/retried.h: the messages that consumer groups had read past, and were still to get
 * again as retries. Retries go with their topic, so a restore must not skip those messages. */
#pragma once

#include "cli/restore/definition.h"

/* Fills lowest, from a position's key to the uint64_t queue offset of its first such message. The
 * values are for free. end is the log offset as of which the definition holds. */
bool find_retried(const struct topic_past *past, const struct topic_definition *definition,
                  uint64_t end, struct table *lowest, struct error *err);
