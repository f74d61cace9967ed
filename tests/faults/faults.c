/* tests/faults/faults.c: a library for LD_PRELOAD that holds back, slows or fails a
 * process's writes and syncs under the folder DISK_FAULTS_ROOT, or shifts its clock.
 * harness/faults.py steers it through the file DISK_FAULTS_CONTROL, which both sides map. */
#include "durable.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

struct control {
    _Atomic int hold_syncs;
    _Atomic int sync_errno;
    _Atomic int write_errno;
    _Atomic int sync_delay_us;
    _Atomic int syncs_held;
    _Atomic int syncs_done;
    _Atomic int most_syncs_at_once; /* Of the slowed ones. */
    _Atomic int clock_shift_s;
    char path_part[128]; /* Faults apply only to paths that contain it, after the root. */
};

static struct control *control;
static const char *root;

__attribute__((constructor)) static void load(void)
{
    const char *path = getenv("DISK_FAULTS_CONTROL");
    root = getenv("DISK_FAULTS_ROOT");
    int fd = path && root ? open(path, O_RDWR) : -1;
    control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (control == MAP_FAILED) {
        perror("DISK_FAULTS_CONTROL and DISK_FAULTS_ROOT");
        abort();
    }
    close(fd);
    durable_start(root);
}

static bool is_under_root(const char *path)
{
    size_t size = strlen(root);
    return strncmp(path, root, size) == 0 && (path[size] == '/' || path[size] == '\0');
}

static bool is_faulty(const char *path)
{
    return is_under_root(path) && strstr(path + strlen(root), control->path_part);
}

static void path_of_fd(int fd, char path[PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t size = readlink(link, path, PATH_MAX - 1);
    path[size < 0 ? 0 : size] = '\0';
}

/* Finds the file mapped at an address, and returns the address's offset in it. */
static off_t path_of_mapping(uintptr_t address, char path[PATH_MAX])
{
    char line[PATH_MAX + 128];
    off_t found = 0;
    FILE *maps = fopen("/proc/self/maps", "re");
    path[0] = '\0';
    while (maps && !path[0] && fgets(line, sizeof line, maps)) {
        unsigned long start, end, offset;
        char *name = strchr(line, '/');
        if (name && sscanf(line, "%lx-%lx %*s %lx", &start, &end, &offset) == 3 &&
            start <= address && address < end) {
            snprintf(path, PATH_MAX, "%.*s", (int)strcspn(name, "\n"), name);
            found = (off_t)(offset + address - start);
        }
    }
    if (maps)
        fclose(maps);
    return found;
}

static void delay_sync(void)
{
    static _Atomic int under_way;
    int at_once = ++under_way;
    if (at_once > control->most_syncs_at_once)
        control->most_syncs_at_once = at_once;
    usleep(control->sync_delay_us);
    under_way--;
}

/* Returns false, with errno set, if the sync is to fail. */
static bool before_sync(const char *path, off_t offset, size_t size)
{
    if (!is_under_root(path))
        return true;
    bool faulty = is_faulty(path);
    if (faulty && control->hold_syncs) {
        control->syncs_held++;
        while (control->hold_syncs)
            usleep(1000);
        control->syncs_held--;
    }
    int code = faulty ? control->sync_errno : 0;
    if (code) {
        errno = code;
        return false;
    }
    durable_keep(path, offset, size);
    if (faulty && control->sync_delay_us)
        delay_sync();
    control->syncs_done += faulty;
    return true;
}

static bool before_file_sync(int fd)
{
    char path[PATH_MAX];
    path_of_fd(fd, path);
    return before_sync(path, 0, DURABLE_WHOLE);
}

int fsync(int fd)
{
    return before_file_sync(fd) ? REAL(fsync)(fd) : -1;
}

int fdatasync(int fd)
{
    return before_file_sync(fd) ? REAL(fdatasync)(fd) : -1;
}

int syncfs(int fd)
{
    if (!before_file_sync(fd))
        return -1;
    durable_keep_tree(root);
    return REAL(syncfs)(fd);
}

int msync(void *address, size_t size, int flags)
{
    /* Reading a JVM's list of mappings takes longer than a sync, so a thread that repeats itself
     * reads it once a second. */
    static _Thread_local char path[PATH_MAX];
    static _Thread_local off_t offset;
    static _Thread_local void *known_address;
    static _Thread_local time_t known_at;
    time_t now = time(NULL);
    if (address != known_address || now != known_at)
        offset = path_of_mapping((uintptr_t)address, path);
    known_address = address;
    known_at = now;
    if ((flags & MS_SYNC) && !before_sync(path, offset, size))
        return -1;
    return REAL(msync)(address, size, flags);
}

/* Returns true, with errno set, if the write is to fail. */
static bool write_fails(int fd)
{
    int code = control ? control->write_errno : 0;
    if (!code)
        return false;
    char path[PATH_MAX];
    path_of_fd(fd, path);
    errno = code;
    return is_faulty(path);
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset)
{
    return write_fails(fd) ? -1 : REAL(pwrite64)(fd, data, size, offset);
}

ssize_t pwritev64(int fd, const struct iovec *parts, int count, off64_t offset)
{
    return write_fails(fd) ? -1 : REAL(pwritev64)(fd, parts, count, offset);
}

int posix_fallocate64(int fd, off64_t offset, off64_t size)
{
    return write_fails(fd) ? errno : REAL(posix_fallocate64)(fd, offset, size);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    static __typeof__(clock_gettime) *_Atomic real;
    if (!real)
        real = REAL(clock_gettime);
    int result = real(clock, now);
    if (control && clock == CLOCK_REALTIME)
        now->tv_sec += control->clock_shift_s;
    return result;
}
