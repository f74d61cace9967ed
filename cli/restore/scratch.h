/* cli/restore/scratch.h: a private folder in TMPDIR or /var/tmp that does not outlive the command,
 * even if that is interrupted or killed. */
#pragma once

#include <sys/types.h>

#include "common/error.h"

struct scratch {
    char *path;
    pid_t remover;
    int pipe_fd; /* The remover waits until this is closed. */
};

bool scratch_open(struct scratch *scratch, struct error *err);
void scratch_close(struct scratch *scratch);
