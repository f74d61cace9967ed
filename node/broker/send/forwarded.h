/* node/broker/send/forwarded.h: stores a forwarded send once, however often its relay repeats it.
 *
 * A relay numbers what it forwards. The master appends a note of that number in one atomic batch
 * with the messages, so whichever node leads next has both or neither. A note is forgotten once its
 * relay says that it has the answer, and no clock is involved. */
#pragma once

#include "node/broker/journal.h"
#include "node/broker/send/send.h"

struct forwarded;

/* Between store_open and store_recover. */
struct forwarded *forwarded_new(const struct journal *journal);
void forwarded_free(struct forwarded *forwarded);

/* If the send has a forward_id and was stored before, this gives it the places and the token that
 * it had then, valid until the next append, and returns true. */
bool forwarded_recall(struct forwarded *forwarded, struct send *send);
/* Appends the records of any send, with a note if it has a forward_id. */
bool forwarded_append(struct forwarded *forwarded, struct send *send, struct refusal *refusal);
/* In place of a send that was stored before. The original may not be replicated yet, so the answer
 * waits for an empty marker: once that is confirmed, so is everything before it. */
bool forwarded_append_marker(struct forwarded *forwarded, struct refusal *refusal);
