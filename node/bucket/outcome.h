/* node/bucket/outcome.h: how a job that repeats reports its failures. */
#pragma once

#include "common/error.h"
#include "common/log.h"

/* Keeps the latest in *failure, and logs only the start and the end of a run of them. */
static inline void note_outcome(struct error *failure, bool ok, const struct error *err,
                                const char *job)
{
    if (ok && *failure->text)
        log_info("can %s again", job);
    bool was_failing = *failure->text;
    *failure = ok ? (struct error){0} : *err;
    if (!ok)
        error_context(failure, "cannot %s", job);
    if (!ok && !was_failing)
        log_error("%s", failure->text);
}
