/* nameserver/console/api.h: what the console can ask of the nodes. pages/api.js has the shapes
 * of the answers. */
#pragma once

#include "nameserver/console/errand.h"

/* reads.c */
extern const struct errand_type groups_errand;
extern const struct errand_type traffic_errand;
extern const struct errand_type queues_errand;
extern const struct errand_type progress_errand;
extern const struct errand_type messages_errand;

/* changes.c */
extern const struct errand_type create_topic_errand;
extern const struct errand_type reset_errand;
extern const struct errand_type hand_over_errand;
