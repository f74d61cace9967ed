/* store/checkpoint/files.h: the checkpoints under <root>/checkpoints, named by their applied end,
 * and the file in which Apache's broker keeps its own.
 *
 * Threads: one at a time. All of it waits for the disk.
 * Crash:   every change is atomic, and durable on return. */
#pragma once

#include "store/checkpoint/format.h"
#include "store/log/commitlog.h"

/* A checkpoint with the bytes that it borrows. A zeroed one is empty. */
struct loaded_checkpoint {
    struct buffer bytes;
    struct checkpoint checkpoint;
    bool found;
};

bool checkpoint_read(const char *path, struct loaded_checkpoint *out, struct error *err);
bool checkpoint_write(const char *path, const struct checkpoint *checkpoint, struct error *err);
typedef bool (*checkpoint_visitor)(void *arg, const char *path, struct error *err);
/* Oldest first. */
bool checkpoints_visit(const char *root, checkpoint_visitor visit, void *arg, struct error *err);
/* The newest whole one whose parts' state ends at or before end. Damaged ones are logged and passed
 * over. The caller frees out->bytes. */
bool checkpoints_find(const char *root, uint64_t end, struct loaded_checkpoint *out,
                      struct error *err);
/* A log that was reseeded and never written has only its checkpoint to say where it starts. */
bool checkpoint_starts_log(const struct checkpoint_place *place, struct commitlog *log);
bool checkpoints_add(const char *root, uint64_t applied, const struct content *encoded,
                     struct error *err);
/* Gives this one a twin, for when the log that older ones need is about to go. */
bool checkpoints_back_up(const char *root, uint64_t applied, struct error *err);
/* Keeps the newest few, and the first in each segment from log_first on. */
bool checkpoints_prune(const char *root, uint64_t log_first, uint64_t segment_bytes,
                       struct error *err);
/* Before the log is cut: leaves none that knows of anything from end on. */
bool checkpoints_cut(const char *root, uint64_t end, struct error *err);
bool checkpoints_clear(const char *root, struct error *err);

/* Store times up to which the log with its queues, and the index, are durable. */
bool apache_checkpoint_write(const char *root, const struct checkpoint_place *place,
                             int64_t indexed_ms, struct error *err);
/* The first of those times, or 0. */
int64_t apache_checkpoint_synced_ms(const char *root);
