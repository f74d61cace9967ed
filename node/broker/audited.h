/* node/broker/audited.h: changes of topics and groups as the values of an audit entry. */
#pragma once

#include "common/audit.h"
#include "node/broker/state/metadata.h"

/* attributes_put_topic, with the topic as it was and as it has become. */
bool audited_put_topic(struct audit_entry *entry, struct topics *topics, const struct topic *topic,
                       struct refusal *refusal);
/* These two come before the change. config is NULL for a deletion. */
void audit_topic_deletion(struct audit_entry *entry, const struct topics *topics,
                          struct bytes name);
void audit_group(struct audit_entry *entry, const struct groups *groups, struct bytes name,
                 const struct json *config);
