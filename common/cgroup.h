/* common/cgroup.h: the memory and cores that this process may use. A container or a systemd unit
 * limits them in the process's own cgroup or in one above it, and either version of cgroups. */
#pragma once

#include <stdint.h>

struct cgroup_limits {
    uint64_t memory_bytes;
    uint64_t cores; /* Whole ones, so it may be 0. */
};

/* The machine's, or less where a cgroup says so. Read once; any thread may call. */
struct cgroup_limits process_limits(void);
/* From a file like /proc/self/cgroup and a folder like /sys/fs/cgroup. UINT64_MAX for no limit. */
struct cgroup_limits cgroup_read_limits(const char *membership_path, const char *mount_path);
