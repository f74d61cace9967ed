/* common/base64.h: standard base64 with padding, by OpenSSL. Both append to out. */
#pragma once

#include "common/buffer.h"

void base64_encode(struct bytes raw, struct buffer *out);
bool base64_decode(struct bytes text, struct buffer *out);
