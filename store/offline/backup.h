/* store/offline/backup.h: copies a store that may be in use, without its node's help. The copy has
 * the log, one checkpoint and config/; a node that starts on it rebuilds the rest, and has an
 * identity of its own. All of it waits for the disk.
 *
 * Crash: the copy gets its name last, once it is whole and durable. */
#pragma once

#include "store/offline/inspect.h"

struct backup {
    const char *root;
    const char *commitlog; /* May be NULL. */
    const char *target;    /* Must not exist. */
    void (*progress)(void *arg, uint64_t done_bytes, uint64_t total_bytes);
    void *arg;

    /* The part of the log that it holds: at least all that was written before it began. */
    uint64_t first;
    uint64_t end;
};

bool backup_store(struct backup *backup, struct error *err);
