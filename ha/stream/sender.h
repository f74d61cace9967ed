/* ha/stream/sender.h: serves the log to a node that was welcomed: the stream, and the digests and
 * the snapshot that it may need first. The loop's thread only. */
#pragma once

#include "ha/decide/decider.h"
#include "ha/stream/link.h"
#include "store/store.h"

/* Frames carry the promise and the confirm offset that status has when they are sent. If the log
 * cannot be read, the link's down callback runs, from the loop. */
struct sender *sender_new(struct loop *loop, struct store *store, struct link *link,
                          const struct decider_status *status);
void sender_free(struct sender *sender);
void sender_stream_from(struct sender *sender, uint64_t offset);
/* The written end has moved, or the link has drained. */
void sender_wake(struct sender *sender);
/* Takes FRAME_WANT_DIGEST or FRAME_WANT_SNAPSHOT. */
bool sender_answer(struct sender *sender, const struct wire_header *request, struct error *err);
