/* store/commit/apply.h: the one path from the log to the queues and the parts, taken alike by a
 * master, a slave and recovery. A record first enters the log, and is applied once confirmed. */
#pragma once

#include "store/internal.h"

/* A record that already has its queue offset has entered the log. */
void enter_record(struct store *store, const struct record *record);
/* The share of that which also holds for a record that took its queue offset here. */
void observe_record(struct store *store, const struct record *record);
/* Applies up to the first end of a unit at or after stop. */
bool apply_until(struct store *store, uint64_t stop, struct error *err);
/* Tells the queues' watchers and the index, after applying. */
void apply_publish(struct store *store);

/* Apache's broker takes sends to any topic, ours too. Such a record names its sender's socket,
 * which ours never do. It is a plain message, and no part sees it. */
bool record_is_forged(const struct record *record);
/* False, for good, after store_reject_record. */
bool all_records_were_read(const struct store *store, struct error *err);

void parts_save(struct store *store, struct buffer *out);
/* The same as of now, with its size, to be written later. */
struct content *parts_snapshot(struct store *store);
/* NO_BYTES is the state of an empty log. */
bool parts_load(struct store *store, struct bytes saved, struct error *err);

/* The same in many steps. The large parts, those with a begin_load, go through part_loads, and the
 * small ones through these two. */
void parts_save_small(struct store *store, struct buffer *out);
bool parts_load_small(struct store *store, struct bytes saved, struct error *err);

/* A zeroed one is empty. */
struct part_loads {
    struct part_load **items;
    size_t count;
    size_t built;
};
/* On a worker. After a failure too, the caller frees the loads. */
bool part_loads_begin(const struct store *store, struct bytes saved, struct part_loads *loads,
                      struct error *err);
/* These return whether they have done it all. */
bool part_loads_build_some(struct part_loads *loads);
bool part_loads_free_some(struct part_loads *loads);
void part_loads_install(struct part_loads *loads);

void topic_drop_encode(struct bytes topic, struct buffer *out);
/* The topic borrows from the record. */
bool topic_drop_decode(const struct record *record, struct bytes *topic, struct error *err);
/* Adds a record to its queue, or carries out the topic drop that it is. */
bool apply_to_queues(void *store, const struct record *record, struct error *err);
