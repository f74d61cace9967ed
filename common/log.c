#include "common/log.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/memory.h"

#define MESSAGE_MAX_BYTES 2048
#define PREFIX_MAX_BYTES 64
#define ESCAPE_BYTES 4

static atomic_int lowest_level = LEVEL_INFO;

static struct {
    pthread_mutex_t lock;
    int fd;
    char *path; /* NULL while on stderr. */
    uint64_t size;
    uint64_t max_bytes;
    int kept_files;
    void (*take)(void *arg, const char *message);
    void *take_arg;
} sink = {.lock = PTHREAD_MUTEX_INITIALIZER, .fd = STDERR_FILENO};

void log_set_level(enum log_level level)
{
    lowest_level = (int)level;
}

static int open_for_append(const char *path)
{
    return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
}

bool log_to_file(const char *path, uint64_t max_bytes, int kept_files, struct error *err)
{
    int fd = open_for_append(path);
    if (fd < 0)
        return error_from_errno(err, errno, "cannot open the log file %s", path);
    struct stat status;
    uint64_t size = fstat(fd, &status) == 0 ? (uint64_t)status.st_size : 0;

    pthread_mutex_lock(&sink.lock);
    if (sink.path)
        close(sink.fd);
    free(sink.path);
    sink.fd = fd;
    sink.path = text_duplicate(path);
    sink.size = size;
    sink.max_bytes = max_bytes;
    sink.kept_files = kept_files;
    pthread_mutex_unlock(&sink.lock);
    return true;
}

/* Failures have nowhere to be told: the log then goes on in the file it has. */
static void rotate(void)
{
    for (int age = sink.kept_files; age > 0; age--) {
        char *from = age > 1 ? text_format("%s.%d", sink.path, age - 1) : text_duplicate(sink.path);
        char *to = text_format("%s.%d", sink.path, age);
        (void)rename(from, to);
        free(from);
        free(to);
    }
    if (sink.kept_files <= 0)
        unlink(sink.path);
    int fd = open_for_append(sink.path);
    if (fd >= 0) {
        close(sink.fd);
        sink.fd = fd;
    }
    sink.size = 0;
}

static void emit(const char *line, size_t size)
{
    pthread_mutex_lock(&sink.lock);
    if (sink.path && sink.size && sink.size + size > sink.max_bytes)
        rotate();
    sink.size += size;
    while (size) {
        ssize_t written = write(sink.fd, line, size);
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0)
            break;
        line += written;
        size -= (size_t)written;
    }
    pthread_mutex_unlock(&sink.lock);
}

static size_t put_prefix(char *line, enum log_level level)
{
    static const char *const names[] = {"DEBUG", "INFO", "WARN", "ERROR"};
    int64_t now_ms = wall_ms();
    time_t seconds = now_ms / 1000;
    struct tm parts;
    gmtime_r(&seconds, &parts);
    size_t size = strftime(line, PREFIX_MAX_BYTES, "%Y-%m-%dT%H:%M:%S", &parts);
    return size + (size_t)snprintf(line + size, PREFIX_MAX_BYTES - size, ".%03dZ %-5s ",
                                   (int)(now_ms % 1000), names[level]);
}

void log_divert(void (*take)(void *arg, const char *message), void *arg)
{
    sink.take = take;
    sink.take_arg = arg;
}

void log_write(enum log_level level, const char *format, ...)
{
    if ((int)level < lowest_level)
        return;
    int saved_errno = errno;
    char message[MESSAGE_MAX_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (sink.take) {
        sink.take(sink.take_arg, message);
        errno = saved_errno;
        return;
    }

    char line[PREFIX_MAX_BYTES + MESSAGE_MAX_BYTES * ESCAPE_BYTES];
    size_t size = put_prefix(line, level);
    for (const char *at = message; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        if (byte < ' ' || byte == 0x7f)
            size += (size_t)snprintf(line + size, ESCAPE_BYTES + 1, "\\x%02x", byte);
        else
            line[size++] = *at;
    }
    line[size++] = '\n';
    emit(line, size);
    errno = saved_errno;
}
