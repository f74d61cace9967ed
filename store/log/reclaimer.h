/* store/log/reclaimer.h: frees the blocks of large deleted files a little at a time. Freeing
 * a gigabyte at once can keep the disk from the log's syncs for half a second.
 *
 * Threads: reclaimer_expect is for any thread, the rest for the loop's.
 * Crash:   the files have no names, so the kernel frees what is left of them. */
#pragma once

#include "common/net/loop.h"
#include "store/log/commitlog.h"

struct reclaimer;

/* It frees at least twice as fast as this log grows. */
struct reclaimer *reclaimer_new(struct loop *loop, const struct commitlog *log);
/* Frees the rest at once. No other thread may still call. */
void reclaimer_free(struct reclaimer *reclaimer);

/* Call it just before deleting the file. One that has another name, or that anyone keeps open,
 * stays whole. May wait for the disk. */
void reclaimer_expect(struct reclaimer *reclaimer, const char *path);
/* Whether some of the space is still to come back. */
bool reclaimer_is_busy(const struct reclaimer *reclaimer);
/* While urgent, it frees whole files at once. */
void reclaimer_set_urgent(struct reclaimer *reclaimer, bool is_urgent);
