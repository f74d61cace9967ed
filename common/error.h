/* common/error.h: what failed, why, and what to do. Callers add context; whoever handles the error
 * logs it, once. The setters return false, so that a failing function can end with one. */
#pragma once

#include <stdbool.h>

struct error {
    int system_code; /* An errno value, or 0. */
    char text[512];
};

bool error_set(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Ends the text with ": " and the system's words for the code. */
bool error_from_errno(struct error *err, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Puts "context: " in front. */
bool error_context(struct error *err, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Puts "; hint" behind. */
bool error_hint(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

_Noreturn void invariant_failed(const char *condition, const char *file, int line);
/* For our own bugs, never for bad input or bad disks. Stays on in release builds. */
#define INVARIANT(condition)                                                                       \
    (__builtin_expect(!!(condition), 1) ? (void)0                                                  \
                                        : invariant_failed(#condition, __FILE__, __LINE__))
