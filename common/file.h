/* common/file.h: whole files and folders. These wait for the disk: call them at start-up or on a
 * worker, not on an event loop. */
#pragma once

#include "common/content.h"
#include "common/error.h"

bool file_exists(const char *path);
/* Appends to out. A missing file fails with system_code ENOENT, one past max_bytes with EFBIG. */
bool file_read(const char *path, size_t max_bytes, struct buffer *out, struct error *err);
/* After a crash the path holds the old content or the new. Durable on return. */
bool file_replace(const char *path, struct bytes content, struct error *err);
bool file_replace_streamed(const char *path, const struct content *content, struct error *err);
/* False too if it cannot be read. */
bool file_holds(const char *path, const struct content *content);
/* Copies it to path.bak, as file_replace would. A missing file is no error. */
bool file_back_up(const char *path, struct error *err);
/* As file_replace, and the old content becomes path.bak. */
bool file_replace_keeping_backup(const char *path, struct bytes content, struct error *err);
/* Writes all of it, through short writes and signals. path is for the error's text. */
bool file_write_at(int fd, const char *path, struct bytes content, uint64_t offset,
                   struct error *err);
/* Takes an fcntl lock on byte 0, as Java's FileLock does. Returns the descriptor, or -1. */
int file_lock(const char *path, struct error *err);

/* Creates missing parents too. Durable on return. */
bool folder_create(const char *path, struct error *err);
bool folder_sync(const char *path, struct error *err);
/* Removes a file, or a folder with all in it. A missing path is no error. */
bool folder_remove(const char *path, struct error *err);

struct name_list {
    char **names;
    size_t count;
};
/* Sorted, without "." and "..". A missing folder is empty. */
bool folder_list(const char *path, struct name_list *out, struct error *err);
void name_list_free(struct name_list *list);
