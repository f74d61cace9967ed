/* node/broker/state/names.h: what topics and groups may be called. */
#pragma once

#include "node/broker/reason.h"
#include "store/record.h"

/* Leaves room for RETRY_PREFIX within a topic's limit. */
#define GROUP_MAX_BYTES (RETRY_TOPIC_MAX_BYTES - (sizeof RETRY_PREFIX - 1))

bool check_topic_name(struct bytes name, struct refusal *refusal);
bool check_group_name(struct bytes name, struct refusal *refusal);
/* Whether only the broker itself appends to this topic. */
bool topic_is_closed(struct bytes name);
/* Whether its records have accounts' secrets, which no client and no dump may show. */
static inline bool topic_has_secrets(struct bytes name)
{
    return bytes_equal(name, BYTES("rmq_sys_gantry_definitions"));
}
/* prefix + group, written to room. The group's name must have been checked. */
struct bytes group_topic(const char *prefix, struct bytes group,
                         uint8_t room[RETRY_TOPIC_MAX_BYTES]);
