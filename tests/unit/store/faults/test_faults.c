/* Stops or fails the store at each of its writes, syncs, renames and deletions in turn.
 * GANTRY_SEED picks other tears and orders. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "common/log.h"
#include "common/memory.h"
#include "common/table.h"
#include "tests/unit/store/faults/disk.h"
#include "tests/unit/store/faults/story.h"

#define FULL_DISK_STEPS 3

struct crash {
    size_t step;
    const char *call;
    enum fate fate;
    struct promises promises;
    struct buffer image;
};

struct run {
    struct story story;
    void (*expect)(struct rig *rig, const struct promises *promises);
    unsigned seed;
    size_t steps;
    struct crash *crashes;
    size_t crash_count;
    struct table seen;

    size_t failing_step;
    size_t failing_count;
    int failure;
};

static char last_case[200];

static struct run run_new(struct loop *loop)
{
    const char *seed = getenv("GANTRY_SEED");
    return (struct run){.story.rig = rig_new(loop),
                        .expect = expect_promises_kept,
                        .seed = seed ? (unsigned)strtoul(seed, NULL, 10) : 1};
}

static void run_free(struct run *run)
{
    for (size_t i = 0; i < run->crash_count; i++)
        buffer_free(&run->crashes[i].image);
    free(run->crashes);
    table_clear(&run->seen, NULL);
    rig_free(run->story.rig);
}

/* Many steps change nothing that a crash would keep, and one recovery covers them all. */
static void note_crash(struct run *run, const char *call, enum fate fate)
{
    struct crash crash = {run->steps, call, fate, run->story.promises};
    disk_image(fate, &run->seed, &crash.image);
    size_t size = crash.image.size;
    buffer_add(&crash.image, (struct bytes){(uint8_t *)&crash.promises, sizeof crash.promises});
    if (table_put(&run->seen, buffer_bytes(&crash.image), run)) {
        buffer_free(&crash.image);
        return;
    }
    crash.image.size = size;
    run->crashes = reallocate(run->crashes, run->crash_count + 1, sizeof crash);
    run->crashes[run->crash_count++] = crash;
}

static int crash_in_every_way(void *arg, const char *call)
{
    struct run *run = arg;
    for (enum fate fate = 0; fate < FATE_COUNT; fate++)
        note_crash(run, call, fate);
    run->steps++;
    return 0;
}

static void recover_from_each_crash(const struct run *run)
{
    for (size_t i = 0; i < run->crash_count; i++) {
        const struct crash *crash = &run->crashes[i];
        (void)snprintf(last_case, sizeof last_case, "step %zu, %s, fate %d, errno %d", crash->step,
                       crash->call, crash->fate, run->failure);
        struct rig *rig = rig_new(run->story.rig->loop);
        image_unpack(buffer_bytes(&crash->image), rig->root);
        run->expect(rig, &crash->promises);
        rig_free(rig);
    }
    last_case[0] = 0;
}

static void crash_throughout(struct run *run, bool (*tell)(struct story *story), step_hook crash)
{
    disk_attach(run->story.rig->root, crash, run);
    assert_true(tell(&run->story));
    crash_in_every_way(run, "the end");
    disk_detach();
    recover_from_each_crash(run);
    print_message("%zu steps, %zu distinct crashes\n", run->steps, run->crash_count);
}

static void a_crash_at_any_step_loses_nothing_acknowledged(void **state)
{
    struct run run = run_new(*state);
    crash_throughout(&run, story_from_empty, crash_in_every_way);
    assert_true(run.steps > 100);
    run_free(&run);
}

static int tear_each_batch(void *arg, const char *call)
{
    struct run *run = arg;
    const struct promises *promises = &run->story.promises;
    if (promises->acknowledged > 0 && promises->offered > promises->acknowledged &&
        strcmp(call, "fdatasync") == 0)
        note_crash(run, call, TORN);
    return 0;
}

static void a_crash_at_any_step_of_recovery_loses_nothing_either(void **state)
{
    struct run first = run_new(*state);
    disk_attach(first.story.rig->root, tear_each_batch, &first);
    assert_true(story_from_empty(&first.story));
    disk_detach();
    assert_true(first.crash_count >= 2);

    const struct crash *torn[] = {&first.crashes[1], &first.crashes[first.crash_count - 1]};
    for (size_t i = 0; i < COUNT_OF(torn); i++) {
        struct run second = run_new(*state);
        second.story.promises = torn[i]->promises;
        image_unpack(buffer_bytes(&torn[i]->image), second.story.rig->root);
        crash_throughout(&second, story_of_recovery, crash_in_every_way);
        run_free(&second);
    }
    run_free(&first);
}

static int fail_chosen_steps(void *arg, const char *call)
{
    struct run *run = arg;
    size_t step = run->steps++;
    bool is_chosen = step >= run->failing_step && step < run->failing_step + run->failing_count;
    bool frees_space = strcmp(call, "unlink") == 0 || strcmp(call, "remove") == 0;
    return is_chosen && !(run->failure == ENOSPC && frees_space) ? run->failure : 0;
}

static void fail_at_each_step(struct loop *loop, int failure, size_t count)
{
    size_t finished = 0;
    size_t step = 0;
    for (bool reached = true; reached; step++) {
        struct run run = run_new(loop);
        run.failing_step = step;
        run.failing_count = count;
        run.failure = failure;
        (void)snprintf(last_case, sizeof last_case, "errno %d at step %zu", failure, step);
        disk_attach(run.story.rig->root, fail_chosen_steps, &run);
        finished += story_from_empty(&run.story);
        reached = run.steps > step;
        run.steps = step;
        note_crash(&run, "a restart after the failure", ALL_KEPT);
        note_crash(&run, "a power cut after the failure", ALL_DROPPED);
        disk_detach();
        recover_from_each_crash(&run);
        run_free(&run);
    }
    print_message("%zu steps; the store carried on after %zu\n", step, finished);
    assert_in_range(finished, 2, step - 2);
}

static void an_io_error_at_any_step_is_never_acknowledged(void **state)
{
    fail_at_each_step(*state, EIO, 1);
}

static void a_full_disk_at_any_step_is_never_acknowledged(void **state)
{
    fail_at_each_step(*state, ENOSPC, FULL_DISK_STEPS);
}

static bool (*const archive_stories[])(struct story *story) = {story_of_archiving,
                                                               story_of_copying};

static bool is_archiver(void)
{
    char name[16];
    pthread_getname_np(pthread_self(), name, sizeof name);
    return strcmp(name, "archiver") == 0;
}

/* The tests above tear and reorder the other threads' steps. */
static int crash_while_archiving(void *arg, const char *call)
{
    struct run *run = arg;
    if (is_archiver())
        return crash_in_every_way(run, call);
    if (run->story.promises.acknowledged > 0) {
        note_crash(run, call, ALL_DROPPED);
        if (strcmp(call, "unlink") == 0 || strcmp(call, "rename") == 0)
            note_crash(run, call, ALL_KEPT);
    }
    run->steps++;
    return 0;
}

static void a_crash_at_any_step_of_archiving_loses_no_history(void **state)
{
    prepare_story_of_copying(*state);
    for (size_t i = 0; i < COUNT_OF(archive_stories); i++) {
        struct run run = run_new(*state);
        run.expect = expect_history_kept;
        crash_throughout(&run, archive_stories[i], crash_while_archiving);
        run_free(&run);
    }
}

/* The other threads' steps fail in the tests above. */
static int fail_chosen_steps_of_the_archiver(void *arg, const char *call)
{
    return is_archiver() ? fail_chosen_steps(arg, call) : 0;
}

static void fail_archiving_at_each_step(struct loop *loop, int failure)
{
    prepare_story_of_copying(loop);
    for (size_t i = 0; i < COUNT_OF(archive_stories); i++) {
        size_t step = 0;
        for (bool reached = true; reached; step++) {
            struct run run = run_new(loop);
            run.expect = expect_history_kept;
            run.failing_step = step;
            run.failing_count = 1;
            run.failure = failure;
            (void)snprintf(last_case, sizeof last_case, "story %zu at step %zu", i, step);
            disk_attach(run.story.rig->root, fail_chosen_steps_of_the_archiver, &run);
            assert_true(archive_stories[i](&run.story));
            reached = run.steps > step;
            note_crash(&run, "a power cut after the failure", ALL_DROPPED);
            disk_detach();
            recover_from_each_crash(&run);
            run_free(&run);
        }
        print_message("%zu steps of the archiver\n", step - 1);
        assert_true(step > 8);
    }
}

static void an_io_error_at_any_step_of_archiving_only_delays_it(void **state)
{
    fail_archiving_at_each_step(*state, EIO);
}

static void a_full_disk_at_any_step_of_archiving_only_delays_it(void **state)
{
    fail_archiving_at_each_step(*state, ENOSPC);
}

static int set_up(void **state)
{
    log_set_level(LEVEL_ERROR + 1);
    /* Thousands of stores come and go. */
    if (access("/dev/shm", W_OK) == 0)
        setenv("TMPDIR", "/dev/shm", false);
    *state = loop_new();
    return 0;
}

static int tear_down(void **state)
{
    loop_free(*state);
    return 0;
}

static int name_failed_case(void **state)
{
    (void)state;
    if (last_case[0])
        print_error("while checking %s\n", last_case);
    return 0;
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_crash_at_any_step_loses_nothing_acknowledged, name_failed_case),
        cmocka_unit_test_teardown(a_crash_at_any_step_of_recovery_loses_nothing_either,
                                  name_failed_case),
        cmocka_unit_test_teardown(an_io_error_at_any_step_is_never_acknowledged, name_failed_case),
        cmocka_unit_test_teardown(a_full_disk_at_any_step_is_never_acknowledged, name_failed_case),
        cmocka_unit_test_teardown(a_crash_at_any_step_of_archiving_loses_no_history,
                                  name_failed_case),
        cmocka_unit_test_teardown(an_io_error_at_any_step_of_archiving_only_delays_it,
                                  name_failed_case),
        cmocka_unit_test_teardown(a_full_disk_at_any_step_of_archiving_only_delays_it,
                                  name_failed_case),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
