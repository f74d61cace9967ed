/* store/commit/committer.h: group commit. Follows the writer and replication's confirmations,
 * applies what they allow, ends the waiters, and tells the store's watchers. */
#pragma once

#include "store/internal.h"

void committer_new(struct store *store);
void committer_free(struct store *store);
/* After recovery or a cut: starts a writer, and counts only what is applied as confirmed. */
void committer_start(struct store *store);
/* For closing, once the writer has stopped: applies what is confirmed and ends every waiter. */
void committer_finish(struct store *store);

void committer_check_pressure(struct store *store);
bool committer_is_overloaded(const struct store *store, struct error *why);
/* Ends acknowledgements for good. The watchers hear of it at the end of the pass. */
void committer_fail(struct store *store, const struct error *why);
