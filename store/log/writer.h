/* store/log/writer.h: the threads that write, sync and allocate the log.
 *
 * Two of them share the writing and the syncing. The one that has written goes on to sync unless
 * the other is syncing already, so a lone send wakes one thread, and under load a write overlaps
 * the sync before it. More join in while syncs overlap (syncs.h). Another allocates segments ahead.
 *
 * Threads: any thread may call.
 * Crash:   a failed write or sync is never tried again, as a retry may falsely succeed. */
#pragma once

#include "common/buffer.h"
#include "common/metrics/durations.h"
#include "common/net/loop.h"
#include "store/log/segments.h"

struct log_writer;

struct writer_options {
    bool sync_every_write;
    /* Up to here the log may take the margin that it leaves to other files. */
    uint64_t reserve_end;
    struct wakeup *progress; /* Signalled when the status has changed. */
    /* While true, a write that a sync follows is only signalled with that sync. */
    const atomic_bool *only_syncs_matter;
    /* While true, a write may wait for the sync under way. */
    const atomic_bool *writes_may_wait;
};

struct writer_status {
    uint64_t written;
    uint64_t synced;
    uint64_t reserved;   /* The disk has room for the log up to here. */
    uint64_t room_end;   /* Its free space, as last measured, lets it be reserved up to here. */
    bool stalled;        /* The last try to reserve more failed. Another follows soon. */
    uint64_t free_bytes; /* Of the disk, just before that try. */
    bool failed;
};

/* The log is synced up to its written end, and zero from there on. */
struct log_writer *log_writer_new(struct commitlog *log, struct writer_options options);
/* Writes and syncs what it was given, then ends the threads. False if any of that failed. */
bool log_writer_stop(struct log_writer *writer, struct error *err);
void log_writer_free(struct log_writer *writer);

/* Takes the bytes that continue the log, and leaves an empty buffer in their place. */
void log_writer_submit(struct log_writer *writer, struct buffer *batch);
/* Asks for a sync once the log is written up to end. */
void log_writer_request_sync(struct log_writer *writer, uint64_t end);
/* The same, and waits for it. */
bool log_writer_await_sync(struct log_writer *writer, uint64_t end, struct error *err);
struct writer_status log_writer_status(struct log_writer *writer);
struct durations log_writer_sync_times(struct log_writer *writer);
/* Why it failed, or else why it stalled. */
void log_writer_explain(struct log_writer *writer, struct error *why);
/* Frees the buffers kept for reuse. */
void log_writer_trim(struct log_writer *writer);
