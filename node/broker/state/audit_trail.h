/* node/broker/state/audit_trail.h: the newest entries of common/audit.h, in a replicated map, so
 * that they outlast failovers and retention.
 *
 * Admins' changes, other accounts' changes and refusals each have their own room, so nobody can
 * push out the entries of those with more rights. */
#pragma once

#include "node/broker/journal.h"

struct audit_trail;

/* Between store_open and store_recover. */
struct audit_trail *audit_trail_new(const struct journal *journal);
void audit_trail_free(struct audit_trail *trail);

/* Fails with REASON_BAD_ARGUMENT for an entry that no later try can add. */
bool audit_trail_add(struct audit_trail *trail, struct bytes text, struct refusal *refusal);

struct audit_query {
    int64_t since_ms;
    int64_t until_ms;
    struct bytes account; /* These two may be empty. */
    struct bytes text;
    size_t count;
};
/* A JSON array of the newest applied entries that match, the oldest first. */
void audit_trail_write(const struct audit_trail *trail, const struct audit_query *query,
                       struct buffer *out);
