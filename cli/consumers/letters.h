/* cli/consumers/letters.h: a consumer group's dead letters. A topic cannot lose single messages, so
 * a consumer offset of our own marks how far they have been resent or dropped. */
#pragma once

#include "admin/client/queues.h"
#include "cli/shared/session.h"

struct letters {
    char *topic;
    struct group_list route;
    bool partial; /* A replica group that has some is missing, and is left out of the route. */
    struct queue_list queues; /* Their committed offset is the mark, and their lag what waits. */
};

/* A group without dead letters has no queues. The caller frees letters even after a failure. */
bool letters_open(struct session *session, const char *group, struct letters *letters,
                  struct error *err);
void letters_free(struct letters *letters);
bool letters_move_mark(struct session *session, const struct letters *letters,
                       const struct queue_state *queue, int64_t offset, struct error *err);
