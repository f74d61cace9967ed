/* common/settings/value.h: one setting's value, from text and back. */
#pragma once

#include "common/settings.h"

/* Without the blanks and the closing semicolon that people leave. Empty means the default. */
struct bytes setting_clean(struct bytes text);
/* Stores clean text in values, or only checks it if values is NULL. */
bool setting_parse(const struct setting *row, struct bytes text, void *values, struct error *err);
void setting_dump(const struct setting *row, const void *values, struct buffer *out);
