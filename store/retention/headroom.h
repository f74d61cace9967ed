/* store/retention/headroom.h: a file that only holds disk space. A deletion may first need a
 * checkpoint or an archive object, and another program may have taken the last free byte.
 *
 * Both calls may wait for the disk. The file has no content, so a crash or its loss costs nothing.
 */
#pragma once

#include <stdint.h>

/* Does nothing if the file is whole, or if it would leave the disk full. */
void headroom_take(const char *root, uint64_t segment_bytes);
void headroom_give_up(const char *root);
