/* cli/restore/resume.h: tells what an interrupted restore has left from any other topic of that
 * name. A restore sends each queue in order, so the last message of a queue is the source's at that
 * place only if nobody else has sent to it. */
#pragma once

#include "admin/client/queues.h"
#include "store/offline/topic_past.h"

/* How many messages the queue has had. */
int64_t held_in_queue(const struct queue_list *held, int32_t queue_id);
/* Whether each queue of the group's topic holds the start of the source's, and nothing else. */
bool check_resumable(struct asker asker, const struct listed_group *group, const char *topic,
                     const struct queue_list *held, const struct topic_past *past,
                     bool *is_resumable, struct error *err);
