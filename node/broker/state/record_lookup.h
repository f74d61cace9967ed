/* node/broker/state/record_lookup.h: reads the record at a log offset that a client has named, and
 * waits for the disk if it must. */
#pragma once

#include "node/broker/state/metadata.h"
#include "store/read.h"

/* Runs once, at once unless the record is cold. Without a refusal it must release the slice, from
 * which the record borrows. */
typedef void (*record_callback)(void *arg, const struct record *record, struct slice *slice,
                                const struct refusal *refusal);
void record_look_up(struct store *store, uint64_t offset, record_callback found, void *arg);
/* The same, and a deleted message is not found. */
void message_look_up(struct store *store, const struct metadata *metadata, uint64_t offset,
                     record_callback found, void *arg);

/* Whether a record that was found by its log offset or a key is a deleted message. */
bool message_is_deleted(struct store *store, const struct metadata *metadata,
                        const struct record *record);
