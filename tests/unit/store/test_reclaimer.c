#include "tests/unit/store/rig.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/memory.h"
#include "store/internal.h"
#include "store/log/reclaimer.h"

#define FILE_BYTES (6 << 20)

static struct reclaimer *open_with_large_file(struct rig *rig)
{
    rig_open(rig);
    int fd = open(rig_path(rig, "large"), O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    assert_int_equal(posix_fallocate(fd, 0, FILE_BYTES), 0);
    close(fd);
    return reclaimer_new(rig->loop, rig->store->log);
}

static void delete_large_file(struct rig *rig, struct reclaimer *reclaimer)
{
    int held = reclaimer_hold(rig_path(rig, "large"));
    assert_int_equal(unlink(rig_path(rig, "large")), 0);
    reclaimer_take(reclaimer, held);
    RUN_UNTIL(rig, !reclaimer_is_busy(reclaimer));
    reclaimer_free(reclaimer);
}

/* Such a descriptor sees the file's size, and does not count as having it open. */
static int watch_large_file(const struct rig *rig)
{
    return open(rig_path(rig, "large"), O_PATH | O_CLOEXEC);
}

static off_t size_and_close(int fd)
{
    struct stat status;
    assert_int_equal(fstat(fd, &status), 0);
    close(fd);
    return status.st_size;
}

static void a_deleted_file_is_cut_down(void **state)
{
    struct reclaimer *reclaimer = open_with_large_file(*state);
    int watcher = watch_large_file(*state);
    delete_large_file(*state, reclaimer);
    assert_int_equal(size_and_close(watcher), 0);
}

static void whoever_has_it_open_keeps_it_whole(void **state)
{
    struct reclaimer *reclaimer = open_with_large_file(*state);
    int reader = open(rig_path(*state, "large"), O_RDONLY | O_CLOEXEC);
    delete_large_file(*state, reclaimer);
    assert_int_equal(size_and_close(reader), FILE_BYTES);
}

static void another_name_keeps_it_whole(void **state)
{
    struct reclaimer *reclaimer = open_with_large_file(*state);
    int watcher = watch_large_file(*state);
    char *other = text_duplicate(rig_path(*state, "other"));
    assert_int_equal(link(rig_path(*state, "large"), other), 0);
    delete_large_file(*state, reclaimer);
    assert_int_equal(size_and_close(watcher), FILE_BYTES);
    free(other);
}

static void an_urgent_one_only_lets_go(void **state)
{
    struct reclaimer *reclaimer = open_with_large_file(*state);
    int watcher = watch_large_file(*state);
    reclaimer_set_urgent(reclaimer, true);
    delete_large_file(*state, reclaimer);
    assert_int_equal(size_and_close(watcher), FILE_BYTES);
}

static void retention_cuts_down_the_segments_that_it_deletes(void **state)
{
    struct rig *rig = *state;
    rig_set(rig, "mappedFileSizeCommitLog", "3145728");
    rig_set(rig, "cleanResourceInterval", "2");
    rig_set(rig, "diskMaxUsedSpaceRatio", "0");
    rig_set(rig, "diskSpaceCleanForciblyRatio", "100"); /* However full this disk is. */
    rig_open(rig);
    uint64_t two_segments = 2 * store_segment_bytes(rig->store);
    for (int first = 0; store_ends(rig->store).appended <= two_segments; first += 30)
        rig_append(rig, "orders", first, 30);
    rig_settle(rig);
    int oldest = open(rig_path(rig, "commitlog/00000000000000000000"), O_PATH | O_CLOEXEC);
    rig_set(rig, "fileReservedTime", "0");
    RUN_UNTIL(rig, store_ends(rig->store).first == two_segments);
    assert_int_equal(size_and_close(oldest), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_deleted_file_is_cut_down),
        RIG_TEST(whoever_has_it_open_keeps_it_whole),
        RIG_TEST(another_name_keeps_it_whole),
        RIG_TEST(an_urgent_one_only_lets_go),
        RIG_TEST(retention_cuts_down_the_segments_that_it_deletes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
