/* ha/decide/lineage.h: whether two nodes hold the same group's log, and which may give way to the
 * other on fixed roles. Nodes and commands judge by the same functions. */
#pragma once

#include "ha/decide/message.h"

/* Whether the logs are those of two different groups. An empty log belongs to any. */
bool logs_are_strangers(const struct hello *a, const struct hello *b);
/* Whether it holds records that the other's log lacks. */
bool log_has_more(const struct hello *node, const struct hello *other);
/* Whether ours can become a prefix of theirs with no loss of what is known to be acknowledged. */
bool log_yields(const struct hello *ours, const struct hello *theirs);
/* The same for a cut that has been worked out already. */
bool log_may_be_cut(const struct hello *ours, const struct history *theirs, uint64_t cut);
/* Whether ours goes on from where the two part with an epoch that no promotion has begun. */
bool log_parts_by_restart(const struct hello *ours, const struct hello *theirs);

/* Whether its log lists replicas and it is none of them, as with a backup that was tried out. */
bool node_is_unlisted(const struct member *members, size_t count, uint64_t node_id);
/* The member with that address for clients, or NULL. */
const struct member *member_at(const struct member *members, size_t count, const char *address);
