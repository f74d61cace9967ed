/* ha/codec.h: the msgpack shapes that handshakes, reports, records and files share. */
#pragma once

#include "common/pack.h"
#include "ha/decide/message.h"

#define HA_FORMAT_VERSION 1

/* The first pair of every top-level map. */
void pack_format_version(struct buffer *out);
/* As unpack, and refuses anything but a map of a version that this release reads. */
bool unpack_versioned(struct bytes input, msgpack_unpacked *out, struct error *err);

/* 0 when absent or negative. */
uint64_t packed_unsigned_field(const msgpack_object *map, const char *key);
/* Cuts the text to fit. */
void packed_copy_text(const msgpack_object *map, const char *key, char *out, size_t room);
void pack_array_field(struct buffer *out, const char *key, size_t items);

void pack_epoch_field(struct buffer *out, const char *key, struct epoch epoch);
struct epoch packed_epoch_field(const msgpack_object *map, const char *key);

void pack_mark_field(struct buffer *out, const char *key, struct log_mark mark);
struct log_mark packed_mark_field(const msgpack_object *map, const char *key);
void pack_epoch_starts_field(struct buffer *out, const char *key, const struct epoch_start *epochs,
                             size_t count);
/* For the caller to free. */
struct epoch_start *packed_epoch_starts(const msgpack_object *array, size_t *count);

void pack_member(struct buffer *out, const struct member *member);
struct member packed_member(const msgpack_object *map);

void pack_hello_field(struct buffer *out, const char *key, const struct hello *hello);
/* On success the caller ends with hello_free. */
bool packed_hello(const msgpack_object *map, struct hello *hello, struct error *err);
void hello_free(struct hello *hello);
