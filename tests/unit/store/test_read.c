/* Reads and searches, through a real store. */
#include "rig.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"
#include "store/queue/entry.h"

#define FIRST_QUEUE_FILE "consumequeue/T/0/00000000000000000000"

static void reopen(struct rig *rig)
{
    rig_close(rig);
    rig_open(rig);
}

static void set_true(void *flag)
{
    *(bool *)flag = true;
}

static enum read_status read_at(struct rig *rig, uint64_t queue_offset, struct record *record)
{
    struct queue *queue = store_find_queue(rig->store, BYTES("T"), 0);
    struct slice slice;
    struct read_miss miss;
    enum read_status status;
    while ((status = store_read_at(rig->store, queue, queue_offset, record, &slice, &miss)) ==
           READ_COLD) {
        bool is_warm = false;
        store_load(rig->store, &miss, set_true, &is_warm);
        RUN_UNTIL(rig, is_warm);
    }
    slice_release(&slice);
    return status;
}

static struct record record_at(struct rig *rig, uint64_t queue_offset)
{
    struct record record;
    assert_int_equal(read_at(rig, queue_offset, &record), READ_OK);
    return record;
}

static void time_found(void *arg, uint64_t queue_offset, const struct error *err)
{
    assert_null(err);
    *(uint64_t *)arg = queue_offset;
}

static uint64_t find_time(struct rig *rig, const char *topic, int64_t time_ms, bool upper)
{
    uint64_t found = UINT64_MAX;
    store_find_time(rig->store, store_find_queue(rig->store, bytes_of(topic), 0), time_ms, upper,
                    time_found, &found);
    RUN_UNTIL(rig, found != UINT64_MAX);
    return found;
}

static void await_next_millisecond(struct rig *rig)
{
    int64_t now_ms = wall_ms();
    RUN_UNTIL(rig, wall_ms() > now_ms);
}

static void a_time_search_passes_over_nothing_for_a_clock_that_was_behind(void **state)
{
    struct rig *rig = *state;
    int64_t right = machine_ms() - uptime_ms();
    rig_open(rig);
    rig_send(rig, "T", 0, 5);
    await_next_millisecond(rig);
    rig_send(rig, "T", 5, 5);
    wall_clock_steer(right - 1000000000);
    store_set_time_back(rig->store, wall_ms());
    rig_send(rig, "T", 10, 50);
    wall_clock_steer(right);
    int64_t time_ms = record_at(rig, 5).store_ms;
    RUN_UNTIL(rig, wall_ms() >= time_ms);
    assert_int_equal(find_time(rig, "T", time_ms, false), 5);
    assert_int_equal(find_time(rig, "T", time_ms - 1000000, false), 0);
    assert_int_equal(find_time(rig, "T", INT64_MAX, false), 60);
}

static void a_time_search_within_one_millisecond_across_two_files_finds_the_first(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    rig_send(rig, "T", 0, 90);
    await_next_millisecond(rig);
    rig_append(rig, "T", 90, 20); /* A file holds 100 entries, and a batch has one time. */
    await_next_millisecond(rig);
    rig_send(rig, "T", 110, 5);
    for (int from_files = 0; from_files < 2; from_files++, reopen(rig)) {
        int64_t time_ms = record_at(rig, 90).store_ms;
        assert_int_equal(record_at(rig, 109).store_ms, time_ms);
        assert_int_equal(find_time(rig, "T", time_ms, false), 90);
        assert_int_equal(find_time(rig, "T", time_ms, true), 109);
        assert_int_equal(find_time(rig, "T", 0, false), 0);
        assert_int_equal(find_time(rig, "T", 0, true), 0);
        assert_int_equal(find_time(rig, "T", INT64_MAX, false), 115);
        assert_int_equal(find_time(rig, "T", INT64_MAX, true), 114);
        assert_int_equal(find_time(rig, "Unknown", time_ms, false), 0);
    }
}

static void write_entry(struct rig *rig, uint64_t at, struct queue_entry entry)
{
    uint8_t raw[ENTRY_BYTES];
    entry_store(raw, entry);
    rig_write_file(rig, FIRST_QUEUE_FILE, at * ENTRY_BYTES, (struct bytes){raw, sizeof raw});
}

static void wrong_entries_are_never_served_and_the_file_is_repaired(void **state)
{
    struct rig *rig = *state;
    struct buffer before = {0}, after = {0};
    struct error err;
    rig_open(rig);
    rig_send(rig, "T", 0, 60);
    uint64_t other = rig_append(rig, "Other", 0, 1);
    rig_send(rig, "T", 60, 60);
    struct record first = record_at(rig, 0), tenth = record_at(rig, 10);
    rig_close(rig);
    assert_true(file_read(rig_path(rig, FIRST_QUEUE_FILE), 4096, &before, &err));

    int64_t tag = java_hash(BYTES("tag"));
    write_entry(rig, 0, (struct queue_entry){other, first.size, tag});
    write_entry(rig, 10, (struct queue_entry){tenth.offset, tenth.size, tag + 1});
    write_entry(rig, 11, (struct queue_entry){tenth.offset, tenth.size, tag});
    write_entry(rig, 50, (struct queue_entry){0});
    write_entry(rig, 70, (struct queue_entry){tenth.offset + 1, 200, tag});
    write_entry(rig, 99, (struct queue_entry){UINT64_MAX, 200, tag});
    rig_open(rig);
    rig_expect_queue(rig, "T", 0, 120);
    rig_close(rig);
    assert_true(file_read(rig_path(rig, FIRST_QUEUE_FILE), 4096, &after, &err));
    assert_true(bytes_equal(buffer_bytes(&before), buffer_bytes(&after)));
    buffer_free(&before);
    buffer_free(&after);
}

static void queue_files_deleted_under_a_running_store_are_made_again(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    rig_send(rig, "T", 0, 250);
    reopen(rig);
    rig_remove(rig, "consumequeue");
    rig_expect_queue(rig, "T", 0, 250);
}

static void a_damaged_record_is_named_and_its_neighbours_are_served(void **state)
{
    struct rig *rig = *state;
    struct record record;
    struct slice slice;
    struct read_miss miss;
    rig_open(rig);
    rig_send(rig, "T", 0, 200);
    uint64_t in_body = record_at(rig, 5).offset + 90, in_header = record_at(rig, 7).offset + 4;
    reopen(rig);
    rig_write_log(rig, in_body, BYTES("\xFF"));
    rig_write_log(rig, in_header, BYTES("\xFF"));
    for (uint64_t at = 4; at <= 8; at++)
        assert_int_equal(read_at(rig, at, &record), at % 2 ? READ_DAMAGED : READ_OK);
    assert_int_equal(read_at(rig, 200, &record), READ_GONE);
    assert_int_equal(store_read_record(rig->store, in_body, 0, &record, &slice, &miss),
                     READ_DAMAGED);
}

struct hits {
    bool ended;
    size_t count;
    int flags[64];
};

static void keys_found(void *arg, struct key_matches *matches, const struct error *err)
{
    struct hits *hits = arg;
    if (err)
        fail_msg("%s", err->text);
    for (size_t i = 0; i < matches->count; i++) {
        struct record record;
        struct error why;
        assert_true(record_decode(matches->records[i].bytes, &record, &why));
        if (i < COUNT_OF(hits->flags))
            hits->flags[i] = record.flag;
        slice_release(&matches->records[i]);
    }
    hits->count = matches->count;
    hits->ended = true;
}

static struct key_query query_for(const char *topic, const char *key)
{
    return (struct key_query){bytes_of(topic), bytes_of(key), 0, INT64_MAX, 10000, SIZE_MAX};
}

static struct hits find(struct rig *rig, struct key_query query)
{
    struct hits hits = {0};
    store_find_key(rig->store, &query, keys_found, &hits);
    RUN_UNTIL(rig, hits.ended);
    return hits;
}

static void append_with(struct rig *rig, const char *topic, int flag, const char *properties)
{
    struct record record = {
        .topic = bytes_of(topic), .flag = flag, .properties = bytes_of(properties)};
    struct error err;
    assert_int_equal(store_append(rig->store, &record, 1, &err), APPEND_OK);
}

/* Three keys each, so that files of 499 entries end in the middle of a record. */
static void send_keyed(struct rig *rig, int first, int end)
{
    for (int number = first; number < end; number++) {
        char properties[64];
        (void)snprintf(properties, sizeof properties, "UNIQ_KEY\1u%d\2KEYS\1k%d  all", number,
                       number);
        append_with(rig, "T", number, properties);
        if (number % 50 == 0)
            rig_settle(rig);
    }
    rig_settle(rig);
}

/* Also that no entry is doubled, which a query would hide. */
static void expect_keyed(struct rig *rig, int count)
{
    assert_int_equal(find(rig, query_for("T", "all")).count, count);
    for (int number = 0; number <= count; number++) {
        char key[16];
        (void)snprintf(key, sizeof key, "%c%d", "uk"[number % 2], number);
        struct hits hits = find(rig, query_for("T", key));
        assert_int_equal(hits.count, number < count);
        assert_int_equal(hits.flags[0], number < count ? number : 0);
    }
    reopen(rig);
    struct name_list names;
    struct error err;
    uint32_t entries = 0;
    assert_true(folder_list(rig_path(rig, "index"), &names, &err));
    for (size_t i = 0; i < names.count; i++) {
        struct buffer content = {0};
        char *path = text_format("%s/index/%s", rig->root, names.names[i]);
        assert_true(file_read(path, 1 << 20, &content, &err));
        entries += load_be32(content.data + 36) - 1;
        buffer_free(&content);
        free(path);
    }
    name_list_free(&names);
    assert_int_equal(entries, 3 * count);
}

static void a_query_compares_real_topic_key_and_time(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    assert_int_equal(find(rig, query_for("Aa", "Aa")).count, 0);
    append_with(rig, "Aa", 1, "KEYS\1Aa Aa"); /* "Aa" and "BB" have one hash. */
    append_with(rig, "Aa", 2, "KEYS\1BB");
    append_with(rig, "BB", 3, "KEYS\1Aa");
    await_next_millisecond(rig);
    int64_t later_ms = wall_ms();
    append_with(rig, "Aa", 4, "KEYS\1x Aa");
    append_with(rig, "Aa", 5, "UNIQ_KEY\1Aa");
    rig_settle(rig);

    struct key_query query = query_for("Aa", "Aa");
    assert_memory_equal(find(rig, query).flags, ((int[]){1, 4, 5, 0}), 4 * sizeof(int));
    query.max_records = 2;
    assert_memory_equal(find(rig, query).flags, ((int[]){4, 5, 0}), 3 * sizeof(int));
    query.end_ms = later_ms - 1;
    assert_memory_equal(find(rig, query).flags, ((int[]){1, 0}), 2 * sizeof(int));
    query = query_for("Aa", "Aa");
    query.begin_ms = later_ms;
    assert_int_equal(find(rig, query).count, 2);
    query.max_bytes = 1;
    assert_memory_equal(find(rig, query).flags, ((int[]){5, 0}), 2 * sizeof(int));
}

static void a_query_goes_on_past_the_keys_of_a_clock_that_was_behind(void **state)
{
    struct rig *rig = *state;
    int64_t right = machine_ms() - uptime_ms(), day_ms = 86400000;
    wall_clock_steer(right - day_ms);
    rig_open(rig);
    append_with(rig, "T", 1, "KEYS\1k");
    wall_clock_steer(right);
    struct key_query query = query_for("T", "k");
    query.begin_ms = wall_ms() - 1000;
    append_with(rig, "T", 2, "KEYS\1k");
    wall_clock_steer(right - 1000 * day_ms);
    store_set_time_back(rig->store, wall_ms());
    append_with(rig, "T", 3, "KEYS\1k");
    wall_clock_steer(right - day_ms / 2);
    append_with(rig, "T", 4, "KEYS\1k");
    wall_clock_steer(right);
    rig_settle(rig);
    assert_memory_equal(find(rig, query).flags, ((int[]){2, 0}), 2 * sizeof(int));
}

static void the_index_rolls_and_survives_kills_and_cuts(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    send_keyed(rig, 0, 200);
    assert_int_equal(find(rig, query_for("T", "all")).count, 200);
    rig_kill(rig);
    rig_open(rig);
    expect_keyed(rig, 200);
    send_keyed(rig, 200, 400);
    expect_keyed(rig, 400);
    assert_int_equal(rig_count_files(rig, "index"), 3);

    assert_true(rig_truncate(rig, record_at(rig, 250).offset, false).ok);
    rig_settle(rig);
    expect_keyed(rig, 250);
    send_keyed(rig, 250, 260);
    expect_keyed(rig, 260);
}

static void damage_index_file(struct rig *rig, size_t position, int kind)
{
    static const uint8_t zeros[2000];
    struct name_list names;
    struct error err;
    assert_true(folder_list(rig_path(rig, "index"), &names, &err));
    char *name = text_format("index/%s", names.names[position]);
    if (kind == 0)
        rig_remove(rig, name);
    else if (kind == 1)
        assert_int_equal(truncate(rig_path(rig, name), 1000), 0);
    else if (kind == 2)
        rig_write_file(rig, name, 0, (struct bytes){zeros, 40}); /* The header. */
    else if (kind == 3)
        rig_write_file(rig, name, 60, (struct bytes){zeros, 100}); /* Slots. */
    else
        rig_write_file(rig, name, 400, (struct bytes){zeros, sizeof zeros}); /* Entries. */
    free(name);
    name_list_free(&names);
}

static void missing_or_damaged_index_files_are_rebuilt(void **state)
{
    struct rig *rig = *state;
    rig_open(rig);
    send_keyed(rig, 0, 220);
    for (int damage = 0; damage < 12; damage++) {
        rig_close(rig);
        if (damage < 10)
            damage_index_file(rig, (size_t)damage % 2, damage / 2);
        else
            rig_remove(rig, damage == 10 ? "index" : "indexCheckpoint");
        rig_open(rig);
        expect_keyed(rig, 220);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_time_search_passes_over_nothing_for_a_clock_that_was_behind),
        RIG_TEST(a_time_search_within_one_millisecond_across_two_files_finds_the_first),
        RIG_TEST(wrong_entries_are_never_served_and_the_file_is_repaired),
        RIG_TEST(queue_files_deleted_under_a_running_store_are_made_again),
        RIG_TEST(a_damaged_record_is_named_and_its_neighbours_are_served),
        RIG_TEST(a_query_compares_real_topic_key_and_time),
        RIG_TEST(a_query_goes_on_past_the_keys_of_a_clock_that_was_behind),
        RIG_TEST(the_index_rolls_and_survives_kills_and_cuts),
        RIG_TEST(missing_or_damaged_index_files_are_rebuilt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
