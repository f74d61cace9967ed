/* common/net/loop_reads.h: bounds how long one pass of the loop reads connections. Internal to
 * common/net. */
#pragma once

#include "common/net/loop.h"

/* From a connection's read event. Once the pass has had its share, the events that are still ready
 * wait for the next pass, in their order. */
void loop_note_read(struct loop *loop);
