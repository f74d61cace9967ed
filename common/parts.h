/* common/parts.h: a value made of named parts, whose copies merge part by part. An edit of a stale
 * copy therefore brings back nothing in the parts that it did not touch.
 *
 * Order:  each part has two stamps: its last revocation, and its last change. The later revocation
 *         wins, and only then the later change, so no edit undoes a revocation that it had not
 * seen. A stamp is the maker's clock, or one more than any that it had seen. Format: the floor, and
 * then for each part the sizes of its key and of the rest (32 bits each), the key, both stamps and
 * the value. Numbers are big-endian. A removed part has an empty value, and one that is not listed
 * counts as removed at the floor. */
#pragma once

#include "common/sorted_map.h"

/* A zeroed one is empty and ready. */
struct parts {
    struct sorted_map map;
    uint64_t floor;
    uint64_t newest;
};

enum part_change {
    PART_SEED, /* From a settings file. Every change outranks it. */
    PART_EDIT,
    PART_REVOCATION,
};

/* Fills empty parts, which the caller frees in any case. NO_BYTES has none. */
bool parts_read(struct bytes value, struct parts *parts);
void parts_write(const struct parts *parts, struct buffer *out);
void parts_free(struct parts *parts);

/* NO_BYTES if there is none. Valid until the next change. */
struct bytes parts_get(const struct parts *parts, struct bytes key);
/* Those that are not removed, by key. */
void parts_each(const struct parts *parts,
                void (*visit)(void *arg, struct bytes key, struct bytes value), void *arg);
/* NO_BYTES removes it. Putting the value that it has changes nothing. */
void parts_put(struct parts *parts, struct bytes key, struct bytes value, enum part_change change);
/* Removes every part, also those that this copy has not seen. */
void parts_remove_all(struct parts *parts);

/* Writes the merger of two values, which has no parts left if it would be over max_bytes. False if
 * either is not made of parts. */
bool parts_merge(struct bytes a, struct bytes b, size_t max_bytes, struct buffer *out);
