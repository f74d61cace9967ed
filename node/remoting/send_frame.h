/* node/remoting/send_frame.h: reads the frame of a send, a batch or a reply. */
#pragma once

#include "common/remoting/frame.h"
#include "node/broker/send/send.h"

/* Sets all that a send's caller sets, borrowing from the frame. */
bool send_read_frame(struct send *send, const struct frame *frame, struct refusal *refusal);
/* Negative unless a restore has sent it. */
int64_t send_restored_at(const struct frame *frame);
