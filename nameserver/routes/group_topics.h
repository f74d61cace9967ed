/* nameserver/routes/group_topics.h: how the registry's topics follow from what brokers register. */
#pragma once

#include "nameserver/routes/registry.h"

/* Whether the nameserver has room for the topics that this registration adds. */
bool group_topics_fit(const struct registry *registry, const struct register_request *registration,
                      struct error *why);
/* `changed` says that the broker's data version is new. */
void group_topics_take(struct registry *registry, struct registered_group *group,
                       struct registered_broker *broker,
                       const struct register_request *registration, bool changed);
/* Once the group has no master, routes what its slaves told early. That master may have stored
 * messages in topics that it never announced. */
void group_topics_fill_in(struct registry *registry, struct registered_group *group);
/* Brings the group's known topics in line with a registration that `live` has taken. */
void group_topics_remember(struct known *known, struct known_group *group,
                           const struct registered_group *live,
                           const struct register_request *registration);
