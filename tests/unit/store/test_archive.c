/* One store with its archive in a folder. */
#include "tests/unit/store/archive_rig.h"

#include <stdio.h>

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/archive/state.h"

static struct archiving archiving;

static struct rig *open_archiving(void **state)
{
    archiving = (struct archiving){0};
    archiving_open(&archiving, *state);
    return *state;
}

static uint64_t min_of(struct rig *rig, const char *topic)
{
    return queue_min_offset(store_find_queue(rig->store, bytes_of(topic), 0));
}

static void keep_for(struct rig *rig, char letter, int64_t keep_ms)
{
    archiving.keep_ms[(int)letter] = keep_ms;
    archive_policy_changed(rig->store);
}

static void drop(struct rig *rig, const char *topic)
{
    struct error err;
    assert_int_equal(store_append_topic_drop(rig->store, bytes_of(topic), &err), APPEND_OK);
    rig_settle(rig);
}

static void a_kept_topic_outlives_the_log_and_another_does_not(void **state)
{
    struct rig *rig = open_archiving(state);
    for (int i = 0; i < 300; i += 30) {
        rig_send(rig, "kept", i, 30);
        rig_send(rig, "other", i, 30);
    }
    rig_release_all(rig);
    rig_send(rig, "kept", 300, 5);
    uint64_t segments = store_ends(rig->store).first / RIG_SEGMENT_BYTES;
    for (int start = 0; start < 3; start++) {
        rig_expect_queue(rig, "kept", 0, 305);
        rig_expect_queue(rig, "other", 300, 300);
        assert_in_range(archive_count(rig->store), 5, segments);
        assert_int_equal(rig_count_files(rig, "archive"), archive_count(rig->store));
        assert_int_equal(archive_topic_usage(rig->store, BYTES("kept")).messages, 300);
        rig_await_checkpoint(rig);
        (start ? rig_kill : rig_close)(rig);
        rig_open(rig);
    }
}

static void without_a_kept_topic_nothing_is_written(void **state)
{
    struct rig *rig = open_archiving(state);
    rig_send(rig, "other", 0, 100);
    rig_release_all(rig);
    assert_int_equal(archive_status(rig->store).end, 0);
    assert_false(file_exists(rig_path(rig, "archive")));
}

static void a_log_of_the_old_format_waits_for_the_upgrade(void **state)
{
    struct rig *rig = *state;
    log_set_level(LEVEL_ERROR + 1);
    archiving = (struct archiving){0};
    archiving_attach(&archiving, rig);
    rig_open(rig);
    rig_send(rig, "kept", 0, 100);
    RUN_UNTIL(rig, archive_status(rig->store).write_failures > 0);
    assert_mentions(archive_status(rig->store).write_failure.text, "finish the upgrade");
    assert_int_equal(store_ends(rig->store).first, 0);
    struct error err;
    assert_int_equal(store_raise_format(rig->store, &err), APPEND_OK);
    rig_release_all(rig);
    rig_expect_queue(rig, "kept", 0, 100);
    assert_string_equal(archive_status(rig->store).write_failure.text, "");
}

struct found {
    bool has_come;
    uint64_t offset;
    size_t count;
    uint64_t queue_offsets[64];
    bool may_have_older;
};

static void offset_found(void *arg, uint64_t queue_offset, const struct error *err)
{
    assert_null(err);
    *(struct found *)arg = (struct found){true, queue_offset};
}

static uint64_t find_time(struct rig *rig, struct queue *queue, int64_t time_ms, bool upper)
{
    struct found found = {0};
    store_find_time(rig->store, queue, time_ms, upper, offset_found, &found);
    RUN_UNTIL(rig, found.has_come);
    return found.offset;
}

static void matches_found(void *arg, struct key_matches *matches, const struct error *err)
{
    struct found *found = arg;
    assert_null(err);
    *found =
        (struct found){true, .count = matches->count, .may_have_older = matches->may_have_older};
    for (size_t i = 0; i < matches->count; i++) {
        struct record record;
        struct error why;
        assert_true(record_decode(matches->records[i].bytes, &record, &why));
        found->queue_offsets[i] = record.queue_offset;
        found->offset = i ? found->offset : record.offset;
        slice_release(&matches->records[i]);
    }
}

static struct found find_key(struct rig *rig, const char *topic, const char *key, size_t max,
                             uint64_t before)
{
    struct key_query query = {bytes_of(topic), bytes_of(key), 0, INT64_MAX, max, SIZE_MAX, before};
    struct found found = {0};
    store_find_key(rig->store, &query, matches_found, &found);
    RUN_UNTIL(rig, found.has_come);
    return found;
}

#define QUEUES 6
#define MESSAGES 1500

struct sent {
    uint64_t log_offset;
    int64_t store_ms;
    int number;
};

/* The later queues are so rare that most objects hold nothing of them. */
static void every_message_is_found_by_offset_id_key_and_time(void **state)
{
    struct rig *rig = open_archiving(state);
    static struct sent sent[QUEUES][MESSAGES];
    size_t counts[QUEUES] = {0};
    unsigned short random[3] = {17};
    for (int number = 0; number < MESSAGES; number++) {
        int id = __builtin_ctzl((unsigned long)nrand48(random) | 1U << (2 * QUEUES - 2)) / 2;
        uint8_t room[RIG_BODY_MAX_BYTES];
        char properties[40];
        (void)snprintf(properties, sizeof properties, "KEYS\001n%d all", number);
        struct record record = rig_message("kept", number, room);
        record.queue_id = id;
        record.properties = bytes_of(properties);
        struct error err;
        RUN_UNTIL(rig, store_append(rig->store, &record, 1, &err) == APPEND_OK);
        sent[id][counts[id]++] = (struct sent){record.offset, record.store_ms, number};
        if (number % 10 == 0)
            loop_run_once(rig->loop, 1);
        if (number == MESSAGES - 20)
            rig_release_all(rig);
    }
    rig_settle(rig);
    assert_true(archive_count(rig->store) > 20);

    for (int id = 0; id < QUEUES; id++) {
        struct queue *queue = store_find_queue(rig->store, BYTES("kept"), id);
        assert_int_equal(queue_min_offset(queue), 0);
        for (size_t i = counts[id]; i-- > 0;) {
            const struct sent *one = &sent[id][i];
            struct record record;
            assert_int_equal(rig_read_record(rig, one->log_offset, &record), READ_OK);
            assert_int_equal(record.flag, one->number);
            assert_int_equal(rig_read_at(rig, "kept", id, i, &record, NULL), READ_OK);
            assert_int_equal(record.offset, one->log_offset);
            if (id == 0 && i % 8 != 0)
                continue;
            assert_int_equal(rig_read_record(rig, one->log_offset + 1, &record), READ_GONE);
            char key[16];
            (void)snprintf(key, sizeof key, "n%d", one->number);
            struct found found = find_key(rig, "kept", key, 8, 0);
            assert_int_equal(found.count, 1);
            assert_int_equal(found.offset, one->log_offset);
            for (int64_t time_ms = one->store_ms - 1; time_ms <= one->store_ms + 1; time_ms++) {
                size_t low = 0, high = 0;
                for (size_t j = 0; j < counts[id]; j++) {
                    low += sent[id][j].store_ms < time_ms;
                    high += sent[id][j].store_ms <= time_ms;
                }
                assert_int_equal(find_time(rig, queue, time_ms, false), low);
                assert_int_equal(find_time(rig, queue, time_ms, true), high ? high - 1 : 0);
            }
        }
    }

    size_t total = 0;
    for (struct found page = {.may_have_older = true}; page.may_have_older; total += page.count)
        page = find_key(rig, "kept", "all", 64, page.offset);
    assert_int_equal(total, MESSAGES);
}

static void a_topic_made_again_never_shows_its_former_messages(void **state)
{
    struct rig *rig = open_archiving(state);
    rig_set(rig, "fileReservedTime", "72");
    uint64_t former = rig_append(rig, "kept", 0, 1);
    rig_send(rig, "kept", 1, 99);
    rig_append(rig, "keeper", 0, 1);
    rig_set(rig, "fileReservedTime", "0");
    rig_release_all(rig);
    rig_expect_queue(rig, "kept", 0, 100);

    /* The next life shares a segment with the last, and the third lies whole in the log. */
    rig_set(rig, "fileReservedTime", "72");
    rig_send(rig, "kept", 100, 3);
    drop(rig, "kept");
    rig_expect_queue(rig, "kept", 0, 0);
    uint64_t second = rig_append(rig, "kept", 0, 1);
    rig_send(rig, "kept", 1, 80);
    drop(rig, "kept");
    uint64_t third = rig_append(rig, "kept", 0, 1);
    rig_send(rig, "kept", 1, 59);
    rig_set(rig, "fileReservedTime", "0");
    rig_release_all(rig);

    for (int start = 0; start < 2; start++) {
        struct record record;
        rig_expect_queue(rig, "kept", 0, 60);
        assert_int_equal(rig_read_at(rig, "kept", 0, 0, &record, NULL), READ_OK);
        assert_int_equal(record.offset, third);
        assert_int_equal(rig_read_record(rig, former, &record), READ_GONE);
        assert_int_equal(rig_read_record(rig, second, &record), READ_GONE);
        struct found found = find_key(rig, "kept", "key", 64, 0);
        assert_int_equal(found.count, 60);
        assert_int_equal(found.offset, third);
        assert_int_equal(find_time(rig, store_find_queue(rig->store, BYTES("kept"), 0), 0, false),
                         0);
        rig_close(rig);
        rig_open(rig);
    }
}

static void a_deleted_topic_stays_in_its_objects_as_long_as_the_log_would_keep_it(void **state)
{
    struct rig *rig = open_archiving(state);
    rig_send(rig, "kept", 0, 100);
    rig_release_all(rig);
    archiving.keep_ms['s'] = DAY_MS;
    rig_send(rig, "short", 0, 1);
    rig_release_all(rig);
    rig_set(rig, "fileReservedTime", "72");
    size_t count = archive_count(rig->store);
    drop(rig, "kept");
    /* Objects are reviewed in order, and the last one's topic has expired. */
    keep_for(rig, 's', 1);
    RUN_UNTIL(rig, archive_count(rig->store) < count);
    assert_int_equal(archive_count(rig->store), count - 1);
    assert_int_equal(archive_entry_at(rig->store, count - 2).summary.id.period_s,
                     30 * DAY_MS / 1000);
    rig_set(rig, "fileReservedTime", "0");
    RUN_UNTIL(rig, rig_count_files(rig, "archive") == 0);
}

static void an_object_goes_when_the_last_of_its_topics_lets_it(void **state)
{
    struct rig *rig = open_archiving(state);
    archiving.keep_ms['l'] = 30 * DAY_MS;
    archiving.keep_ms['s'] = DAY_MS;
    for (int i = 0; i < 100; i += 10) {
        rig_send(rig, "kept", i, 10);
        rig_send(rig, "long", i, 10);
        rig_send(rig, "short", i, 10);
    }
    rig_release_all(rig);
    size_t count = archive_count(rig->store), of_a_day = 0;
    for (size_t i = 0; i < count; i++)
        of_a_day += archive_entry_at(rig->store, i).summary.id.period_s == DAY_MS / 1000;
    assert_in_range(of_a_day, count / 2 - 1, count / 2 + 1);

    keep_for(rig, 'k', 1);
    RUN_UNTIL(rig, min_of(rig, "kept") == 100);
    keep_for(rig, 's', 1);
    RUN_UNTIL(rig, rig_count_files(rig, "archive") <= count - of_a_day);
    assert_int_equal(min_of(rig, "short"), 100);
    rig_expect_queue(rig, "long", 0, 100);

    /* Kept again, it goes on from where it is. */
    keep_for(rig, 'k', KEEP_FOR_EVER);
    rig_send(rig, "kept", 100, 10);
    rig_release_all(rig);
    keep_for(rig, 'l', 0);
    RUN_UNTIL(rig, rig_count_files(rig, "archive") == 1);
    rig_expect_queue(rig, "kept", 100, 110);
    rig_expect_queue(rig, "long", 100, 100);
}

static void raise_floors(void *arg, const struct queue_floor *floors, size_t count,
                         const struct error *err)
{
    struct rig *rig = arg;
    struct error why;
    assert_null(err);
    assert_int_equal(count, 1);
    assert_int_equal(store_append_floors(rig->store, BYTES("kept"), floors, count, &why),
                     APPEND_OK);
}

static void a_limit_in_bytes_leaves_the_newest_and_frees_objects(void **state)
{
    struct rig *rig = open_archiving(state);
    rig_send(rig, "kept", 0, 300);
    rig_release_all(rig);
    size_t count = archive_count(rig->store);
    uint64_t newest_bytes = 0;
    struct record record, first;
    assert_int_equal(rig_read_at(rig, "kept", 0, 232, &first, NULL), READ_OK);
    for (uint64_t offset = 233; offset < 300; offset++) {
        assert_int_equal(rig_read_at(rig, "kept", 0, offset, &record, NULL), READ_OK);
        newest_bytes += record.size;
    }
    archive_find_excess(rig->store, BYTES("kept"), newest_bytes, raise_floors, rig);
    RUN_UNTIL(rig, rig_count_files(rig, "archive") <= count / 2);
    rig_expect_queue(rig, "kept", 233, 300);
    assert_int_equal(rig_read_record(rig, first.offset, &record), READ_GONE);
    assert_int_equal(find_key(rig, "kept", "key", 64, first.offset + 1).count, 0);
}

/* The reviews go round, so a floor may find them anywhere. */
static void a_topics_bytes_stay_exact_however_floors_fall(void **state)
{
    struct rig *rig = open_archiving(state);
    rig_send(rig, "kept", 0, 600);
    rig_release_all(rig);
    for (size_t step = 1; archive_count(rig->store) > step + 1; step++) {
        size_t count = archive_count(rig->store);
        struct queue_floor floor = {0, min_of(rig, "kept")};
        uint64_t bytes = 0;
        for (size_t i = 0; i < count; i++) {
            struct object_summary object = archive_entry_at(rig->store, i).summary;
            floor.offset += i <= step ? object.records : 0;
            bytes += i <= step ? 0 : object.record_bytes;
        }
        struct error err;
        assert_int_equal(store_append_floors(rig->store, BYTES("kept"), &floor, 1, &err),
                         APPEND_OK);
        rig_settle(rig);
        rig->store->archive->review_cursor = step;
        archive_look_soon(rig->store->archive);
        RUN_UNTIL(rig, archive_count(rig->store) == count - step - 1);
        assert_int_equal(archive_topic_usage(rig->store, BYTES("kept")).record_bytes, bytes);
    }
}

static size_t count_unreadable(struct rig *rig, uint64_t end, enum read_status expected)
{
    size_t count = 0;
    for (uint64_t offset = 0; offset < end; offset++) {
        struct record record;
        struct error why;
        enum read_status status = rig_read_at(rig, "kept", 0, offset, &record, &why);
        if (status == READ_OK) {
            assert_int_equal(record.flag, offset);
            continue;
        }
        assert_int_equal(status, expected);
        assert_mentions(why.text, ".gar");
        count++;
    }
    return count;
}

static void a_bad_object_is_neither_served_nor_skipped_and_takes_no_other_with_it(void **state)
{
    struct rig *rig = open_archiving(state);
    log_set_level(LEVEL_ERROR + 1);
    rig_send(rig, "kept", 0, 300);
    rig_release_all(rig);
    for (size_t i = 0; i < archive_count(rig->store); i++) {
        struct archive_entry entry = archive_entry_at(rig->store, i);
        char *name = text_duplicate(rig_object_name(rig, i));
        struct buffer good = {0};
        struct error err;
        assert_true(file_read(rig_path(rig, name), SIZE_MAX, &good, &err));
        rig_close(rig);
        if (i % 3 == 0)
            rig_remove(rig, name);
        else
            rig_write_file(rig, name, i % 3 == 1 ? 30 : good.size - 30, BYTES("damage"));
        rig_open(rig);
        assert_int_equal(count_unreadable(rig, 300, i % 3 ? READ_DAMAGED : READ_UNAVAILABLE),
                         entry.summary.records);
        assert_int_equal(archive_status(rig->store).objects_unreadable, 1);

        char *fetched = text_format("%s.fetched", name);
        for (int is_whole = 0; is_whole < 2; is_whole++) {
            struct completion adopted = {0};
            good.data[40] ^= 1;
            rig_write_file(rig, fetched, 0, buffer_bytes(&good));
            archive_adopt(rig->store, &entry.summary.id, completion_end, &adopted);
            RUN_UNTIL(rig, adopted.ended);
            assert_int_equal(adopted.ok, is_whole);
            assert_false(file_exists(rig_path(rig, fetched)));
        }
        assert_int_equal(archive_status(rig->store).objects_unreadable, 0);
        assert_int_equal(count_unreadable(rig, 300, READ_OK), 0);
        buffer_free(&good);
        free(fetched);
        free(name);
    }
}

static void a_change_to_any_byte_of_an_object_is_found(void **state)
{
    struct rig *rig = open_archiving(state);
    rig_send(rig, "kept", 0, 3);
    rig_release_all(rig);
    struct object_summary summary = archive_entry_at(rig->store, 0).summary;
    const char *name = rig_object_name(rig, 0);
    struct buffer good = {0};
    struct error err;
    assert_true(file_read(rig_path(rig, name), SIZE_MAX, &good, &err));
    assert_int_equal(good.size, summary.stored_bytes);
    for (size_t at = 0; at <= good.size; at++) {
        uint8_t changed = at < good.size ? good.data[at] ^ 1U << at % 8 : 0;
        rig_write_file(rig, name, at, (struct bytes){&changed, 1});
        struct object *object =
            object_open(archive_backend_of(rig->store, false), &summary.id, &err);
        assert_false(object && object_verify(object, &err));
        assert_int_equal(err.system_code, CAUSE_DAMAGED);
        object_close(object);
        rig_write_file(rig, name, 0, buffer_bytes(&good));
    }
    buffer_free(&good);
}

static void a_damaged_record_keeps_its_segment_in_the_log(void **state)
{
    struct rig *rig = open_archiving(state);
    log_set_level(LEVEL_ERROR + 1);
    uint64_t offset = rig_append(rig, "kept", 0, 1);
    rig_send(rig, "kept", 1, 9);
    struct buffer good = {0};
    rig_read_log(rig, offset + 95, 4, &good);
    rig_write_log(rig, offset + 95, BYTES("junk"));
    uint64_t end = rig_fill_segment(rig);
    RUN_UNTIL(rig, archive_status(rig->store).write_failures > 0);
    assert_int_equal(archive_status(rig->store).write_failure.system_code, CAUSE_DAMAGED);
    assert_int_equal(store_ends(rig->store).first, 0);
    rig_write_log(rig, offset + 95, buffer_bytes(&good));
    rig_await_first(rig, end);
    rig_expect_queue(rig, "kept", 0, 10);
    buffer_free(&good);
}

static void a_store_that_has_lost_its_catalog_deletes_no_object(void **state)
{
    struct rig *rig = open_archiving(state);
    rig_send(rig, "kept", 0, 100);
    rig_release_all(rig);
    size_t count = archive_count(rig->store);
    rig_close(rig);
    const char *lost[] = {"checkpoints", "consumequeue", "commitlog", "commitlog.start"};
    for (size_t i = 0; i < COUNT_OF(lost); i++)
        rig_remove(rig, lost[i]);
    archiving_open(&archiving, rig);
    rig_send(rig, "kept", 0, 200);
    rig_release_all(rig);
    keep_for(rig, 'k', 1);
    RUN_UNTIL(rig, archive_count(rig->store) == 0 && rig_count_files(rig, "archive") <= count);
    rig_close(rig);
    assert_int_equal(rig_count_files(rig, "archive"), count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_kept_topic_outlives_the_log_and_another_does_not),
        RIG_TEST(without_a_kept_topic_nothing_is_written),
        RIG_TEST(a_log_of_the_old_format_waits_for_the_upgrade),
        RIG_TEST(every_message_is_found_by_offset_id_key_and_time),
        RIG_TEST(a_topic_made_again_never_shows_its_former_messages),
        RIG_TEST(a_deleted_topic_stays_in_its_objects_as_long_as_the_log_would_keep_it),
        RIG_TEST(an_object_goes_when_the_last_of_its_topics_lets_it),
        RIG_TEST(a_limit_in_bytes_leaves_the_newest_and_frees_objects),
        RIG_TEST(a_topics_bytes_stay_exact_however_floors_fall),
        RIG_TEST(a_bad_object_is_neither_served_nor_skipped_and_takes_no_other_with_it),
        RIG_TEST(a_change_to_any_byte_of_an_object_is_found),
        RIG_TEST(a_damaged_record_keeps_its_segment_in_the_log),
        RIG_TEST(a_store_that_has_lost_its_catalog_deletes_no_object),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
