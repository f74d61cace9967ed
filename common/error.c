#include "common/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/log.h"

/* Text is formatted aside first, so that an argument may be the error's own text. */
#define FORMAT_INTO(aside, format)                                                                 \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        (void)vsnprintf((aside).text, sizeof((aside).text), format, arguments);                    \
        va_end(arguments);                                                                         \
    } while (0)

static void append(struct error *err, const char *separator, const char *text)
{
    const char *parts[] = {separator, text};
    for (size_t i = 0; i < 2; i++) {
        size_t used = strlen(err->text);
        size_t size = strnlen(parts[i], sizeof err->text - used - 1);
        memcpy(err->text + used, parts[i], size);
        err->text[used + size] = '\0';
    }
}

bool error_set(struct error *err, const char *format, ...)
{
    struct error aside = {0};
    FORMAT_INTO(aside, format);
    *err = aside;
    return false;
}

bool error_from_errno(struct error *err, int code, const char *format, ...)
{
    /* A file system says EBADMSG when its own checksum fails. */
    struct error aside = {.system_code = code == EBADMSG ? CAUSE_DAMAGED : code};
    char words[128];
    FORMAT_INTO(aside, format);
    append(&aside, ": ", strerror_r(code, words, sizeof words));
    *err = aside;
    return false;
}

bool error_context(struct error *err, const char *format, ...)
{
    struct error aside = {.system_code = err->system_code};
    FORMAT_INTO(aside, format);
    append(&aside, ": ", err->text);
    *err = aside;
    return false;
}

bool error_hint(struct error *err, const char *format, ...)
{
    struct error aside = {0};
    FORMAT_INTO(aside, format);
    append(err, "; ", aside.text);
    return false;
}

void invariant_failed(const char *condition, const char *file, int line)
{
    log_error("bug at %s:%d: %s does not hold", file, line, condition);
    abort();
}
