/* common/net/loop_reads.h: bounds how long one pass of the loop reads connections. Internal to
 * common/net. */
#pragma once

#include "common/net/loop.h"

/* From a connection's read event. Once the pass has had its share, the events that are still ready
 * wait for the next pass, in their order. */
void loop_note_read(struct loop *loop);
/* Before an owner hears that its connection has closed. A client may leave much to clean up, so
 * the pass is timed from here on, however few connections it has read. */
void loop_note_close(struct loop *loop);
bool loop_has_had_its_share(const struct loop *loop);
/* As loop_defer, for the end of the next pass. */
void loop_postpone(struct loop *loop, struct task *task);
