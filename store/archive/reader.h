/* store/archive/reader.h: the archive's side of store/read.h, whose rules hold. It has workers and
 * caches of its own, so a slow bucket never keeps a reader from the log. */
#pragma once

#include "store/archive/lookup.h"

struct archive;
struct archive_reader;

struct archive_reader *archive_reader_new(struct archive *archive);
/* Ends the pending calls. */
void archive_reader_stop(struct archive_reader *reader);
void archive_reader_free(struct archive_reader *reader);
/* When log offsets may come to mean other records. */
void archive_reader_forget(struct archive_reader *reader);
/* When an object's bytes may have changed. */
void archive_reader_forget_blocks(struct archive_reader *reader);
/* A caller that waits for the reader may be keeping a queue. */
bool archive_reader_is_idle(const struct store *store);

/* For an offset for which queue_is_archived holds. */
enum read_status archive_read_entries(struct store *store, struct queue *queue, uint64_t from,
                                      struct queue_entry *entries, size_t max, size_t *count,
                                      struct read_miss *miss);
/* Whether some object's stretch covers this log offset. */
bool archive_may_hold(const struct store *store, uint64_t offset);
/* For an offset before the log's first. size is 0 when unknown. */
enum read_status archive_read_record(struct store *store, uint64_t offset, uint32_t size,
                                     struct record *record, struct slice *slice,
                                     struct read_miss *miss);
void archive_load_missed(struct store *store, struct read_want want, callback ready, void *arg);

/* As store_find_time. False, with nothing done, where the answer lies in the log. */
bool archive_find_time(struct store *store, struct queue *queue, int64_t time_ms, bool upper,
                       void (*found)(void *arg, uint64_t queue_offset, const struct error *err),
                       void *arg);
/* As store_find_key: searches the log, and then the archive. */
void archive_find_key(struct store *store, const struct key_query *query,
                      void (*found)(void *arg, struct key_matches *matches,
                                    const struct error *err),
                      void *arg);

/* For the searches: runs work on one of the reader's workers, unless the archive cannot be reached
 * just now. done runs later either way, with lookup->ok set. */
void archive_reader_run(struct archive_reader *reader, struct archive_lookup *lookup,
                        bool (*work)(struct archive_lookup *lookup),
                        void (*done)(struct archive_lookup *lookup));
