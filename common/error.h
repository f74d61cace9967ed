/* common/error.h: what failed, why, and what to do. Callers add context; whoever handles the error
 * logs it, once. The setters return false, so that a failing function can end with one. */
#pragma once

#include <stdbool.h>

/* Our own causes that a caller in another layer must tell apart. They lie above every errno. */
enum error_cause {
    CAUSE_DAMAGED = 4096, /* Stored bytes are wrong, or missing. */
    CAUSE_NEWER_FORMAT,
    CAUSE_CUT_TOO_DEEP, /* The store cannot go back that far. */
    CAUSE_LOGS_DIFFER,
    CAUSE_FOREIGN_BROKER, /* It answers, but is none of ours. */
    CAUSE_NO_ROUTE,       /* The nameservers know no such topic or cluster. */
    CAUSE_GROUP_MISSING,  /* A replica group that the answer needs cannot be reached. */
};

struct error {
    int system_code; /* What the system reported as errno, an error_cause, or 0. */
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
