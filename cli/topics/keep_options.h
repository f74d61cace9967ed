/* cli/topics/keep_options.h: --keep and --keep-bytes, as changes to a topic's attributes. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Each adds its changes and a comma. A NULL text adds nothing. */
bool add_keep_time(const char *text, struct buffer *changes, struct error *err);
bool add_keep_bytes(const char *text, struct buffer *changes, struct error *err);
