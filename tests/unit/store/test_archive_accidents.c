/* Kept messages where the archive meets an accident or another feature. */
#include "tests/unit/store/archive_rig.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/archive/state.h"
#include "store/offline/topic_past.h"

#define MORE_THAN_THE_READERS 8

static struct archiving archiving;
static struct bucket bucket;

static struct rig *open_archiving(void **state, bool shares)
{
    struct rig *rig = *state;
    free(bucket.path);
    bucket = (struct bucket){text_format("%s/bucket", rig->root)};
    archiving = (struct archiving){.bucket = shares ? &bucket : NULL};
    log_set_level(LEVEL_ERROR);
    archiving_open(&archiving, rig);
    return rig;
}

static void keep_for(struct rig *rig, char letter, int64_t keep_ms)
{
    archiving.keep_ms[(int)letter] = keep_ms;
    archive_policy_changed(rig->store);
}

static void await_reviews(struct rig *rig)
{
    struct archive *archive = rig->store->archive;
    RUN_UNTIL(rig, !archive->is_busy && archive_may_append(archive) && !expiry_start(archive) &&
                       archive_may_append(archive));
}

static int64_t next_millisecond(struct rig *rig)
{
    int64_t time_ms = wall_ms();
    RUN_UNTIL(rig, wall_ms() > time_ms);
    return time_ms + 1;
}

static void pass_over_record(void *arg, const struct record *record)
{
    (void)arg, (void)record;
}

static uint64_t count_restorable(struct rig *rig, const char *topic, int64_t until_ms)
{
    struct store_history history = {0};
    struct topic_past past = {&history, bytes_of(topic), .until_ms = until_ms,
                              .note = pass_over_record};
    struct error err;
    if (!store_history_open(&history, rig->root, NULL, &err) ||
        !store_history_find_end(&history, past.topic, until_ms, &past.end, &err) ||
        !topic_past_find(&past, &err))
        fail_msg("%s", err.text);
    topic_past_free(&past);
    store_history_close(&history);
    return past.messages;
}

/* Apache's broker deletes segments like that. */
static void history_behind_a_deleted_stretch_stays_for_its_time(void **state)
{
    struct rig *rig = open_archiving(state, false);
    rig_send(rig, "kept", 0, 100);
    rig_release_all(rig);
    size_t count = archive_count(rig->store);
    int64_t archived_ms = next_millisecond(rig) - 1;
    archiving.obeys = true;
    rig_send(rig, "kept", 100, 10);
    uint64_t end = rig_fill_segment(rig);
    store_release(rig->store, end);
    rig_await_first(rig, end);
    archiving.obeys = false;
    RUN_UNTIL(rig, queue_min_offset(store_find_queue(rig->store, BYTES("kept"), 0)) == 110);
    rig_close(rig);
    rig_open(rig);
    await_reviews(rig);
    assert_int_equal(archive_count(rig->store), count);
    assert_int_equal(count_restorable(rig, "kept", archived_ms), 100);

    keep_for(rig, 'k', 1);
    RUN_UNTIL(rig, rig_count_files(rig, "archive") == 0);
}

static void a_topic_is_restored_from_objects_that_the_catalog_has_lost(void **state)
{
    struct rig *rig = open_archiving(state, false);
    rig_send(rig, "kept", 0, 100);
    rig_release_all(rig);
    rig_send(rig, "kept", 100, 100);
    rig_release_all(rig);
    rig_close(rig);
    rig_remove(rig, "checkpoints");
    assert_int_equal(count_restorable(rig, "kept", INT64_MAX), 200);

    struct error err;
    assert_false(rig_try_open(rig, &err));
    assert_mentions(err.text, "has lost its checkpoints");
    rig_write_file(rig, "start-without-history", 0, BYTES("\n"));
    archiving_open(&archiving, rig);
    assert_false(file_exists(rig_path(rig, "start-without-history")));
    assert_true(queue_min_offset(store_find_queue(rig->store, BYTES("kept"), 0)) > 0);
    rig_send(rig, "kept", 200, 10);
    rig_release_all(rig);
    rig_close(rig);
    assert_int_equal(count_restorable(rig, "kept", INT64_MAX), 210);
}

static void a_longer_retention_keeps_what_is_still_in_the_log_with_a_bucket_too(void **state)
{
    struct rig *rig = open_archiving(state, true);
    rig->tally.oldest_needed = 0;
    rig_send(rig, "lengthened", 0, 100);
    uint64_t end = rig_fill_segment(rig);
    RUN_UNTIL(rig, archive_status(rig->store).end >= end);
    next_millisecond(rig);
    await_reviews(rig);
    rig_expect_queue(rig, "lengthened", 0, 100);

    keep_for(rig, 'l', DAY_MS);
    rig->tally.oldest_needed = end;
    rig_await_first(rig, end);
    await_reviews(rig);
    rig_expect_queue(rig, "lengthened", 0, 100);
}

/* A restore point must not claim that tail. */
static void a_tail_that_went_to_the_folder_does_not_count_as_uploaded(void **state)
{
    struct rig *rig = open_archiving(state, true);
    rig_send(rig, "kept", 0, 1);
    RUN_UNTIL(rig, archive_status(rig->store).end > 0);
    assert_int_equal(archive_status(rig->store).shared_from, 0);
    rig_close(rig);
    archiving.bucket = NULL;
    rig_open(rig);
    rig_send(rig, "kept", 1, 1);
    uint64_t end = rig_fill_segment(rig);
    RUN_UNTIL(rig, archive_status(rig->store).end == end);
    assert_int_equal(archive_status(rig->store).shared_from, end);
}

static void lost_objects_go_with_a_purge_and_leave_no_bytes_in_the_count(void **state)
{
    struct rig *rig = open_archiving(state, false);
    log_set_level(LEVEL_ERROR + 1);
    rig_send(rig, "kept", 0, 100);
    rig_release_all(rig);
    rig_remove(rig, "archive");
    uint64_t first = store_ends(rig->store).first;
    rig_send(rig, "kept", 100, 100);
    rig_release_all(rig);
    size_t lost = archive_seek(rig->store, first), count = archive_count(rig->store);
    struct error err;
    for (size_t i = 0; i < lost; i++) {
        struct archive_entry entry = archive_entry_at(rig->store, i);
        error_set(&err, "it is missing");
        archive_note_unreadable(rig->store, &entry.summary.id, &err);
    }
    for (uint64_t floor = 99; floor <= 100; floor++) {
        assert_int_equal(archive_count(rig->store), count);
        assert_int_equal(store_append_floors(rig->store, BYTES("kept"),
                                             &(struct queue_floor){0, floor}, 1, &err),
                         APPEND_OK);
        rig_settle(rig);
        for (size_t i = 0; i < archive_count(rig->store); i++)
            rig->store->archive->entries[i].review.not_before_ms = 0;
        archive_policy_changed(rig->store);
        await_reviews(rig);
    }
    RUN_UNTIL(rig, archive_count(rig->store) == count - lost);
    assert_int_equal(archive_status(rig->store).objects_unreadable, 0);
    rig_expect_queue(rig, "kept", 100, 200);
    uint64_t bytes = 0;
    for (size_t i = 0; i < archive_count(rig->store); i++)
        bytes += archive_entry_at(rig->store, i).summary.record_bytes;
    assert_int_equal(archive_topic_usage(rig->store, BYTES("kept")).record_bytes, bytes);
}

static void the_first_offset_of_some_topics_moves_as_they_expire(void **state)
{
    struct rig *rig = open_archiving(state, false);
    keep_for(rig, 'r', DAY_MS);
    rig_send(rig, "kept", 0, 1);
    rig_release_all(rig);
    assert_int_equal(archive_first_offset(rig->store, BYTES("ret")), UINT64_MAX);
    next_millisecond(rig);
    uint64_t first = store_ends(rig->store).first;
    rig_send(rig, "retries", 0, 1);
    rig_release_all(rig);
    assert_int_equal(archive_first_offset(rig->store, BYTES("ret")), first);
    keep_for(rig, 'r', 1);
    RUN_UNTIL(rig, archive_first_offset(rig->store, BYTES("ret")) == UINT64_MAX);
}

static void traces_are_kept_like_any_topic(void **state)
{
    struct rig *rig = open_archiving(state, false);
    keep_for(rig, 'R', DAY_MS);
    rig_send(rig, "RMQ_SYS_TRACE_TOPIC", 0, 100);
    rig_release_all(rig);
    await_reviews(rig);
    rig_expect_queue(rig, "RMQ_SYS_TRACE_TOPIC", 0, 100);
}

static void note_offset(void *offset, uint64_t queue_offset, const struct error *err)
{
    *(int64_t *)offset = err ? INT64_MAX : (int64_t)queue_offset;
}

/* Its answer becomes a consumer's offset, or the floor of a purge. Other searches keep it waiting,
 * as their queue's file is a pipe. */
static void a_search_by_time_passes_over_nothing_that_is_archived_meanwhile(void **state)
{
    static const char blocking_file[] = "consumequeue/blocking/0/00000000000000000000";
    struct rig *rig = open_archiving(state, false);
    rig->tally.oldest_needed = 0;
    rig_send(rig, "kept", 0, 5);
    int64_t time_ms = next_millisecond(rig);
    rig_send(rig, "kept", 5, 20);
    uint64_t end = rig_fill_segment(rig);
    rig_send(rig, "blocking", 0, 1);
    rig_set(rig, "fileReservedTime", "72");
    rig_close(rig);
    rig_open(rig);
    rig_remove(rig, blocking_file);
    assert_int_equal(mkfifo(rig_path(rig, blocking_file), 0600), 0);

    static int64_t found, ignored;
    found = -1;
    for (int i = 0; i < MORE_THAN_THE_READERS; i++)
        store_find_time(rig->store, store_find_queue(rig->store, BYTES("blocking"), 0), time_ms,
                        false, note_offset, &ignored);
    store_find_time(rig->store, store_find_queue(rig->store, BYTES("kept"), 0), time_ms, false,
                    note_offset, &found);
    rig_set(rig, "fileReservedTime", "0");
    rig->tally.oldest_needed = end;
    rig_await_first(rig, end);
    bool has_waited = found < 0;
    int pipe = open(rig_path(rig, blocking_file), O_RDWR | O_CLOEXEC);
    rig_remove(rig, blocking_file);
    RUN_UNTIL(rig, found >= 0);
    rig_close(rig);
    close(pipe);
    assert_true(has_waited);
    assert_int_equal(found, 5);
}

/* What is appended in between is dated as by a clock that has lost its time. */
static void send_with_clock_behind(struct rig *rig, int first, int count)
{
    int64_t right = machine_ms() - uptime_ms();
    wall_clock_steer(right - 1000 * DAY_MS);
    store_set_time_back(rig->store, wall_ms());
    rig_send(rig, "kept", first, count);
    rig_fill_segment(rig);
    wall_clock_steer(right);
}

/* A restart or a failover forgets that the clock has jumped. */
static void start_again_after_a_clock_behind(struct rig *rig)
{
    rig->tally.oldest_needed = 0;
    rig_send(rig, "kept", 0, 10);
    rig_fill_segment(rig);
    rig_send(rig, "kept", 10, 10);
    send_with_clock_behind(rig, 20, 100);
    rig_send(rig, "kept", 120, 10);
    rig_set(rig, "fileReservedTime", "72");
    rig_close(rig);
    rig_open(rig);
}

static void times_of_a_clock_that_was_behind_take_no_older_history_with_them(void **state)
{
    struct rig *rig = open_archiving(state, false);
    start_again_after_a_clock_behind(rig);
    rig_set(rig, "fileReservedTime", "0");
    rig_release_all(rig);
    await_reviews(rig);
    rig_expect_queue(rig, "kept", 0, 130);
    keep_for(rig, 'k', 1);
    RUN_UNTIL(rig, archive_count(rig->store) == 0);
}

static void nor_do_they_in_a_bucket(void **state)
{
    struct rig *rig = open_archiving(state, true);
    start_again_after_a_clock_behind(rig);
    rig_set(rig, "fileReservedTime", "0");
    rig_release_all(rig);
    await_reviews(rig);
    rig_expect_queue(rig, "kept", 0, 130);
}

/* Another replica may have it, and would delete it with the catalog's entry. */
static void a_missing_object_is_needed_whatever_its_times(void **state)
{
    struct rig *rig = open_archiving(state, false);
    log_set_level(LEVEL_ERROR + 1);
    start_again_after_a_clock_behind(rig);
    rig_set(rig, "fileReservedTime", "0");
    rig_release_all(rig);
    await_reviews(rig);
    size_t count = archive_count(rig->store);
    rig_remove(rig, "archive");
    archive_policy_changed(rig->store);
    await_reviews(rig);
    assert_int_equal(archive_count(rig->store), count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(history_behind_a_deleted_stretch_stays_for_its_time),
        RIG_TEST(a_topic_is_restored_from_objects_that_the_catalog_has_lost),
        RIG_TEST(a_longer_retention_keeps_what_is_still_in_the_log_with_a_bucket_too),
        RIG_TEST(a_tail_that_went_to_the_folder_does_not_count_as_uploaded),
        RIG_TEST(lost_objects_go_with_a_purge_and_leave_no_bytes_in_the_count),
        RIG_TEST(the_first_offset_of_some_topics_moves_as_they_expire),
        RIG_TEST(traces_are_kept_like_any_topic),
        RIG_TEST(a_search_by_time_passes_over_nothing_that_is_archived_meanwhile),
        RIG_TEST(times_of_a_clock_that_was_behind_take_no_older_history_with_them),
        RIG_TEST(nor_do_they_in_a_bucket),
        RIG_TEST(a_missing_object_is_needed_whatever_its_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
