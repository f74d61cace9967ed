#include "store/log/reclaimer.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/memory.h"
#include "common/net/workers.h"

/* A cut inside one of the page cache's largest pages would zero bytes that a socket may still hold.
 */
#define STEP_BYTES (UINT64_C(2) << 20)
#define REST_PER_WORK 4
#define REST_MAX_US 100000
#define FREED_PER_WRITTEN 2

struct reclaimer {
    const struct commitlog *log;
    struct workers *thread;
    atomic_bool is_urgent;
};

struct doomed_file {
    struct reclaimer *reclaimer;
    int fd;
    uint64_t size;
};

struct reclaimer *reclaimer_new(struct loop *loop, const struct commitlog *log)
{
    struct reclaimer *reclaimer = NEW(struct reclaimer);
    reclaimer->log = log;
    reclaimer->thread = workers_new(loop, "reclaimer", 1);
    return reclaimer;
}

void reclaimer_free(struct reclaimer *reclaimer)
{
    reclaimer->is_urgent = true;
    workers_free(reclaimer->thread);
    free(reclaimer);
}

/* The kernel grants a write lease only to a file's sole user. */
static bool is_ours_alone(int fd)
{
    /* An open through /proc during the lease sends this signal, which unlike SIGIO is harmless. */
    return fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_WRLCK) == 0 &&
           fcntl(fd, F_SETLEASE, F_UNLCK) == 0;
}

static void shrink(const struct doomed_file *file)
{
    const struct reclaimer *reclaimer = file->reclaimer;
    uint64_t log_began = commitlog_written_end(reclaimer->log);
    for (uint64_t left = file->size; left > 0 && !reclaimer->is_urgent;) {
        left = (left - 1) / STEP_BYTES * STEP_BYTES;
        int64_t began_ns = steady_ns();
        if (ftruncate(file->fd, (off_t)left) != 0)
            return;
        int64_t rest_us = (steady_ns() - began_ns) / 1000 * REST_PER_WORK;
        if (commitlog_written_end(reclaimer->log) <
            log_began + (file->size - left) / FREED_PER_WRITTEN)
            usleep((useconds_t)MIN_OF(rest_us, REST_MAX_US));
    }
}

static void reclaim(void *arg)
{
    struct doomed_file *file = arg;
    shrink(file);
    close(file->fd);
    free(file);
}

int reclaimer_hold(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || (uint64_t)status.st_blocks * S_BLKSIZE <= STEP_BYTES)
        return -1;
    return open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
}

void reclaimer_take(struct reclaimer *reclaimer, int fd)
{
    struct stat status;
    if (fd < 0)
        return;
    if (fstat(fd, &status) != 0 || status.st_nlink > 0 || !is_ours_alone(fd)) {
        close(fd);
        return;
    }
    struct doomed_file *file = NEW(struct doomed_file);
    *file = (struct doomed_file){reclaimer, fd, (uint64_t)status.st_size};
    workers_run(reclaimer->thread, reclaim, NULL, file);
}

bool reclaimer_is_busy(const struct reclaimer *reclaimer)
{
    return !workers_are_idle(reclaimer->thread);
}

void reclaimer_set_urgent(struct reclaimer *reclaimer, bool is_urgent)
{
    reclaimer->is_urgent = is_urgent;
}
