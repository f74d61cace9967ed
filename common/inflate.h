/* common/inflate.h: undoes the compression of large bodies and registrations. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#define INFLATED_MAX_BYTES (64u << 20)
#define CODEC_ZLIB 0

/* Replaces out's content. The record's sysFlag names the codec: zlib, LZ4 or zstd. */
bool inflate_body(int32_t sys_flag, struct bytes body, struct buffer *out, struct error *err);
