/* store/archive/scrub.h: finds the objects that the archive's folder lacks, within seconds,
 * and those that are damaged, at the pace of the log's scrub. It tells the archive of both. The
 * loop's thread only. */
#pragma once

#include "store/store.h"

struct archive_scrub;

/* After store_recover. */
struct archive_scrub *archive_scrub_new(struct store *store);
/* Before store_close. Safe to repeat. */
void archive_scrub_stop(struct archive_scrub *scrub);
/* After store_close. */
void archive_scrub_free(struct archive_scrub *scrub);

/* The folder's objects that are known to be missing or damaged. */
uint64_t archive_objects_lacking(const struct store *store);
