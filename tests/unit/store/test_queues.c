/* The queues on their own: record n of a test's imagined log is at offset n * 100. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"
#include "store/queue/view.h"

#define SIZE UINT64_C(100)
#define PER_FILE 10
#define NOTHING_MISSING UINT64_MAX

static struct store_settings settings;
static struct loop *loop;
static struct queues *queues;
static struct buffer saved;
static struct error err;
static char root[32], *folder;

static int set_up(void **state)
{
    (void)state;
    strcpy(root, "/tmp/gantry-queues-XXXXXX");
    assert_non_null(mkdtemp(root));
    folder = text_format("%s/consumequeue", root);
    settings = (struct store_settings){.queue_file_bytes = (int64_t)PER_FILE * ENTRY_BYTES,
                                       .delay_levels = "1s 1m"};
    loop = loop_new();
    queues = queues_new(loop, folder, &settings);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    queues_free(queues);
    loop_free(loop);
    buffer_free(&saved);
    free(folder);
    return !folder_remove(root, &err);
}

static struct record record_at(uint64_t n, const char *topic, uint64_t queue_offset)
{
    return (struct record){
        .topic = bytes_of(topic), .offset = n * SIZE, .size = SIZE, .queue_offset = queue_offset};
}

/* Records [first, end) of the log, with queue offsets from queue_offset on. */
static void add(uint64_t first, uint64_t end, uint64_t queue_offset)
{
    for (uint64_t n = first; n < end; n++) {
        struct record record = record_at(n, "T", queue_offset++);
        queues_add(queues, &record);
    }
}

static struct queue *the_queue(void)
{
    return queues_find(queues, BYTES("T"), 0);
}

static void assert_extent(uint64_t min, uint64_t next)
{
    assert_int_equal(queue_min_offset(the_queue()), min);
    assert_int_equal(queue_max_offset(the_queue()), next);
}

static void checkpoint(void)
{
    saved.size = 0;
    queues_save(queues, &saved);
    assert_true(queues_sync_now(queues, &err));
}

/* Returns where the replay must start. */
static uint64_t reopen(struct bytes from, uint64_t first, uint64_t end)
{
    uint64_t rebuild_from;
    queues_free(queues);
    queues = queues_new(loop, folder, &settings);
    assert_true(queues_load(queues, from, first * SIZE, end * SIZE, &rebuild_from, &err));
    return rebuild_from;
}

static const char *file_of(const char *topic, int first_entry)
{
    static char path[256];
    (void)snprintf(path, sizeof path, "%s/%s/0/%020d", folder, topic, first_entry * ENTRY_BYTES);
    return path;
}

static struct queue_entry entry_on_disk(const char *topic, int at)
{
    struct buffer content = {0};
    assert_true(file_read(file_of(topic, at - at % PER_FILE), 4096, &content, &err));
    assert_int_equal(content.size, PER_FILE * ENTRY_BYTES);
    struct queue_entry entry = entry_load(content.data + (size_t)(at % PER_FILE) * ENTRY_BYTES);
    buffer_free(&content);
    return entry;
}

static void files_hold_tag_hashes_due_times_and_padding(void **state)
{
    (void)state;
    struct record tagged = record_at(5, "T", 13), delayed = record_at(6, SCHEDULE_TOPIC, 0);
    struct record prepared = record_at(7, "T", 0);
    tagged.properties = BYTES("TAGS\1polygenelubricants\2");
    delayed.properties = BYTES("DELAY\0017\2");
    delayed.store_ms = 5000;
    prepared.sys_flag = SYS_TRANSACTION_PREPARED;
    queues_add(queues, &tagged);
    queues_add(queues, &delayed);
    queues_add(queues, &prepared);
    checkpoint();

    assert_extent(13, 14);
    assert_false(file_exists(file_of("T", 0)));
    assert_int_equal(entry_on_disk("T", 12).size, INT32_MAX);
    assert_int_equal(entry_on_disk("T", 13).offset, 5 * SIZE);
    assert_int_equal(entry_on_disk("T", 13).tags_code, INT32_MIN);
    assert_int_equal(entry_on_disk(SCHEDULE_TOPIC, 0).tags_code, 65000);
}

static void counters_run_ahead_and_return_to_the_applied_state(void **state)
{
    (void)state;
    struct record record = record_at(0, "T", 0);
    add(0, 2, 0);
    assert_int_equal(queues_take_offset(queues, &record), 2);
    assert_int_equal(queues_take_offset(queues, &record), 3);
    queues_note_drop(queues, BYTES("T"));
    add(2, 3, 2);
    assert_int_equal(queues_take_offset(queues, &record), 0);
    queues_reset_counters(queues);
    assert_int_equal(queues_take_offset(queues, &record), 3);
}

static void records_reach_their_own_queues_however_many_wait_and_after_a_cut(void **state)
{
    (void)state;
    static const char *const topics[] = {"A", "B", "C"};
    const uint64_t each = 1000;
    for (uint64_t n = 0; n < 3; n++) {
        struct record cut_off = record_at(n, topics[(n + 1) % 3], 0);
        queues_note_appended(queues, &cut_off);
    }
    queues_reset_counters(queues);
    for (int applies = 0; applies < 2; applies++) {
        for (uint64_t n = 0; n < 3 * each; n++) {
            struct record record = record_at(n, topics[n % 3], n / 3);
            (applies ? queues_add : queues_note_appended)(queues, &record);
        }
    }
    checkpoint();
    for (uint64_t n = 0; n < 3 * each; n++)
        assert_int_equal(entry_on_disk(topics[n % 3], n / 3).offset, n * SIZE);
}

static void a_replay_across_a_topic_drop_changes_nothing(void **state)
{
    (void)state;
    for (int pass = 0; pass < 2; pass++) {
        add(0, 25, 0);
        checkpoint();
        queues_drop_topic(queues, BYTES("T"), 25 * SIZE);
        add(26, 29, 0);
        checkpoint();
        assert_extent(0, 3);
        assert_int_equal(entry_on_disk("T", 0).offset, 26 * SIZE);
        assert_int_equal(entry_on_disk("T", 3).size, 0);
        assert_false(file_exists(file_of("T", 10)));
    }
}

static bool is_forgotten(void)
{
    checkpoint();
    queues_forget_dropped(queues);
    return !queues_find(queues, BYTES("T"), 0);
}

static void a_dropped_topic_is_forgotten_once_nothing_needs_it(void **state)
{
    (void)state;
    struct record record = record_at(0, "T", 0);
    add(0, 3, 0);
    assert_false(is_forgotten());
    queues_note_drop(queues, BYTES("T"));
    assert_int_equal(queues_take_offset(queues, &record), 0);
    queues_drop_topic(queues, BYTES("T"), 3 * SIZE);
    assert_false(is_forgotten());
    queues_note_drop(queues, BYTES("T"));
    assert_false(is_forgotten());
    add(4, 5, 0);
    queues_drop_topic(queues, BYTES("T"), 5 * SIZE);

    struct queue_watcher watcher = {0};
    queue_watch(the_queue(), &watcher);
    assert_false(is_forgotten());
    queue_unwatch(the_queue(), &watcher);
    assert_true(is_forgotten());
    assert_false(file_exists(file_of("T", 0)));
    assert_int_equal(queues_take_offset(queues, &record), 0);
    add(6, 8, 0);
    assert_extent(0, 2);
}

static void what_was_written_after_the_checkpoint_is_trimmed(void **state)
{
    (void)state;
    struct record other = record_at(40, "Other", 0);
    add(0, 15, 0);
    checkpoint();
    add(15, 40, 15);
    queues_add(queues, &other);
    assert_true(queues_write_now(queues, &err));
    assert_int_equal(reopen(buffer_bytes(&saved), 0, 15), NOTHING_MISSING);
    assert_extent(0, 15);
    assert_int_equal(entry_on_disk("T", 15).size, 0);
    assert_false(file_exists(file_of("T", 20)));
    assert_false(file_exists(file_of("Other", 0)));
}

static void a_missing_or_short_file_asks_for_a_replay(void **state)
{
    (void)state;
    add(7, 32, 0);
    checkpoint();
    for (int damage = 0; damage < 6; damage++) {
        const char *path = file_of("T", damage / 2 * PER_FILE);
        assert_int_equal(damage % 2 ? truncate(path, 60) : unlink(path), 0);
        assert_int_equal(reopen(buffer_bytes(&saved), 0, 32), 7 * SIZE);
        add(7, 32, 0);
        checkpoint();
        assert_extent(0, 25);
        assert_int_equal(entry_on_disk("T", 14).offset, 21 * SIZE);
    }
}

static void expiry_raises_the_min_and_keeps_an_idle_queues_next_offset(void **state)
{
    (void)state;
    add(0, 35, 0);
    checkpoint();
    reopen(buffer_bytes(&saved), 0, 35);
    queues_expire(queues, 23 * SIZE);
    assert_true(queues_write_now(queues, &err));
    assert_extent(23, 35);
    assert_false(file_exists(file_of("T", 10)));

    /* The checkpoint is older than the expiry, and the deleted files are no damage. */
    assert_int_equal(reopen(buffer_bytes(&saved), 23, 35), NOTHING_MISSING);
    assert_extent(23, 35);

    assert_true(folder_remove(folder, &err));
    assert_int_equal(reopen(buffer_bytes(&saved), 50, 50), NOTHING_MISSING);
    assert_extent(35, 35);
    checkpoint();
    reopen(NO_BYTES, 50, 50);
    assert_extent(35, 35);
}

static void a_cut_removes_entries_and_undoes_a_drop(void **state)
{
    (void)state;
    add(0, 25, 0);
    checkpoint();
    assert_int_equal(reopen(buffer_bytes(&saved), 0, 12), NOTHING_MISSING);
    assert_extent(0, 12);
    assert_int_equal(entry_on_disk("T", 12).size, 0);

    add(12, 14, 12);
    queues_drop_topic(queues, BYTES("T"), 14 * SIZE);
    add(15, 16, 0);
    checkpoint();
    assert_int_equal(reopen(buffer_bytes(&saved), 0, 14), 0);
    add(0, 14, 0);
    assert_extent(0, 14);
}

static void an_adopted_store_keeps_its_file_size_and_its_deletions(void **state)
{
    (void)state;
    add(6, 8, 0);
    checkpoint();
    settings.queue_file_bytes = 6000000;
    assert_int_equal(reopen(NO_BYTES, 0, 8), 0);

    /* Apache deleted the topic after record 5, and only queue 0 was used again. */
    struct record other_queue = record_at(5, "T", 0);
    other_queue.queue_id = 1;
    add(0, 5, 0);
    queues_add(queues, &other_queue);
    add(6, 8, 0);
    checkpoint();
    assert_extent(0, 2);
    assert_int_equal(entry_on_disk("T", 0).offset, 6 * SIZE);
    assert_int_equal(queue_max_offset(queues_find(queues, BYTES("T"), 1)), 0);
}

static void a_reseeded_queue_has_its_next_offset_until_older_records_come(void **state)
{
    (void)state;
    add(0, 25, 0);
    checkpoint();
    assert_true(queues_reseed(queues, buffer_bytes(&saved), &err));
    assert_extent(25, 25);
    add(22, 26, 22);
    assert_extent(22, 26);
}

static void names_never_lead_out_of_the_folder(void **state)
{
    (void)state;
    const char *const topics[] = {"..", "../escaped", "a/b", "."};
    for (size_t i = 0; i < COUNT_OF(topics); i++) {
        struct record record = record_at(i, topics[i], 0);
        queues_add(queues, &record);
    }
    checkpoint();
    struct name_list names;
    assert_true(folder_list(root, &names, &err));
    assert_int_equal(names.count, 1);
    name_list_free(&names);
    assert_int_equal(reopen(buffer_bytes(&saved), 0, 4), NOTHING_MISSING);
    assert_int_equal(queue_max_offset(queues_find(queues, BYTES("../escaped"), 0)), 1);
}

static void entries_wait_in_memory_while_they_cannot_be_written(void **state)
{
    (void)state;
    struct queue_entry entries[8];
    assert_true(file_replace(folder, BYTES("in the way"), &err));
    add(0, 5, 0);
    assert_false(queues_sync_now(queues, &err));
    assert_int_equal(queue_peek(queues, the_queue(), 0, entries, 8), 5);
    assert_int_equal(unlink(folder), 0);
    checkpoint();
    assert_int_equal(entry_on_disk("T", 4).offset, 4 * SIZE);
}

static int fired;

static void watch_again(struct queue_watcher *watcher)
{
    fired++;
    queue_watch(the_queue(), watcher);
}

static void a_watcher_fires_once_for_each_pass_with_a_change(void **state)
{
    (void)state;
    struct queue_watcher watcher = {.changed = watch_again};
    queue_watch(queues_get(queues, BYTES("T"), 0), &watcher);
    add(0, 3, 0);
    queues_wake(queues);
    queues_wake(queues);
    assert_int_equal(fired, 1);
    queues_drop_topic(queues, BYTES("T"), 3 * SIZE);
    queues_wake(queues);
    assert_int_equal(fired, 2);
    queue_unwatch(the_queue(), &watcher);
}

static void many_queues_hold_no_descriptors_and_little_memory(void **state)
{
    (void)state;
    const int count = 2000;
    size_t heap_before = mallinfo2().uordblks;
    struct name_list before, after;
    assert_true(folder_list("/proc/self/fd", &before, &err));
    for (int i = 0; i < count; i++) {
        struct record record = record_at((uint64_t)i, "T", 0);
        record.queue_id = i;
        queues_add(queues, &record);
    }
    checkpoint();
    assert_true(folder_list("/proc/self/fd", &after, &err));
    assert_int_equal(after.count, before.count);
    assert_true(mallinfo2().uordblks <= heap_before + (size_t)count * 1024);
    name_list_free(&before);
    name_list_free(&after);
    assert_int_equal(reopen(buffer_bytes(&saved), 0, (uint64_t)count), NOTHING_MISSING);
    assert_int_equal(queue_max_offset(queues_find(queues, BYTES("T"), count - 1)), 1);
}

#define BUSY_QUEUES 2100
#define LAST_QUEUE (BUSY_QUEUES - 1)

static const char *path_in_folder(const char *name)
{
    static char path[256];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

/* Round r puts record r * BUSY_QUEUES + id in each queue. */
static void add_rounds(uint64_t first, uint64_t end)
{
    for (uint64_t n = first * BUSY_QUEUES; n < end * BUSY_QUEUES; n++) {
        struct record record = record_at(n, "T", n / BUSY_QUEUES);
        record.queue_id = (int32_t)(n % BUSY_QUEUES);
        queues_add(queues, &record);
    }
}

static void note_synced(void *is_over, const struct error *failure)
{
    assert_null(failure);
    *(bool *)is_over = true;
}

static void sync_while_serving(void)
{
    bool is_over = false;
    queues_sync(queues, note_synced, &is_over);
    while (!is_over)
        loop_run_once(loop, 10);
}

static struct queue_files files_of(int32_t id)
{
    return queue_view_of(queues, queues_find(queues, BYTES("T"), id)).files;
}

static uint64_t entries_in_files(int32_t id)
{
    uint64_t next, file_bytes;
    struct queue_files files = files_of(id);
    assert_true(queue_files_survey(&files, &next, &file_bytes, &err));
    return next;
}

/* As a clean stop leaves them for Apache's broker. */
static void expect_only_files(uint64_t first_round, uint64_t end_round)
{
    assert_true(queues_sync_now(queues, &err));
    assert_false(file_exists(path_in_folder(".pending")));
    for (int32_t id = 0; id < BUSY_QUEUES; id++) {
        struct queue_files files = files_of(id);
        struct queue_entry entry;
        assert_int_equal(queue_min_offset(queues_find(queues, BYTES("T"), id)), first_round);
        assert_int_equal(entries_in_files(id), end_round);
        for (uint64_t round = first_round; round < end_round; round++) {
            assert_true(queue_files_read_one(&files, round, &entry, &err));
            assert_int_equal(entry.offset, (round * BUSY_QUEUES + (uint64_t)id) * SIZE);
        }
    }
}

static uint64_t crash_after_rounds(uint64_t first_round, uint64_t end_round)
{
    return reopen(buffer_bytes(&saved), first_round * BUSY_QUEUES, end_round * BUSY_QUEUES);
}

static void save_and_sync_while_serving(void)
{
    saved.size = 0;
    queues_save(queues, &saved);
    sync_while_serving();
}

static void a_sync_of_very_many_queues_keeps_most_entries_in_one_file(void **state)
{
    (void)state;
    add_rounds(0, 2);
    save_and_sync_while_serving();
    assert_int_equal(entries_in_files(LAST_QUEUE), 0);
    assert_int_equal(crash_after_rounds(0, 2), NOTHING_MISSING);
    expect_only_files(0, 2);

    /* The crash comes between a later sync and its checkpoint. */
    add_rounds(2, 3);
    save_and_sync_while_serving();
    add_rounds(3, 5);
    sync_while_serving();
    assert_int_equal(crash_after_rounds(0, 3), NOTHING_MISSING);
    expect_only_files(0, 3);

    /* The log's start has expired since the checkpoint. */
    add_rounds(3, 4);
    save_and_sync_while_serving();
    assert_int_equal(entries_in_files(LAST_QUEUE), 3);
    assert_int_equal(crash_after_rounds(1, 4), NOTHING_MISSING);
    expect_only_files(1, 4);
}

static void pending_entries_hide_no_loss_and_are_rebuilt_if_damaged(void **state)
{
    (void)state;
    add_rounds(0, 1);
    checkpoint();
    add_rounds(1, 2);
    save_and_sync_while_serving();
    assert_true(folder_remove(path_in_folder("T/2099"), &err));
    assert_int_equal(crash_after_rounds(0, 2), LAST_QUEUE * SIZE);
    add_rounds(0, 2);
    expect_only_files(0, 2);

    add_rounds(2, 3);
    save_and_sync_while_serving();
    int fd = open(path_in_folder(".pending"), O_WRONLY);
    assert_int_equal(pwrite(fd, "x", 1, 40), 1);
    close(fd);
    assert_true(crash_after_rounds(0, 3) <= LAST_QUEUE * SIZE);
    add_rounds(0, 3);
    expect_only_files(0, 3);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(files_hold_tag_hashes_due_times_and_padding),
        TEST(counters_run_ahead_and_return_to_the_applied_state),
        TEST(records_reach_their_own_queues_however_many_wait_and_after_a_cut),
        TEST(a_replay_across_a_topic_drop_changes_nothing),
        TEST(a_dropped_topic_is_forgotten_once_nothing_needs_it),
        TEST(what_was_written_after_the_checkpoint_is_trimmed),
        TEST(a_missing_or_short_file_asks_for_a_replay),
        TEST(expiry_raises_the_min_and_keeps_an_idle_queues_next_offset),
        TEST(a_cut_removes_entries_and_undoes_a_drop),
        TEST(an_adopted_store_keeps_its_file_size_and_its_deletions),
        TEST(a_reseeded_queue_has_its_next_offset_until_older_records_come),
        TEST(names_never_lead_out_of_the_folder),
        TEST(entries_wait_in_memory_while_they_cannot_be_written),
        TEST(a_watcher_fires_once_for_each_pass_with_a_change),
        TEST(many_queues_hold_no_descriptors_and_little_memory),
        TEST(a_sync_of_very_many_queues_keeps_most_entries_in_one_file),
        TEST(pending_entries_hide_no_loss_and_are_rebuilt_if_damaged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
