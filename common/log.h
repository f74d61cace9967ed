/* common/log.h: the process's log, on stderr until log_to_file. Any thread may call. Control
 * characters are escaped, so users' text cannot forge a line. */
#pragma once

#include <stdint.h>

#include "common/error.h"

enum log_level {
    LEVEL_DEBUG,
    LEVEL_INFO,
    LEVEL_WARN,
    LEVEL_ERROR
};

void log_set_level(enum log_level level);
/* Past max_bytes the file becomes path.1, and so on up to path.kept_files. */
bool log_to_file(const char *path, uint64_t max_bytes, int kept_files, struct error *err);
/* For a program with one thread: messages go to take in place of the log, until it is NULL. */
void log_divert(void (*take)(void *arg, const char *message), void *arg);
void log_write(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_debug(...) log_write(LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_write(LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_write(LEVEL_ERROR, __VA_ARGS__)
