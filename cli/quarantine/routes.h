/* cli/quarantine/routes.h: where a message from the quarantine can be sent, with the topic made
 * again if its creation was cut too. */
#pragma once

#include "cli/quarantine/stranded.h"
#include "cli/shared/session.h"
#include "common/table.h"

struct resend_route {
    char *topic;
    struct group_list groups;
    bool exists; /* If not, any groups are those where a send would create it. */
};

/* routes goes from a topic to its route, and owns the result. */
struct resend_route *resend_route_find(struct session *session, struct table *routes,
                                       struct bytes topic, struct error *err);
void resend_route_free(void *value);
bool resend_route_need_topic(struct session *session, struct resend_route *route,
                             const struct stranded *stranded, struct error *err);
/* NULL if no group takes sends for the topic. */
const struct listed_group *resend_route_choose(const struct resend_route *route,
                                               const struct record *message);
bool group_has_stored(const struct listed_group *group, const struct record *record);
