/* nameserver/routes/known_file.h: keeps the known groups in a file.
 *
 * Threads: the loop's thread only. A worker writes the file.
 * Crash:   a change is saved within moments, and a failed save is tried again. Routes never wait
 *          for it. A damaged file is set aside, and its backup is used. */
#pragma once

#include "common/net/loop.h"
#include "nameserver/routes/known.h"

struct known_file;

/* Fills known, which must be empty, and from then on saves its changes. Fails only for a file that
 * is there and cannot be read, or is of a later release. */
struct known_file *known_file_open(struct loop *loop, const char *path, struct known *known,
                                   struct error *err);
/* Saves what is left, and ends the waits. Takes NULL. */
void known_file_close(struct known_file *file);

/* Calls back once all changes so far are durable, or with the reason why they are not yet. Never
 * from inside this call. */
void known_file_when_saved(struct known_file *file,
                           void (*done)(void *arg, const struct error *err), void *arg);
/* Why the last save failed, or NULL. */
const char *known_file_failure(const struct known_file *file);
/* Why a missing node or group might go unnoticed, and the cure. NULL if all is well. */
const char *known_file_trouble(const struct known_file *file);
