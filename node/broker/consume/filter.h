/* node/broker/consume/filter.h: which messages a subscription wants. A NULL filter wants all. */
#pragma once

#include "node/broker/journal.h"
#include "node/settings.h"

#define FILTER_MAX_BYTES 65536

struct filter;

/* An absent type means TAG. *filter owns its text. */
bool filter_parse(const struct node_settings *settings, struct bytes type, struct bytes expression,
                  struct filter **filter, struct refusal *refusal);
void filter_free(struct filter *filter);
/* About how many bytes it holds. */
size_t filter_memory(const struct filter *filter);
bool filter_type_is_tags(struct bytes type);
/* False only if the queue entry alone rules the message out. */
bool filter_may_match(const struct filter *filter, int64_t tags_code);
bool filter_matches(const struct filter *filter, const struct record *record);
