/* node/apache/timercheck.h: config/timercheck, where Apache's broker keeps its timer
 * progress. Ours ends with a checksum that Apache's writes break, which tells the two apart. */
#pragma once

#include "node/broker/delay/timer/progress.h"
#include "store/store.h"

#define TIMERCHECK_FILE "timercheck"
#define TIMERCHECK_FILE_BYTES 4096
/* The start of the file, which is also what its slaves ask for. */
#define TIMERCHECK_APACHE_BYTES 56

/* Waits for the disk. *foreign gets what Apache had delivered; it stays zeroed where the file is
 * missing or ours. */
bool timercheck_read(const struct store *store, struct timer_progress *foreign, struct error *err);
/* Tells Apache's broker to read the timer queue from this offset on. */
void timercheck_write(uint64_t queue_offset, int64_t read_ms, struct buffer *out);
/* Waits for the disk. Removes Apache's index of the queue, which lists timers delivered since. */
void timercheck_remove_wheel(const char *store_root);
