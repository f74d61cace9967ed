#include "store/log/guard.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The handler may lock: it runs on the thread that touched the page, and none does that here. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, segment) guarded;
static struct sigaction earlier_action;
static size_t page_bytes;

static bool lengthen(const struct segment *segment)
{
    struct stat status;
    return fstat(segment->fd, &status) == 0 && (uint64_t)status.st_size < segment->size &&
           ftruncate(segment->fd, (off_t)segment->size) == 0;
}

static bool cover_page(struct segment *segment, size_t position)
{
    segment->has_covered_pages = true;
    return mmap(segment->map + position - position % page_bytes, page_bytes, PROT_READ,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved_errno = errno;
    bool is_handled = false;
    if (info->si_code == BUS_ADRERR) {
        pthread_mutex_lock(&lock);
        struct segment *segment;
        LIST_FOREACH (segment, &guarded, guard_link) {
            size_t position = (uintptr_t)info->si_addr - (uintptr_t)segment->map;
            if (position < segment->size)
                is_handled = lengthen(segment) || cover_page(segment, position);
        }
        pthread_mutex_unlock(&lock);
    }
    if (!is_handled) {
        sigaction(number, &earlier_action, NULL);
        (void)raise(number);
    }
    errno = saved_errno;
}

void guard_add(struct segment *segment)
{
    pthread_mutex_lock(&lock);
    if (page_bytes == 0) {
        page_bytes = (size_t)getpagesize();
        struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
        sigaction(SIGBUS, &action, &earlier_action);
    }
    LIST_INSERT_HEAD(&guarded, segment, guard_link);
    pthread_mutex_unlock(&lock);
}

void guard_remove(struct segment *segment)
{
    pthread_mutex_lock(&lock);
    LIST_REMOVE(segment, guard_link);
    pthread_mutex_unlock(&lock);
}
