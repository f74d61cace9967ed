#include <errno.h>
#include <unistd.h>

#include "common/file.h"
#include "common/log.h"
#include "tests/unit/common/scratch.h"

static void replacing_keeps_the_old_content_as_a_backup(void **state)
{
    (void)state;
    struct error err;
    assert_true(file_replace_keeping_backup("a", BYTES("one"), &err));
    assert_false(file_exists("a.bak"));
    assert_true(file_replace_keeping_backup("a", BYTES("two"), &err));
    assert_string_equal(scratch_read("a"), "two");
    assert_string_equal(scratch_read("a.bak"), "one");
    assert_false(file_exists("a.tmp"));
}

static void a_failed_read_names_its_cause_and_adds_nothing(void **state)
{
    (void)state;
    struct error err;
    struct buffer out = {0};
    scratch_write("a", BYTES("four"));
    assert_false(file_read("missing", 10, &out, &err));
    assert_int_equal(err.system_code, ENOENT);
    assert_false(file_read("a", 3, &out, &err));
    assert_int_equal(err.system_code, EFBIG);
    assert_true(file_read("a", 4, &out, &err));
    assert_text(buffer_bytes(&out), "four");
    buffer_free(&out);
}

static void a_lock_excludes_others_until_it_is_closed(void **state)
{
    (void)state;
    struct error err;
    int fd = file_lock("lock", &err);
    assert_true(fd >= 0);
    (void)scratch_read("lock"); /* Closing another descriptor must not release it. */
    assert_int_equal(file_lock("lock", &err), -1);
    assert_contains(err.text, "locked by another process");
    close(fd);
    fd = file_lock("lock", &err);
    assert_true(fd >= 0);
    close(fd);
}

static void folders_are_made_listed_and_removed_without_following_links(void **state)
{
    (void)state;
    struct error err;
    struct name_list list;
    assert_true(folder_create("a/b//c/", &err));
    assert_true(folder_create("kept", &err));
    scratch_write("kept/file", BYTES("x"));
    assert_false(folder_create("kept/file/below", &err));
    assert_int_equal(symlink("../kept", "a/Link"), 0);

    assert_true(folder_list("a", &list, &err));
    assert_int_equal(list.count, 2);
    assert_string_equal(list.names[0], "Link");
    assert_string_equal(list.names[1], "b");
    name_list_free(&list);

    assert_true(folder_remove("a", &err));
    assert_true(folder_remove("a", &err));
    assert_false(file_exists("a"));
    assert_true(file_exists("kept/file"));
    assert_true(folder_list("a", &list, &err));
    assert_int_equal(list.count, 0);
}

static void the_log_rotates_and_cannot_be_forged(void **state)
{
    (void)state;
    struct error err;
    assert_true(log_to_file("log", 50, 2, &err));
    for (int i = 0; i < 4; i++)
        log_warn("line %d%s", i, "\nERROR");
    log_debug("hidden");
    assert_contains(scratch_read("log"), "WARN  line 3\\x0aERROR\n");
    assert_contains(scratch_read("log.2"), "line 1");
    assert_false(file_exists("log.3"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(replacing_keeps_the_old_content_as_a_backup),
        IN_SCRATCH(a_failed_read_names_its_cause_and_adds_nothing),
        IN_SCRATCH(a_lock_excludes_others_until_it_is_closed),
        IN_SCRATCH(folders_are_made_listed_and_removed_without_following_links),
        IN_SCRATCH(the_log_rotates_and_cannot_be_forged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
