#include "common/cgroup.h"

#include "common/file.h"
#include "tests/unit/common/scratch.h"

static void make_folder(const char *path)
{
    struct error err;
    assert_true(folder_create(path, &err));
}

static void assert_limits(const char *membership, uint64_t memory_bytes, uint64_t cores)
{
    scratch_write("cgroup", bytes_of(membership));
    struct cgroup_limits limits = cgroup_read_limits("cgroup", "fs");
    assert_int_equal(limits.memory_bytes, memory_bytes);
    assert_int_equal(limits.cores, cores);
}

static void the_tightest_limit_from_the_own_cgroup_upwards_counts(void **state)
{
    (void)state;
    make_folder("fs/system.slice/gantry-node.service");
    make_folder("fs/user.slice");
    scratch_write("fs/system.slice/memory.max", BYTES("1000\n"));
    scratch_write("fs/system.slice/cpu.max", BYTES("800000 100000\n"));
    scratch_write("fs/system.slice/gantry-node.service/memory.max", BYTES("max\n"));
    scratch_write("fs/system.slice/gantry-node.service/cpu.max", BYTES("250000 100000\n"));
    scratch_write("fs/user.slice/cpu.max", BYTES("max 100000\n"));
    assert_limits("0::/system.slice/gantry-node.service\n", 1000, 2);
    assert_limits("0::/user.slice\n", UINT64_MAX, UINT64_MAX);
}

static void a_container_finds_its_limits_at_the_root_of_the_mount(void **state)
{
    (void)state;
    make_folder("fs");
    scratch_write("fs/memory.high", BYTES("2000\n"));
    scratch_write("fs/cpu.max", BYTES("50000 100000\n"));
    assert_limits("0::/\n", 2000, 0);
    assert_limits("0::/path/on:the/host\n", 2000, 0);
}

static void version_1_has_a_folder_for_each_controller(void **state)
{
    (void)state;
    make_folder("fs/memory/pod");
    make_folder("fs/cpu,cpuacct/pod");
    scratch_write("fs/memory/pod/memory.limit_in_bytes", BYTES("3000\n"));
    scratch_write("fs/cpu,cpuacct/cpu.cfs_quota_us", BYTES("-1\n"));
    scratch_write("fs/cpu,cpuacct/cpu.cfs_period_us", BYTES("100000\n"));
    scratch_write("fs/cpu,cpuacct/pod/cpu.cfs_quota_us", BYTES("400000\n"));
    scratch_write("fs/cpu,cpuacct/pod/cpu.cfs_period_us", BYTES("100000\n"));
    assert_limits("5:memory:/pod\n4:cpu,cpuacct:/pod\n0::/\n", 3000, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(the_tightest_limit_from_the_own_cgroup_upwards_counts),
        IN_SCRATCH(a_container_finds_its_limits_at_the_root_of_the_mount),
        IN_SCRATCH(version_1_has_a_folder_for_each_controller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
