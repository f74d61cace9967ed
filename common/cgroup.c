#include "common/cgroup.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"

#define FILE_MAX_BYTES (64u << 10)

/* The file's word at that index. 0 if there is none, or if it is "max" or -1, for no limit. */
static uint64_t read_number(const char *folder, const char *name, int index)
{
    char *path = text_format("%s/%s", folder, name);
    struct buffer text = {0};
    struct error absent;
    struct bytes word = NO_BYTES;
    int64_t number = 0;
    bool ok = file_read(path, FILE_MAX_BYTES, &text, &absent);
    for (struct bytes rest = bytes_trim(buffer_bytes(&text)); ok && index >= 0; index--)
        ok = bytes_split(&rest, ' ', &word);
    ok = ok && bytes_to_int(word, &number) && number > 0;
    buffer_free(&text);
    free(path);
    return ok ? (uint64_t)number : 0;
}

static void limit_memory(struct cgroup_limits *limits, uint64_t bytes)
{
    if (bytes)
        limits->memory_bytes = MIN_OF(limits->memory_bytes, bytes);
}

static void limit_cores(struct cgroup_limits *limits, uint64_t quota, uint64_t period)
{
    if (quota && period)
        limits->cores = MIN_OF(limits->cores, quota / period);
}

static void read_folder(struct cgroup_limits *limits, const char *folder)
{
    limit_memory(limits, read_number(folder, "memory.max", 0));
    limit_memory(limits, read_number(folder, "memory.high", 0));
    limit_memory(limits, read_number(folder, "memory.limit_in_bytes", 0));
    limit_cores(limits, read_number(folder, "cpu.max", 0), read_number(folder, "cpu.max", 1));
    limit_cores(limits, read_number(folder, "cpu.cfs_quota_us", 0),
                read_number(folder, "cpu.cfs_period_us", 0));
}

/* A line is "id:controllers:path". A container may see its own cgroup as the root of the mount,
 * which the walk upwards reaches too. */
static void read_hierarchy(struct cgroup_limits *limits, const char *mount_path, struct bytes line)
{
    struct bytes id, controllers;
    if (!bytes_split(&line, ':', &id) || !bytes_split(&line, ':', &controllers))
        return;
    char *folder = text_format("%s/%.*s%.*s/", mount_path, BYTES_ARG(controllers), BYTES_ARG(line));
    char *own_part = folder + strlen(mount_path) + 1 + controllers.size;
    for (char *slash; (slash = strrchr(own_part, '/'));) {
        *slash = '\0';
        read_folder(limits, folder);
    }
    free(folder);
}

struct cgroup_limits cgroup_read_limits(const char *membership_path, const char *mount_path)
{
    struct cgroup_limits limits = {UINT64_MAX, UINT64_MAX};
    struct buffer text = {0};
    struct error absent;
    if (file_read(membership_path, FILE_MAX_BYTES, &text, &absent))
        for (struct bytes rest = buffer_bytes(&text), line; bytes_split(&rest, '\n', &line);)
            read_hierarchy(&limits, mount_path, line);
    buffer_free(&text);
    return limits;
}

static struct cgroup_limits own_limits;

static void read_own_limits(void)
{
    own_limits = cgroup_read_limits("/proc/self/cgroup", "/sys/fs/cgroup");
    limit_memory(&own_limits, (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE));
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        limit_cores(&own_limits, (uint64_t)CPU_COUNT(&allowed), 1);
}

struct cgroup_limits process_limits(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_own_limits);
    return own_limits;
}
