/* node/remoting/admin/statistics.h: how far a consumer group has read. */
#pragma once

#include "node/remoting/admin/survey.h"

/* A survey that writes Apache's ConsumeStats. The caller sets its group and fills its topics. */
struct offset_survey *group_survey_new(const struct admin *admin, struct request *request);
