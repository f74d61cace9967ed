/* node/broker/consume/told_offsets.h: remembers which offsets of a queue this node has told each
 * client. An offset that a consumer got here since the last reuse is one of this log.
 *
 * A client may ask on a side channel and pull on another connection. So what is told there counts
 * for every connection from that host. */
#pragma once

#include "node/broker/consume/reuse.h"
#include "node/broker/session.h"

/* Pairs of a client and a queue. What is told past the limit is not remembered. */
#define TOLD_QUEUES_MAX (1 << 18)

struct told_offsets;

struct told_offsets *told_offsets_new(const struct reuses *reuses);
void told_offsets_free(struct told_offsets *told);
void told_offsets_drop_session(struct told_offsets *told, const struct client_session *session);

/* These pass over the position's group, as questions about a queue name none. */

void told_offsets_note(struct told_offsets *told, const struct client_session *session,
                       struct position position, uint64_t offset, bool is_start);
/* Java asks for the queue's start before each seek, so with may_seek that covers any offset. */
bool told_offsets_cover(const struct told_offsets *told, const struct client_session *session,
                        struct position position, uint64_t offset, bool may_seek);
