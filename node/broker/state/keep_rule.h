/* node/broker/state/keep_rule.h: how long a topic is kept, and how much of it, by its attributes.
 */
#pragma once

#include "common/json.h"
#include "node/broker/reason.h"

#define KEEP_ATTRIBUTE_PREFIX "reserve."
/* Apache's, in hours. */
#define KEEP_HOURS_ATTRIBUTE "reserve.time"
#define KEEP_MS_ATTRIBUTE "reserve.ms"
#define KEEP_BYTES_ATTRIBUTE "reserve.bytes"
/* "false" where Apache's broker was given the time. Only its tiered store goes by it, so the log
 * holds messages that are older, and their owner may count on them. */
#define KEEP_ENFORCED_ATTRIBUTE "reserve.enforced"

struct keep_rule {
    int64_t ms;    /* 0 for no time of its own. */
    int64_t bytes; /* 0 for no limit. */
    /* Of retries and dead letters: the longest time of a topic that they came from. */
    int64_t copied_ms;
    bool is_ours;     /* This broker has checked the attributes. */
    bool is_enforced; /* Otherwise ms cannot shorten the log's time. */
};

/* Both take a TopicConfig document. */
struct keep_rule keep_rule_read(const struct json *config);
void keep_rule_write(const struct keep_rule *rule, struct buffer *out);
/* The rule that our own change of the attributes leaves. */
struct keep_rule keep_rule_changed(const struct keep_rule *old, struct bytes attributes);
/* The time that applies, or 0 for the log's. */
int64_t keep_rule_ms(const struct keep_rule *rule, int64_t log_ms);

/* How one rule keeps less than another. */
struct keep_cut {
    bool is_shorter;
    int64_t ms;    /* The new time, which may be the log's. */
    int64_t bytes; /* The new limit if it is lower, and otherwise 0. */
};
struct keep_cut keep_rule_cut(const struct keep_rule *old, const struct keep_rule *rule,
                              int64_t log_ms);
/* Whether a list of changes to attributes may touch the rule. */
bool keep_rule_is_named(struct bytes changes);
/* For a key that starts with KEEP_ATTRIBUTE_PREFIX. */
bool keep_rule_check_attribute(struct bytes key, struct bytes value, struct refusal *refusal);
