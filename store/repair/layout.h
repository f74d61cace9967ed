/* store/repair/layout.h: which segment files the log should have, and making it have them. The file
 * <root>/commitlog.start notes the first offset and the segments' size, so that a lost first
 * segment does not pass for an expired one. All of it waits for the disk.
 *
 * Crash: a segment is listed under <root>/mending before zeros hide that it was short or missing,
 *        and the store does not open while that folder exists. */
#pragma once

#include "common/file.h"
#include "store/folder.h"
#include "store/log/commitlog.h"

/* Before the log's start moves. A note that cannot be written is removed. */
bool layout_note(const char *root, uint64_t first, uint64_t segment_bytes, struct error *err);
bool layout_forget(const char *root, struct error *err);
/* For a log that has opened. Fails with system_code CAUSE_DAMAGED where it needs layout_fill. */
bool layout_check(const struct store_folder *folder, struct commitlog *log, struct error *err);

/* Gives the log whole files up to synced, with zeros for what is lost. segment_bytes is for a log
 * that has nothing left to tell its own. */
bool layout_fill(const struct store_folder *folder, uint64_t segment_bytes, uint64_t synced,
                 struct error *err);
/* The names of the segments that were filled, by this run or by one that a crash cut short. */
bool layout_list_filled(const char *root, struct name_list *filled, struct error *err);
bool layout_end_filling(const char *root, struct error *err);

/* For an open log: lengthens short files and suspects what they lost. True at the first segment
 * from first on whose name is gone, or is another file's. */
bool layout_find_deleted(struct commitlog *log, uint64_t first, uint64_t *base);
/* Writes it again from the open descriptor. Nothing that is written meanwhile may count. */
bool layout_restore_file(struct commitlog *log, uint64_t base, struct error *err);
