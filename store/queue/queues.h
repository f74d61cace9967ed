/* store/queue/queues.h: the consume queues, as the apply loop and recovery drive them. Recent
 * entries stay in memory and a thread writes them out; no descriptor or mapping is held.
 *
 * Threads: the loop's. Only the calls under "These wait for the disk" do.
 * Crash:   once a queues_sync has succeeded, the files hold all that a queues_save made just before
 *          it describes. queues_load repairs whatever else it finds. */
#pragma once

#include "common/net/loop.h"
#include "store/record.h"
#include "store/settings.h"

struct queue;
struct queues;

/* Touches no file. folder is <root>/consumequeue. settings must outlive the queues. */
struct queues *queues_new(struct loop *loop, const char *folder,
                          const struct store_settings *settings);
/* Finishes the background work, but writes nothing more: call queues_sync_now first. */
void queues_free(struct queues *queues);

/* NULL where there is none. A queue outlives drops and loads, but not queues_forget_dropped. */
struct queue *queues_find(struct queues *queues, struct bytes topic, int32_t queue_id);
/* Makes it, in memory only, where needed. */
struct queue *queues_get(struct queues *queues, struct bytes topic, int32_t queue_id);

/* As table_prefetch, for a queue of this topic. */
void queues_prefetch(const struct queues *queues, struct bytes topic);

/* Append counters run ahead of the applied entries. */

/* What queues_take_offset would give. Takes a NULL queue. */
uint64_t queues_next_offset(const struct queues *queues, const struct queue *queue);
/* The queue offset for a record being appended. Prepared and rolled-back records get 0. */
uint64_t queues_take_offset(struct queues *queues, const struct record *record);
/* For a record that has its queue offset and is not applied yet: its queue counts on after it. */
void queues_note_appended(struct queues *queues, const struct record *record);
/* For a topic drop that is not applied yet: the topic's queues count from 0. */
void queues_note_drop(struct queues *queues, struct bytes topic);
/* Every counter returns to the applied state, in constant time. */
void queues_reset_counters(struct queues *queues);

/* Applying, in log order. Both do nothing to a queue that has already seen that log offset, so any
 * stretch may be replayed. A record whose queue offset goes back starts its queue afresh. */
void queues_add(struct queues *queues, const struct record *record);
void queues_drop_topic(struct queues *queues, struct bytes topic, uint64_t log_offset);
/* Frees the dropped topics whose queues are empty and unwatched, system topics aside. No read of
 * any queue may be under way. */
void queues_forget_dropped(struct queues *queues);
/* After each apply pass: fires the watchers, and starts a background write if enough waits. */
void queues_wake(struct queues *queues);
/* Too many entries wait in memory. While serving, count it as congestion; in a replay that does
 * not return to the loop, call queues_write_now. */
bool queues_are_congested(const struct queues *queues);

/* Floors, for store/trim.h. They are no part of what queues_save describes. */

/* A queue's id, its floor, and the log offset of the record that raised it. */
#define SAVED_FLOOR_BYTES 20

uint64_t queue_floor(const struct queue *queue);
/* The first offset that the log holds and no floor hides. */
uint64_t queue_local_min(const struct queue *queue);
/* log_offset is that of the record which says so. */
void queue_raise_floor(struct queue *queue, uint64_t floor, uint64_t log_offset);
bool queue_floor_covers(const struct queue *queue, const struct record *record);
bool queues_hide_entries(const struct queues *queues);
void queues_list_minimums(const struct queues *queues, struct bytes topic, int64_t before_ms,
                          struct buffer *floors);
void queues_save_floors(const struct queues *queues, struct buffer *out);
bool queues_load_floors(struct queues *queues, struct bytes saved, struct error *err);

/* A topic is saved as its name and one run of bytes, with this many for each queue: its id and its
 * extent. msgpack objects for 80,000 queues would take ten times the memory. */
#define SAVED_QUEUE_BYTES 44

/* Each queue's min and next offset, as of now. Opaque and versioned. */
void queues_save(struct queues *queues, struct buffer *out);
/* Makes every entry added so far durable. done runs exactly once, with err NULL on success; after
 * a failed write the entries stay in memory and the next sync tries again. */
void queues_sync(struct queues *queues, void (*done)(void *arg, const struct error *err),
                 void *arg);
/* In a failed sync's done: whether every later one will fail too. */
bool queues_sync_is_hopeless(const struct queues *queues);
/* After a repair: entries that were checked against damaged records are checked again. */
void queues_forget_cache(struct queues *queues);
/* The log now starts at log_first. Raises the min offsets and deletes files, in the background. */
void queues_expire(struct queues *queues, uint64_t log_first);

/* These wait for the disk. A pending queues_sync ends inside them. */

bool queues_write_now(struct queues *queues, struct error *err);
bool queues_sync_now(struct queues *queues, struct error *err);
/* Replaces the state with a saved one, checks the files against it and trims what they hold beyond
 * it. With NO_BYTES it adopts what the files hold, as for a store that Apache wrote. Entries
 * outside [log_first, log_end) go. The caller must then replay the log from *rebuild_from, a record
 * boundary or log_first, through queues_add and queues_drop_topic. UINT64_MAX means that nothing
 * is missing up to the point of the save. Resets the counters. */
bool queues_load(struct queues *queues, struct bytes saved, uint64_t log_first, uint64_t log_end,
                 uint64_t *rebuild_from, struct error *err);
/* For an empty log: removes every file, and leaves each queue empty at the next offset that another
 * node's queues_save gave it. Older records may follow. Resets the counters. */
bool queues_reseed(struct queues *queues, struct bytes saved, struct error *err);
/* What queues_save would give after that. Changes nothing. */
bool queues_save_as_reseeded(const struct queues *queues, const struct store_settings *settings,
                             struct bytes saved, struct buffer *out, struct error *err);
