/* common/unicode.h: the little of Unicode that JSON and settings files need. */
#pragma once

#include "common/buffer.h"

/* Takes a character off *rest, which must not be empty. If none starts there, it takes one byte,
 * gives that, and returns false. */
bool utf8_next(struct bytes *rest, uint32_t *code_point);
bool utf8_is_valid(struct bytes text);
/* Half a surrogate pair becomes U+FFFD. */
void utf8_add(struct buffer *out, uint32_t code_point);
/* Decodes one \uXXXX at the start of *rest, or the two that make a surrogate pair. */
bool utf8_add_escape(struct buffer *out, struct bytes *rest);
struct bytes utf8_skip_bom(struct bytes text);
