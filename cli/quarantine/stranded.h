/* cli/quarantine/stranded.h: the messages that a node's quarantine holds, each as its sender would
 * send it again. The broker's own records are left out, and so is a parked copy of a message whose
 * delivery, recall or rollback is there too. A committed one keeps SYS_TRANSACTION_COMMIT. */
#pragma once

#include "cli/quarantine/topics.h"

struct stranded {
    const struct record *record;
    const struct cut_topics *topics; /* Empty unless the walk marks. */
    bool was_purged;                 /* Known only if the walk marks. */
    bool stays; /* The visitor sets it for one that a later walk is to show again. */
};

typedef bool (*stranded_visitor)(void *arg, struct stranded *stranded, struct error *err);

struct stranded_walk {
    const char *root;
    const char *commitlog; /* May be NULL. */
    bool with_resent;
    /* Notes in the quarantine how far the visitor got, so that a later walk goes on from there. */
    bool marks_resent;
    stranded_visitor visit;
    /* Gets a cut's recalls as they were stored, before its messages, as their timers run. */
    stranded_visitor visit_recall;
    void *arg;
};

bool stranded_walk(const struct stranded_walk *walk, struct error *err);
/* When the timer that a recall names is due. */
int64_t recalled_time(const struct record *recall);
