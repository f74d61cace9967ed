/* store/log/reclaimer.h: frees the blocks of large deleted files a little at a time. Freeing
 * a gigabyte at once can keep the disk from the log's syncs for half a second.
 *
 * Threads: hold and take wait for the disk, on any thread. The rest is for the loop's.
 * Crash:   the files have no names, so the kernel frees what is left of them. */
#pragma once

#include "common/net/loop.h"
#include "store/log/commitlog.h"

struct reclaimer;

/* It rests only while it is freeing a file twice as fast as this log grows. */
struct reclaimer *reclaimer_new(struct loop *loop, const struct commitlog *log);
/* Frees the rest at once. No other thread may still call. */
void reclaimer_free(struct reclaimer *reclaimer);

/* Call it before deleting the file. Returns a descriptor that keeps its blocks, or -1 where it is
 * small or cannot be opened. */
int reclaimer_hold(const char *path);
/* Takes that result, whether or not the deletion worked. A file that still has a name, or that
 * anyone else has open, stays whole. */
void reclaimer_take(struct reclaimer *reclaimer, int fd);
/* Whether some of the space is still to come back. */
bool reclaimer_is_busy(const struct reclaimer *reclaimer);
/* While urgent, it frees whole files at once. */
void reclaimer_set_urgent(struct reclaimer *reclaimer, bool is_urgent);
