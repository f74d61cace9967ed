/* A disk that knows what a power cut would leave. The linker sends the store's writes, syncs,
 * renames and deletions through it, one at a time; each is a step. A file's bytes are safe once it
 * is synced, and its name once its folder is. */
#pragma once

#include "common/buffer.h"

/* What becomes of the changes that are not safe. */
enum fate {
    ALL_KEPT, /* As after kill -9. */
    ALL_DROPPED,
    TORN,      /* Each file keeps its changes up to some byte. */
    REORDERED, /* Each sector and each name goes its own way. */
    FATE_COUNT,
};

/* Runs before each step, on the thread that takes it, while no other can. Returns the errno value
 * with which the step fails, or 0. */
typedef int (*step_hook)(void *arg, const char *call);

/* All that the folder holds now counts as safe. */
void disk_attach(const char *root, step_hook hook, void *arg);
void disk_detach(void);
/* Keeps steps out, for calling disk_image or changing what the hook reads. */
void disk_hold(bool held);

/* The folder's files after a crash at this moment. */
void disk_image(enum fate fate, unsigned *seed, struct buffer *image);
void image_unpack(struct bytes image, const char *folder);
