/* store/reader.h: the state and threads behind store/read.h, for the files of store/. */
#pragma once

#include "store/read.h"

struct store_reader;

/* Once the store has its loop, log and queues. */
struct store_reader *reader_new(struct store *store);
/* First thing in store_close: ends the pending calls, and reads answer READ_GONE meanwhile. */
void reader_free(struct store_reader *reader);
bool reader_is_closing(const struct store *store);
void reader_run(struct store *store, callback work, callback done, void *job);
/* READ_COLD, or READ_DAMAGED once if loading this very thing has just failed. */
enum read_status reader_miss(struct store_reader *reader, struct read_want want,
                             struct read_miss *miss);

/* READ_OK if the loop may touch these log bytes. After READ_COLD, store_load loads them. */
enum read_status store_want_bytes(struct store *store, uint64_t offset, size_t size,
                                  struct read_miss *miss);
/* Frees the queues of deleted topics, unless a read is under way. */
void reader_release_queues(struct store *store);
/* For a record that failed its check, with miss->why set. READ_COLD while a repair may yet succeed,
 * and store_load then waits for it. */
enum read_status store_met_damage(struct store *store, uint64_t offset, struct read_miss *miss);
