/* ha/state/epochs.h: the epoch table, an index of the log's EPOCH records. Checkpoints carry it, so
 * it outlives the records. The loop's thread only. */
#pragma once

#include "ha/decide/history.h"
#include "store/store.h"

/* A zeroed table is empty and ready. */
struct epoch_table {
    struct store *store;
    struct epoch_start *epochs;
    size_t count;
    size_t loaded; /* From a checkpoint or a snapshot, which may be ahead of the log. */
};

void epoch_table_attach(struct epoch_table *table, struct store *store);
void epoch_table_free(struct epoch_table *table);
/* Appends the record to the log, and so to the table. */
bool epoch_table_append(struct epoch_table *table, struct epoch epoch, bool lossy,
                        struct error *err);
/* How many epochs start below end. */
size_t epoch_table_count_below(const struct epoch_table *table, uint64_t end);
/* After the log was cut at end. */
void epoch_table_trim(struct epoch_table *table, uint64_t end);

/* Appends a record of the broker's own to queue 0 of a system topic. */
bool append_own_record(struct store *store, struct bytes topic, struct bytes body,
                       struct error *err);
