/* What the archive asks of a backend as its queues and objects grow in number. GANTRY_QUEUES sets
 * the larger count of queues. */
#include "tests/unit/store/archive_rig.h"

#include <stdio.h>
#include <time.h>
#include <zstd.h>

#include "common/content.h"
#include "common/memory.h"
#include "store/archive/lifecycle.h"
#include "store/archive/object_writer.h"
#include "store/archive/state.h"

#define QUEUES_A_TOPIC 4
#define MANY_OBJECTS 100000
#define MANY_QUEUES 80000
#define MANY_KEYS 20000
#define SAMPLE_BYTES 32768
#define SAMPLE_BLOCKS 40
#define LONG_QUEUE 1000

static struct archiving archiving;
static struct bucket bucket;

static void open_sharing(struct rig *rig)
{
    bucket = (struct bucket){text_format("%s/bucket", rig->root)};
    archiving = (struct archiving){.bucket = &bucket};
    archiving_open(&archiving, rig);
    rig_settle(rig);
    archive_look_soon(rig->store->archive);
}

static bool has_reviewed_all(const struct archive *archive)
{
    for (size_t i = 0; i < archive->catalog->count; i++)
        if (!archive->entries[i].review.is_done)
            return false;
    return true;
}

struct costs {
    size_t objects;
    size_t puts;
    size_t gets;
    size_t gets_of_a_read;
};

static struct costs costs_of(struct loop *loop, int queues, int messages)
{
    struct rig *rig = rig_new(loop);
    rig->values.segment_bytes = 16 << 20;
    open_sharing(rig);
    rig->tally.oldest_needed = 0;
    RUN_UNTIL(rig, archive_count(rig->store) == 1);
    for (int i = 0; i < messages; i++) {
        char topic[16];
        (void)snprintf(topic, sizeof topic, "k%d", i % queues / QUEUES_A_TOPIC);
        struct record record = {
            .topic = bytes_of(topic), .queue_id = i % QUEUES_A_TOPIC, .flag = i};
        struct error err;
        RUN_UNTIL(rig, store_append(rig->store, &record, 1, &err) == APPEND_OK);
    }
    uint64_t end = rig_fill_segment(rig);
    RUN_UNTIL(rig, archive_status(rig->store).end >= end);
    struct costs costs = {archive_count(rig->store), bucket.puts};

    rig->tally.oldest_needed = UINT64_MAX;
    rig_await_first(rig, end);
    RUN_UNTIL(rig, has_reviewed_all(rig->store->archive));
    costs.gets = bucket.gets;
    bucket.gets = 0;
    struct record record;
    assert_int_equal(rig_read_at(rig, "k7", 3, 0, &record, NULL), READ_OK);
    assert_int_equal(record.flag, 31);
    costs.gets_of_a_read = bucket.gets;
    print_message(
        "%d queues: %zu objects, %zu uploads, %zu reads; a first message takes %zu more\n", queues,
        costs.objects, costs.puts, costs.gets, costs.gets_of_a_read);
    rig_free(rig);
    free(bucket.path);
    return costs;
}

static void objects_and_requests_do_not_grow_with_the_queues(void **state)
{
    struct loop *loop = ((struct rig *)*state)->loop;
    const char *chosen = getenv("GANTRY_QUEUES");
    int queues = chosen ? (int)strtol(chosen, NULL, 10) : 2000;
    struct costs few = costs_of(loop, 100, queues), many = costs_of(loop, queues, queues);
    assert_int_equal(many.objects, few.objects);
    assert_int_equal(many.puts, few.puts);
    assert_int_equal(many.gets, few.gets);
    assert_in_range(many.gets_of_a_read, 1, 7);
}

static void a_reader_that_goes_on_in_order_makes_few_requests(void **state)
{
    static const uint8_t body[SAMPLE_BYTES];
    struct rig *rig = *state;
    rig->values.segment_bytes = 32 << 20;
    open_sharing(rig);
    rig->tally.oldest_needed = 0;
    RUN_UNTIL(rig, archive_count(rig->store) == 1);
    for (int i = 0; i < LONG_QUEUE; i++) {
        struct record record = {.topic = BYTES("kept"), .flag = i, .body = {body, sizeof body}};
        struct error err;
        RUN_UNTIL(rig, store_append(rig->store, &record, 1, &err) == APPEND_OK);
    }
    uint64_t end = rig_fill_segment(rig);
    rig->tally.oldest_needed = UINT64_MAX;
    rig_await_first(rig, end);
    RUN_UNTIL(rig, has_reviewed_all(rig->store->archive));
    for (int i = 0; i < LONG_QUEUE; i++) {
        struct record record;
        assert_int_equal(rig_read_at(rig, "kept", 0, (uint64_t)i, &record, NULL), READ_OK);
        assert_int_equal(record.flag, i);
        if (i == 0)
            bucket.gets = 0;
    }
    /* The windows double from half a MiB, and three have 8 MiB. */
    assert_int_equal(bucket.gets, 7);
    rig_close(rig);
    free(bucket.path);
}

static void a_start_asks_nothing_of_the_backend(void **state)
{
    struct rig *rig = *state;
    open_sharing(rig);
    rig->tally.oldest_needed = 0;
    RUN_UNTIL(rig, archive_count(rig->store) == 1);
    archiving.obeys = true;
    for (uint64_t i = 1; i < MANY_OBJECTS; i++)
        catalog_insert(rig->store->archive,
                       (struct archive_entry){{{i << 30, (i + 1) << 30, i, 1}}, true});
    rig_close(rig);
    bucket.gets = 0;
    rig_open(rig);
    assert_int_equal(archive_count(rig->store), MANY_OBJECTS);
    rig_close(rig);
    assert_int_equal(bucket.gets, 0);
    free(bucket.path);
}

struct key_rows {
    size_t count;
    struct row_key last;
};

static enum row_verdict check_key_row(void *arg, struct bytes key, struct bytes value,
                                      struct error *err)
{
    (void)value, (void)err;
    struct key_rows *rows = arg;
    assert_true(row_key_compare(row_key_bytes(&rows->last), key) < 0);
    rows->last.size = 0;
    row_key_add(&rows->last, key);
    rows->count++;
    return ROW_GO_ON;
}

static void an_index_has_many_keys_in_order_and_each_once(void **state)
{
    struct rig *rig = *state;
    rig->values.segment_bytes = 4 << 20;
    archiving = (struct archiving){0};
    archiving_open(&archiving, rig);
    struct error err;
    for (int i = 0; i < MANY_KEYS / 2; i++) {
        char keys[40];
        (void)snprintf(keys, sizeof keys, "KEYS\001all n%d all", i);
        struct record record = {.topic = BYTES("kept"), .properties = bytes_of(keys)};
        RUN_UNTIL(rig, store_append(rig->store, &record, 1, &err) == APPEND_OK);
    }
    rig_release_all(rig);
    struct object_id id = archive_entry_at(rig->store, 0).summary.id;
    struct object *object = object_open(archive_backend_of(rig->store, false), &id, &err);
    struct key_rows rows = {0};
    assert_true(object_each_row(object, BYTES("K"), check_key_row, &rows, &err));
    assert_int_equal(rows.count, MANY_KEYS);
    object_close(object);
}

static size_t compressed_size(const uint8_t *sample, int level)
{
    static uint8_t frame[2 * SAMPLE_BYTES];
    return ZSTD_compress(frame, sizeof frame, sample, SAMPLE_BYTES, level);
}

static size_t frame_size(struct archive_backend *folder, const struct object_id *id,
                         uint32_t number)
{
    char name[OBJECT_NAME_BYTES];
    struct buffer stored = {0};
    struct error err;
    object_name(id, name);
    assert_true(folder->calls->get(folder, name, OBJECT_MAGIC_BYTES, 8 << 20, &stored, &err));
    struct bytes rest = buffer_bytes(&stored);
    size_t size = 0;
    for (uint32_t i = 0; i <= number; i++) {
        rest = bytes_after(rest, size + BLOCK_HEAD_BYTES);
        size = ZSTD_findFrameCompressedSize(rest.data, rest.size);
    }
    buffer_free(&stored);
    return size;
}

static void only_a_topic_that_hardly_shrinks_gets_the_fast_level(void **state)
{
    static uint8_t noise[SAMPLE_BYTES], text[SAMPLE_BYTES];
    unsigned short random[3] = {17};
    for (size_t i = 0; i < SAMPLE_BYTES; i++) {
        noise[i] = nrand48(random) % 10 ? (uint8_t)(nrand48(random) >> 8) : 0;
        text[i] = (uint8_t)('a' + nrand48(random) % 26);
    }
    assert_int_not_equal(compressed_size(noise, 1), compressed_size(noise, -7));
    struct archive_backend *folder = archive_folder_new(rig_path(*state, "archive"));
    struct object_summary summary = {.id = {0, 1, 1, 1}};
    struct error err;
    struct object_writer *writer = object_writer_new(folder, &summary.id, &err);
    for (int i = 0; i < 2 * SAMPLE_BLOCKS; i++) {
        if (i == SAMPLE_BLOCKS)
            object_writer_start_topic(writer);
        struct bytes block = {i < SAMPLE_BLOCKS ? noise : text, SAMPLE_BYTES};
        assert_true(object_writer_add_block(writer, block, &err));
    }
    assert_true(object_writer_finish(writer, &summary, &err));
    object_writer_free(writer);
    const struct object_id *id = &summary.id;
    assert_int_equal(frame_size(folder, id, 0), compressed_size(noise, 1));
    assert_int_equal(frame_size(folder, id, SAMPLE_BLOCKS - 1), compressed_size(noise, -7));
    assert_int_equal(frame_size(folder, id, SAMPLE_BLOCKS), compressed_size(text, 1));
    assert_int_equal(frame_size(folder, id, 2 * SAMPLE_BLOCKS - 1), compressed_size(text, 1));
    folder->calls->free(folder);
}

static double cpu_ms(void)
{
    struct timespec now;
    assert_int_equal(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now), 0);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void report_step(const char *step, double *since_ms)
{
    print_message("%s: %.1f ms of the loop's CPU\n", step, cpu_ms() - *since_ms);
    *since_ms = cpu_ms();
}

/* It only prints the times, as they depend on the build and the machine. */
static void a_manifest_and_a_checkpoint_hold_many_queues_and_objects(void **state)
{
    struct rig *rig = *state;
    rig->values.segment_bytes = 16 << 20;
    archiving = (struct archiving){0};
    archiving_open(&archiving, rig);
    rig->tally.oldest_needed = 0;
    rig_settle(rig);
    struct archive *archive = rig->store->archive;
    struct manifest manifest = {.stretch.id = {0, 1}};
    for (uint64_t i = 0; i < MANY_QUEUES; i++) {
        char topic[32];
        struct row_key key;
        uint64_t odd = i * 2654435761U % 1000003;
        (void)snprintf(topic, sizeof topic, "kept-orders-%d", (int)i / QUEUES_A_TOPIC);
        struct queue_run run = {queue_name(&key, bytes_of(topic), (int)i % QUEUES_A_TOPIC),
                                1,
                                odd,
                                odd + 9,
                                odd * 997,
                                odd * 3,
                                (int64_t)odd * 5,
                                (int64_t)odd * 7};
        history_begin(archive, &(struct queue_run){run.queue, 0, 0, odd});
        run_add(&manifest.runs, &run);
    }
    struct error err;
    double since_ms = cpu_ms();
    assert_true(manifest_append(archive, &manifest, &err));
    report_step("appending a manifest", &since_ms);
    RUN_UNTIL(rig, archive->end == 1);
    report_step("applying it", &since_ms);
    uint64_t end = rig_fill_segment(rig);
    since_ms = cpu_ms();
    assert_false(archive_lets_release(rig->store, end, wall_ms()));
    report_step("finding that a segment needs archiving", &since_ms);
    (void)archiver_start(archive);
    report_step("planning a stretch", &since_ms);
    RUN_UNTIL(rig, archive->end == end);
    for (uint64_t i = 1; i <= MANY_OBJECTS; i++)
        catalog_insert(archive, (struct archive_entry){{{i << 30, (i + 1) << 30, i, 1}}, true});
    since_ms = cpu_ms();
    struct content *snapshot = archive_snapshot(archive);
    report_step("taking a snapshot of the catalog and the histories", &since_ms);
    struct object_id oldest = archive_entry_at(rig->store, 0).summary.id;
    catalog_remove(archive, &oldest);
    report_step("changing the catalog, which the snapshot must not show", &since_ms);
    struct buffer saved = {0};
    content_append(snapshot, &saved);
    assert_int_equal(saved.size, snapshot->size);
    content_free(snapshot);
    assert_true(archive_part.load(archive, buffer_bytes(&saved), &err));
    assert_int_equal(archive->catalog->count, MANY_OBJECTS);
    assert_non_null(catalog_entry_of(archive, &oldest));
    assert_int_equal(store_find_queue(rig->store, BYTES("kept-orders-0"), 0)->history->end, 9);
    assert_true(archive_part.load(archive, NO_BYTES, &err));
    buffer_free(&saved);
    buffer_free(&manifest.runs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(objects_and_requests_do_not_grow_with_the_queues),
        RIG_TEST(a_reader_that_goes_on_in_order_makes_few_requests),
        RIG_TEST(a_start_asks_nothing_of_the_backend),
        RIG_TEST(an_index_has_many_keys_in_order_and_each_once),
        RIG_TEST(only_a_topic_that_hardly_shrinks_gets_the_fast_level),
        RIG_TEST(a_manifest_and_a_checkpoint_hold_many_queues_and_objects),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
