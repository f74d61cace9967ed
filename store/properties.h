/* store/properties.h: a message's properties: name 0x01 value 0x02, the last 0x02 optional. */
#pragma once

#include "common/buffer.h"

/* Takes the next pair off *rest, skipping malformed ones as clients do. */
bool properties_next(struct bytes *rest, struct bytes *name, struct bytes *value);
/* NO_BYTES when absent. */
struct bytes properties_get(struct bytes properties, struct bytes name);
int64_t properties_get_int(struct bytes properties, struct bytes name, int64_t fallback);
/* Appends a pair, after the separator that the last one may lack. */
void properties_add(struct buffer *out, struct bytes name, struct bytes value);
void properties_add_int(struct buffer *out, struct bytes name, int64_t value);
/* Appends all but those named. The list ends with NULL. */
void properties_copy_without(struct buffer *out, struct bytes properties, const char *const *names);

/* Java's String.hashCode of UTF-8 text. */
int32_t java_hash(struct bytes text);
/* The hash of a longer text, given that of its start. */
int32_t java_hash_more(int32_t so_far, struct bytes text);
