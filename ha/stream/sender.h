/* ha/stream/sender.h: serves the log to a node that was welcomed: the stream, and the digests and
 * the snapshot that it may need first. The loop's thread only. */
#pragma once

#include "ha/decide/decider.h"
#include "ha/stream/link.h"
#include "store/store.h"

/* Frames carry the promise and the confirm offset that status has when they are sent. If the log
 * cannot be read, the link's down callback runs, from the loop. */
struct log_sender *log_sender_new(struct loop *loop, struct store *store, struct link *link,
                                  const struct decider_status *status);
void log_sender_free(struct log_sender *sender);
void log_sender_stream_from(struct log_sender *sender, uint64_t offset);
/* The written end has moved, or the link has drained. */
void log_sender_wake(struct log_sender *sender);
/* Takes FRAME_WANT_DIGEST or FRAME_WANT_SNAPSHOT. */
bool log_sender_answer(struct log_sender *sender, const struct wire_header *request,
                       struct error *err);
