/* common/definitions.h: what holds in the whole cluster: consumer groups' settings, accounts,
 * quotas and forgotten groups. Every node and nameserver has this table, and they merge entries.
 *
 * Order:     of two versions of one entry every server keeps the same one, whichever came first.
 *            A deletion stays as an entry, and outranks every edit of what it deleted. A change
 *            outranks all that its maker had seen. Clocks only order changes made apart.
 *            Two versions of an account or a policy are merged by their parts (common/parts.h).
 * Changes:   are made on a master, through node/broker/state/shared.h.
 * Threads:   the loop's only.
 * Ownership: what a look-up returns is valid until the next change. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/sorted_map.h"

/* Deleted ones count too. */
#define DEFINITIONS_MAX 262144
#define DEFINITIONS_MAX_BYTES (64 << 20)
#define DEFINITION_NAME_MAX_BYTES 1024
#define DEFINITION_VALUE_MAX_BYTES 65536

/* On disk and on the wire. A server carries the kinds that it does not know. */
enum definition_kind {
    DEFINED_ACCOUNT = 'A',
    DEFINED_FORGOTTEN = 'F', /* Made by a nameserver: see nameserver/routes/forgotten.h. */
    DEFINED_GROUP = 'G',
    DEFINED_POLICY = 'P',
    DEFINED_QUOTA = 'Q',
};

struct definition {
    enum definition_kind kind;
    struct bytes name;
    struct bytes value; /* Never empty, except NO_BYTES once it is deleted. */
    int64_t generation; /* Rises each time the name is created. */
    int64_t revision;   /* Rises with each change. 0 for a seed, which every change outranks. */
};

struct definitions;

typedef void (*definition_callback)(void *arg, const struct definition *definition);

struct definitions *definitions_new(void);
void definitions_free(struct definitions *table);

/* NO_BYTES if there is none, or it is deleted. A search: keep an index for a hot path. */
struct bytes definitions_get(const struct definitions *table, enum definition_kind kind,
                             struct bytes name);
/* Deleted ones too. NULL if the name was never defined. */
const struct definition *definitions_find(const struct definitions *table,
                                          enum definition_kind kind, struct bytes name);
/* Those of one kind that are not deleted, by name. */
void definitions_each(const struct definitions *table, enum definition_kind kind,
                      definition_callback visit, void *arg);
/* The first of one kind that is not deleted, whose name starts so, and that fits. Or NULL. */
const struct definition *definitions_search(const struct definitions *table,
                                            enum definition_kind kind, struct bytes prefix,
                                            bool (*fits)(const void *arg, struct bytes value),
                                            const void *arg);
/* Tells of each one that there is, at once, and then of every change and deletion. The watcher
 * must not change the table, and arg must last as long as the table can change. */
void definitions_watch(struct definitions *table, enum definition_kind kind,
                       definition_callback changed, void *arg);

/* The rest is for those who store and carry the table. An entry's key is its kind and name. Its
 * stored form is the generation and the revision, as big-endian 64-bit numbers, and the value. */
void definition_encode(const struct definition *definition, struct buffer *key,
                       struct buffer *stored);
/* The result borrows both. False if they are no entry. */
bool definition_decode(struct bytes key, struct bytes stored, struct definition *definition);
/* Whether a outranks b, which may be NULL. */
bool definition_outranks(const struct definition *a, const struct definition *b);
/* Whether the limits let a master add this one. */
bool definitions_have_room(const struct definitions *table, const struct definition *added,
                           struct error *err);
/* Takes it if it outranks the table's, or what the two merge to. */
void definitions_merge(struct definitions *table, const struct definition *definition);

/* Counts this table's changes since it was made. */
int64_t definitions_sequence(const struct definitions *table);
/* One watcher, told after each change of any kind. */
void definitions_on_change(struct definitions *table, void (*changed)(void *arg), void *arg);
/* The entry that changed first after *sequence, which moves to it. NULL if there is none. */
const struct definition *definitions_next(const struct definitions *table, int64_t *sequence);

/* A batch is the msgpack map {"version": 1, "entries": [key, stored form, ...]}. This packs a
 * bounded one of the changes after a sequence, and returns the sequence that it reaches. */
int64_t definitions_pack_after(const struct definitions *table, int64_t sequence,
                               struct buffer *out);
/* A bad batch changes nothing. */
bool definitions_merge_batch(struct definitions *table, struct bytes batch, struct error *err);
/* From now on those two calls leave out accounts and policies. */
void definitions_withhold_accounts(struct definitions *table);
/* For sorted_release. Any thread may pack it, as one batch. */
const struct sorted_view *definitions_snapshot(struct definitions *table);
void definitions_pack_snapshot(const struct sorted_view *snapshot, struct buffer *out);
