/* cli/quarantine/resend.h: sends what was cut from a node's log to the cluster again, once. */
#pragma once

#include "cli/shared/session.h"

struct resend_wish {
    const char *root;
    const char *commitlog;
    bool with_deleted; /* The messages of topics that were deleted since. */
};

bool quarantine_resend(struct session *session, const struct resend_wish *wish, struct error *err);
