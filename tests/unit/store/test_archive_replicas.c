/* The archive on a master and its slaves, in their folders or in one shared backend. */
#include "tests/unit/store/archive_rig.h"

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"

static struct archiving leading, obeying;
static struct bucket bucket;

static struct rig *open_master(struct rig *rig, bool shares)
{
    free(bucket.path);
    bucket = (struct bucket){text_format("%s/bucket", rig->root)};
    leading = (struct archiving){.bucket = shares ? &bucket : NULL};
    archiving_open(&leading, rig);
    return rig;
}

static struct rig *open_slave(struct rig *master)
{
    struct rig *slave = rig_new(master->loop);
    obeying = (struct archiving){.obeys = true, .bucket = leading.bucket};
    archiving_open(&obeying, slave);
    /* It goes by the manifests, and not by what it would keep itself. */
    obeying.keep_ms['k'] = 0;
    return slave;
}

static void release_together(struct rig *master, struct rig *slave)
{
    master->tally.oldest_needed = store_ends(master->store).first;
    uint64_t end = rig_fill_segment(master);
    rig_copy_log(master, slave, SIZE_MAX);
    master->tally.oldest_needed = end;
    while (store_ends(master->store).first < end) {
        RUN_UNTIL(master, store_ends(master->store).written > store_received_end(slave->store) ||
                              store_ends(master->store).first >= end);
        rig_copy_log(master, slave, SIZE_MAX);
    }
    rig_await_first(master, end);
    rig_copy_log(master, slave, SIZE_MAX);
}

static void expect_same_objects(struct rig *master, struct rig *slave)
{
    assert_int_equal(archive_count(slave->store), archive_count(master->store));
    for (size_t i = 0; i < archive_count(master->store); i++) {
        struct buffer ours = {0}, theirs = {0};
        struct error err;
        assert_true(file_read(rig_path(master, rig_object_name(master, i)), SIZE_MAX, &ours, &err));
        assert_true(
            file_read(rig_path(slave, rig_object_name(master, i)), SIZE_MAX, &theirs, &err));
        assert_true(bytes_equal(buffer_bytes(&ours), buffer_bytes(&theirs)));
        buffer_free(&ours);
        buffer_free(&theirs);
    }
}

/* The slave cannot write while the master archives several segments, so it has to work out where
 * the idle queue and the busy one stood at each. */
static void a_slave_deletes_nothing_until_it_has_written_the_same_objects(void **state)
{
    struct rig *master = open_master(*state, false);
    struct rig *slave = open_slave(master);
    log_set_level(LEVEL_ERROR + 1);
    master->tally.oldest_needed = 0;
    rig_write_file(slave, "archive", 0, BYTES("in the way"));
    rig_send(master, "kidle", 0, 2);
    rig_send(master, "kept", 0, 200);
    rig_send(master, "kidle", 2, 2);
    rig_send(master, "kept", 200, 100);
    release_together(master, slave);
    RUN_UNTIL(slave, archive_status(slave->store).write_failures > 0);
    assert_int_equal(store_ends(slave->store).first, 0);
    rig_expect_queue(slave, "kept", 0, 300);

    rig_await_checkpoint(slave);
    rig_kill(slave);
    rig_remove(slave, "archive");
    rig_open(slave);
    rig_await_first(slave, store_ends(master->store).first);
    expect_same_objects(master, slave);
    rig_expect_queue(slave, "kept", 0, 300);
    rig_expect_queue(slave, "kidle", 0, 4);

    leading.keep_ms['k'] = 1;
    master->tally.oldest_needed = 0;
    archive_policy_changed(master->store);
    RUN_UNTIL(master, archive_count(master->store) == 0);
    rig_copy_log(master, slave, SIZE_MAX);
    RUN_UNTIL(slave, rig_count_files(slave, "archive") == 0);
    rig_expect_queue(slave, "kept", 300, 300);
    rig_free(slave);
}

static void reseed(struct rig *master, struct rig *slave, bool quarantine)
{
    struct buffer snapshot = {0};
    struct completion completion = {0};
    struct content *content = store_snapshot(master->store);
    content_append(content, &snapshot);
    content_free(content);
    store_reseed(slave->store, store_ends(master->store).first, &snapshot, quarantine,
                 completion_end, &completion);
    RUN_UNTIL(slave, completion.ended);
    assert_true(completion.ok);
    rig_copy_log(master, slave, SIZE_MAX);
}

static void a_new_slave_knows_what_it_lacks(void **state)
{
    struct rig *master = open_master(*state, false);
    log_set_level(LEVEL_ERROR + 1);
    rig_send(master, "kept", 0, 100);
    rig_release_all(master);
    struct rig *slave = open_slave(master);
    reseed(master, slave, false);
    struct record record;
    assert_int_equal(queue_min_offset(store_find_queue(slave->store, BYTES("kept"), 0)), 0);
    assert_int_equal(rig_read_at(slave, "kept", 0, 0, &record, NULL), READ_UNAVAILABLE);
    rig_close(slave);
    char *from = text_duplicate(rig_path(master, "archive"));
    copy_folder(from, rig_path(slave, "archive"));
    free(from);
    rig_open(slave);
    rig_expect_queue(slave, "kept", 0, 100);
    rig_free(slave);
}

static void objects_of_a_history_that_is_given_up_go_to_the_quarantine(void **state)
{
    struct rig *master = open_master(*state, false);
    struct rig *stray = rig_new(master->loop);
    obeying = (struct archiving){0};
    archiving_open(&obeying, stray);
    rig_send(master, "kept", 0, 10);
    rig_send(stray, "kown", 0, 100);
    rig_release_all(stray);
    rig_send(master, "kept", 10, 190);
    rig_release_all(master);
    size_t count = archive_count(stray->store);
    obeying.obeys = true;
    reseed(master, stray, true);
    RUN_UNTIL(stray, rig_count_files(stray, "archive") == 0);
    assert_int_equal(rig_count_files(stray, "quarantine/archive"), count);
    rig_free(stray);
}

static void a_cut_of_the_manifest_takes_its_objects_with_it(void **state)
{
    struct rig *rig = open_master(*state, false);
    rig->tally.oldest_needed = 0;
    rig_send(rig, "kept", 0, 30);
    rig_fill_segment(rig);
    rig->confirms = false;
    uint64_t end = store_ends(rig->store).appended;
    rig->tally.oldest_needed = UINT64_MAX;
    RUN_UNTIL(rig, store_ends(rig->store).durable > end);
    char *first_attempt = text_duplicate(rig_path(rig, "archive"));
    struct name_list before, after;
    struct error err;
    assert_true(folder_list(first_attempt, &before, &err));
    assert_int_equal(before.count, 1);
    assert_int_equal(store_ends(rig->store).first, 0);

    assert_true(rig_truncate(rig, end, false).ok);
    rig->confirms = true;
    rig_await_first(rig, RIG_SEGMENT_BYTES);
    RUN_UNTIL(rig, rig_count_files(rig, "archive") == 1);
    assert_true(folder_list(first_attempt, &after, &err));
    assert_string_not_equal(after.names[0], before.names[0]);
    rig_expect_queue(rig, "kept", 0, 30);
    name_list_free(&before);
    name_list_free(&after);
    free(first_attempt);
}

static void only_the_master_uploads_and_every_replica_reads(void **state)
{
    struct rig *master = open_master(*state, true);
    struct rig *slave = open_slave(master);
    master->tally.oldest_needed = 0;
    rig_send(master, "kept", 0, 150);
    release_together(master, slave);
    rig_await_first(slave, store_ends(master->store).first);
    rig_expect_queue(slave, "kept", 0, 150);
    assert_int_equal(bucket.puts, rig_count_files(master, "bucket"));
    assert_false(file_exists(rig_path(slave, "archive")));
    rig_free(slave);
}

static void while_the_bucket_is_down_the_log_stays_and_history_waits(void **state)
{
    struct rig *rig = open_master(*state, true);
    log_set_level(LEVEL_ERROR + 1);
    rig_send(rig, "kept", 0, 100);
    rig_release_all(rig);
    uint64_t first = store_ends(rig->store).first;
    bucket.is_down = true;
    rig_send(rig, "kept", 100, 100);
    RUN_UNTIL(rig, archive_status(rig->store).write_failures > 0);
    struct record record;
    struct error why;
    assert_int_equal(rig_read_at(rig, "kept", 0, 0, &record, &why), READ_UNAVAILABLE);
    assert_mentions(why.text, "cannot reach the bucket");
    assert_mentions(archive_status(rig->store).read_failure.text, "cannot reach the bucket");
    assert_int_equal(rig_read_at(rig, "kept", 0, 100, &record, &why), READ_OK);
    assert_int_equal(store_ends(rig->store).first, first);
    assert_int_equal(archive_status(rig->store).objects_unreadable, 0);

    bucket.is_down = false;
    rig_release_all(rig);
    RUN_UNTIL(rig, rig_read_at(rig, "kept", 0, 0, &record, NULL) == READ_OK);
    rig_expect_queue(rig, "kept", 0, 200);
    assert_string_equal(archive_status(rig->store).write_failure.text, "");
    assert_string_equal(archive_status(rig->store).read_failure.text, "");
}

static void objects_that_the_bucket_has_lost_are_uploaded_again_from_the_log(void **state)
{
    struct rig *rig = open_master(*state, true);
    log_set_level(LEVEL_ERROR + 1);
    rig->tally.oldest_needed = 0;
    rig_send(rig, "kidle", 0, 1);
    for (int i = 0; i < 200; i += 20) {
        rig_send(rig, "kept", i, 20);
        rig_send(rig, "other", i, 20);
    }
    rig_send(rig, "kidle", 1, 1);
    uint64_t end = rig_fill_segment(rig);
    RUN_UNTIL(rig, archive_status(rig->store).end >= end);
    for (size_t i = 0; i < archive_count(rig->store); i++) {
        struct archive_entry entry = archive_entry_at(rig->store, i);
        if (i % 5 == 0)
            continue;
        rig_remove(rig, rig_object_name(rig, i));
        archive_note_unreadable(rig->store, &entry.summary.id, &(struct error){.text = "lost"});
    }
    rig->tally.oldest_needed = UINT64_MAX;
    rig_await_first(rig, end);
    assert_int_equal(archive_status(rig->store).objects_unreadable, 0);
    rig_expect_queue(rig, "kept", 0, 200);
    rig_expect_queue(rig, "kidle", 0, 2);
}

static void take_floor(void *floor, const struct queue_floor *floors, size_t count,
                       const struct error *err)
{
    assert_null(err);
    *(uint64_t *)floor = count ? floors[0].offset : 0;
}

static void large_messages_in_the_log_do_not_count_against_the_small_ones_that_left_it(void **state)
{
    struct rig *rig = open_master(*state, true);
    static const uint8_t body[2000];
    struct record record;
    struct error err;
    for (int i = 0; i < 110; i++) {
        if (i == 100) {
            rig->tally.oldest_needed = rig_fill_segment(rig);
            rig_await_first(rig, rig->tally.oldest_needed);
        }
        record = (struct record){.topic = BYTES("kept"), .body = {body, i < 100 ? 0 : sizeof body}};
        assert_int_equal(store_append(rig->store, &record, 1, &err), APPEND_OK);
    }
    uint64_t end = rig_fill_segment(rig), floor = UINT64_MAX;
    RUN_UNTIL(rig, archive_status(rig->store).end >= end);
    struct completion measured = {0};
    store_measure_topic(rig->store, BYTES("kept"), completion_end, &measured);
    RUN_UNTIL(rig, measured.ended);
    archive_find_excess(rig->store, BYTES("kept"), 70 * (record.size - sizeof body), take_floor,
                        &floor);
    RUN_UNTIL(rig, floor != UINT64_MAX);
    assert_int_equal(floor, 30);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_slave_deletes_nothing_until_it_has_written_the_same_objects),
        RIG_TEST(a_new_slave_knows_what_it_lacks),
        RIG_TEST(objects_of_a_history_that_is_given_up_go_to_the_quarantine),
        RIG_TEST(a_cut_of_the_manifest_takes_its_objects_with_it),
        RIG_TEST(only_the_master_uploads_and_every_replica_reads),
        RIG_TEST(large_messages_in_the_log_do_not_count_against_the_small_ones_that_left_it),
        RIG_TEST(while_the_bucket_is_down_the_log_stays_and_history_waits),
        RIG_TEST(objects_that_the_bucket_has_lost_are_uploaded_again_from_the_log),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    free(bucket.path);
    return failures;
}
