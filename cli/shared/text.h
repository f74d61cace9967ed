/* cli/shared/text.h: bytes from the network, made safe for a terminal. Control characters, bytes
 * that are no UTF-8, and the marks that reorder a line can all make it show what is not there. */
#pragma once

#include "common/buffer.h"

bool is_safe_to_show(uint32_t code_point);
/* Cells that the text takes on a terminal. */
int display_width(struct bytes utf8);

/* Writes the unsafe as \n, \t, \x1b or \u202e, and doubles backslashes. Past max_characters it ends
 * with "...". */
void add_escaped(struct buffer *out, struct bytes text, size_t max_characters);

/* Prints the document on one line, with the unsafe as JSON escapes, and frees it. */
void print_document(struct buffer *document);
/* The same text, at the end of a buffer. */
void add_safe_json(struct buffer *out, struct bytes document);
