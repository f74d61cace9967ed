/* cli/quarantine/stranded.h: the messages that a node's quarantine holds, each as its sender would
 * send it again. The broker's own records are left out, and so is a parked copy of a message whose
 * delivery, recall or rollback is there too. A committed one keeps SYS_TRANSACTION_COMMIT. */
#pragma once

#include "store/log/scan.h"

struct stranded_walk {
    const char *root;
    const char *commitlog; /* May be NULL. */
    bool with_resent;
    /* Notes in the quarantine how far the visitor got, so that a later walk goes on from there. */
    bool marks_resent;
    record_visitor visit;
    void *arg;
};

bool stranded_walk(const struct stranded_walk *walk, struct error *err);
