/* store/index/key_index.h: the index of message keys. Its own thread reads the log behind the
 * applied end, so the apply loop pays nothing for it.
 *
 * Threads: the loop's. Only open and close wait for the disk.
 * Crash:   it syncs and records its own progress, and takes no part in the store's checkpoint. What
 *          is missing or damaged is indexed again from the log, in the background. */
#pragma once

#include "common/net/loop.h"
#include "store/log/reclaimer.h"
#include "store/read.h"

struct commitlog;
struct key_index;

/* Call it once the log's end is known. Entries from log_end on are removed. crashed says that the
 * abort marker was there. The log and the settings must outlive the index. */
struct key_index *key_index_open(struct loop *loop, const char *root,
                                 const struct store_settings *settings, struct commitlog *log,
                                 uint64_t log_end, bool crashed, struct error *err);
/* Ends the pending calls, catches up, syncs and frees. */
bool key_index_close(struct key_index *index, struct error *err);

/* The log is applied up to this end. Cheap: call it after recovery and after every apply pass. */
void key_index_advance(struct key_index *index, uint64_t applied_end);
/* Deletes, in the background, the files that lie wholly below log_first. The reclaimer must
 * outlive the index. */
void key_index_expire(struct key_index *index, uint64_t log_first, struct reclaimer *reclaimer);
/* Damage that ended here is repaired. If indexing stepped over it, it goes back there. */
void key_index_note_repair(struct key_index *index, uint64_t end);
/* Checks one file's slots and entries against each other, and rebuilds what is wrong. done runs
 * exactly once, with the bytes that were read: 0 past the last file. */
void key_index_audit(struct key_index *index, size_t position,
                     void (*done)(void *arg, uint64_t bytes), void *arg);
/* Durably forgets the records from log_end on; 0 empties the index, for a reseed. Cut the log only
 * after done, which runs exactly once: the thread then reads no further until the next advance. */
void key_index_cut(struct key_index *index, uint64_t log_end,
                   void (*done)(void *arg, const struct error *err), void *arg);
/* The store time of the last record that is durably indexed, for Apache's checkpoint file. */
int64_t key_index_synced_ms(const struct key_index *index);

/* As store_find_key. */
void key_index_find(struct key_index *index, const struct key_query *query,
                    void (*found)(void *arg, struct key_matches *matches, const struct error *err),
                    void *arg);
