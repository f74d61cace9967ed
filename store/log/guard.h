/* store/log/guard.h: keeps a bad disk from killing the process. Touching a mapped page that the
 * file has lost, or that the disk cannot read, raises SIGBUS. In a segment such a page reads as
 * zeros instead, which then fail their CRC like any other damage. Any thread may call. */
#pragma once

#include "store/log/segments.h"

/* From when the segment is mapped until just before it is unmapped. */
void guard_add(struct segment *segment);
void guard_remove(struct segment *segment);
