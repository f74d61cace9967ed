/* common/checksum.h: bytes that end with the CRC-32 of all before it, big-endian, as several small
 * files do. */
#pragma once

#include "common/buffer.h"

/* Appends the checksum of the buffer's bytes from start on. */
void checksum_append(struct buffer *out, size_t start);
/* Gives the bytes before the checksum. False if it does not match, or there are none. */
bool checksum_strip(struct bytes input, struct bytes *content);
