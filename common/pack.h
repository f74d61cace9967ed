/* common/pack.h: msgpack maps with text keys, the shape of all our own records, files and frames.
 * Readers skip keys they do not know, so that a later release can add some. */
#pragma once

#include <msgpack.h>

#include "common/buffer.h"
#include "common/error.h"

#define PACK_MAX_DEPTH 16

void pack_map(struct buffer *out, size_t pairs);
void pack_array(struct buffer *out, size_t items);
void pack_int(struct buffer *out, int64_t value);
void pack_bool(struct buffer *out, bool value);
void pack_text(struct buffer *out, struct bytes value);
void pack_binary(struct buffer *out, struct bytes value);
/* For a value whose bytes the caller adds next. */
void pack_binary_heading(struct buffer *out, size_t size);
/* What pack_binary adds for a value of this size. */
size_t pack_binary_size(size_t size);
void pack_int_field(struct buffer *out, const char *key, int64_t value);
void pack_unsigned_field(struct buffer *out, const char *key, uint64_t value);
void pack_bool_field(struct buffer *out, const char *key, bool value);
void pack_text_field(struct buffer *out, const char *key, struct bytes value);
void pack_binary_field(struct buffer *out, const char *key, struct bytes value);

/* Parses exactly one value into out->data, which borrows text and binary from the input. Depth and
 * claimed sizes are checked before anything is allocated. On success the caller ends with
 * msgpack_unpacked_destroy. */
bool unpack(struct bytes input, msgpack_unpacked *out, struct error *err);
/* Whether a reader of this version can read the map: its member key says this version, or a later
 * one whose member "oldest" says that readers from this version on may skip what is new. */
bool packed_check_format(const msgpack_object *map, const char *key, int64_t version,
                         struct error *err);
/* As unpack, and then that check of the member "version". */
bool unpack_format(struct bytes input, int64_t version, msgpack_unpacked *out, struct error *err);

/* For a map with an array too long to unpack at once. Checks all of it as unpack does, and copies
 * it to rest with that array left empty. items borrows the array's values, for packed_take_bytes.
 */
bool packed_split_array(struct bytes map, const char *key, struct buffer *rest, struct bytes *items,
                        struct error *err);
/* Passes the first of those values, and returns it as packed_bytes would. */
struct bytes packed_take_bytes(struct bytes *items);

/* Each of these takes NULL or a value of another type, and answers with the fallback, NULL,
 * NO_BYTES or 0. */
const msgpack_object *packed_field(const msgpack_object *map, const char *key);
size_t packed_count(const msgpack_object *array);
const msgpack_object *packed_item(const msgpack_object *array, size_t index);
int64_t packed_int(const msgpack_object *value, int64_t fallback);
bool packed_bool(const msgpack_object *value, bool fallback);
struct bytes packed_bytes(const msgpack_object *value); /* Text or binary. */
int64_t packed_int_field(const msgpack_object *map, const char *key, int64_t fallback);
bool packed_bool_field(const msgpack_object *map, const char *key, bool fallback);
struct bytes packed_bytes_field(const msgpack_object *map, const char *key);
