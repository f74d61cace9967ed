/* tests/faults/durable.h: a copy of what a power cut must leave of a folder: each file as
 * it was last synced, and each folder's names as they were when that folder was last synced.
 *
 * The copy is in the folder DISK_FAULTS_DURABLE; without that variable nothing is kept. It has a
 * file for each inode, named by an id. A folder's file has a line "KIND ID NAME" for each entry,
 * where KIND is d or f, and the root's id is "root".
 *
 * Threads: any. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define DURABLE_WHOLE SIZE_MAX

/* Takes everything under root as synced, unless an earlier process has started the copy. */
void durable_start(const char *root);
void durable_keep(const char *path, off_t offset, size_t size);
void durable_keep_tree(const char *path);
