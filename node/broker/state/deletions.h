/* node/broker/state/deletions.h: the deletions of topics and groups, kept in a replicated map.
 *
 * A deletion takes several records, and a failover may cut the log between them. So it is noted
 * first, and whichever node leads next finishes it. A topic's note then stays for as long as the
 * log is older: a message that waits in a queue shared by all topics is dropped when its turn
 * comes, if it lies before the note. Nothing is noted before record format 2. */
#pragma once

#include "node/broker/state/position.h"
#include "node/broker/state/replicated_map.h"

enum deleted_kind {
    DELETED_TOPIC = 'T',
    DELETED_GROUP = 'G',
};

struct deletions;

/* Between store_open and store_recover. */
struct deletions *deletions_new(const struct journal *journal);
void deletions_free(struct deletions *deletions);

/* Both append, and take a checked name. */
bool deletions_begin(struct deletions *deletions, enum deleted_kind kind, struct bytes name,
                     struct refusal *refusal);
bool deletions_finish(struct deletions *deletions, enum deleted_kind kind, struct bytes name,
                      struct refusal *refusal);
/* Finds one that was begun and not finished, and is not yet in found, which it joins. *name borrows
 * room. */
bool deletions_find_unfinished(const struct deletions *deletions, struct table *found,
                               enum deleted_kind *kind, struct bytes *name,
                               uint8_t room[RETRY_TOPIC_MAX_BYTES]);

/* While a deletion takes several steps, consumers must add nothing behind it. */
void deletions_close(struct deletions *deletions, enum deleted_kind kind, struct bytes name,
                     bool is_closed);
bool deletions_check_open(const struct deletions *deletions, struct position position,
                          struct refusal *refusal);

/* Whether this stored message's topic has been deleted since. That of a parked message is the one
 * that it waits for, and a retry also belongs to the topic where it failed. */
bool deletions_cover(const struct deletions *deletions, const struct record *record);
/* NULL, unless this topic holds other topics' messages that a reader must check so. */
const struct deletions *deletions_for_readers(const struct deletions *deletions,
                                              struct bytes topic);
/* Rises whenever that may have become true of more messages. */
uint64_t deletions_changes(const struct deletions *deletions);
