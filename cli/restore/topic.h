/* cli/restore/topic.h: brings one topic back into a running cluster. */
#pragma once

#include "cli/shared/session.h"
#include "store/offline/history.h"

struct topic_restore {
    const char *topic;
    const char *new_name;    /* May be NULL. */
    const char *broker_name; /* NULL where the cluster has one group. */
    int64_t until_ms;
    bool yes;
};

/* Says what it found, and asks, before it changes anything. */
bool restore_topic(struct session *session, const struct store_history *history,
                   const struct topic_restore *wish, struct error *err);
