/* common/settings/properties.h: the syntax of Java's properties files, in UTF-8 with or without a
 * byte order mark, and with any line ends. Comments are skipped undecoded. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Key and value are UTF-8, and borrowed for the call. */
typedef bool properties_visitor(void *context, struct bytes key, struct bytes value, size_t line,
                                struct error *err);

/* Stops at the first failure, whose text then starts with "line N". */
bool properties_file_parse(struct bytes text, properties_visitor *visit, void *context,
                           struct error *err);
/* Adds one line that Java reads back as this key and value. */
void properties_file_add(struct buffer *out, const char *key, struct bytes value);
/* Without the blanks at either end, the invisible ones that come with pasted text included. */
struct bytes properties_file_trim(struct bytes text);
