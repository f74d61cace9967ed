#include "tests/unit/store/rig.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/checkpoint/checkpointer.h"

static void tally_apply(void *module, const struct record *record)
{
    struct tally *tally = module;
    assert_true(record->offset >= tally->end);
    tally->end = record->offset + record->size;
    tally->messages += !topic_is_system(record->topic);
    tally->applied_here++;
}

static void tally_observe(void *module, const struct record *record)
{
    (void)record;
    ((struct tally *)module)->observed++;
}

static void tally_save(void *module, struct buffer *out)
{
    const struct tally *tally = module;
    uint8_t state[17] = {[16] = tally->refuses_state};
    store_be64(state, (uint64_t)tally->messages);
    store_be64(state + 8, tally->end);
    buffer_add(out, (struct bytes){state, sizeof state});
}

static bool tally_load(void *module, struct bytes saved, struct error *err)
{
    struct tally *tally = module;
    tally->messages = saved.data ? (int64_t)load_be64(saved.data) : 0;
    tally->end = saved.data ? load_be64(saved.data + 8) : 0;
    tally->observed = 0;
    return !saved.data || !saved.data[16] || error_set(err, "refused on purpose");
}

static struct content *tally_export(void *module)
{
    struct buffer text = {0};
    buffer_add_decimal(&text, ((struct tally *)module)->messages);
    return content_of_buffer(&text);
}

static uint64_t tally_oldest_needed(void *module)
{
    return ((struct tally *)module)->oldest_needed;
}

static const struct store_part tally_part = {.name = "tally",
                                             .apply = tally_apply,
                                             .observe = tally_observe,
                                             .save = tally_save,
                                             .load = tally_load,
                                             .config_file = "tally.json",
                                             .export_config = tally_export,
                                             .oldest_needed = tally_oldest_needed};

struct rig *rig_new(struct loop *shared_loop)
{
    const char *scratch = getenv("TMPDIR");
    struct rig *rig = NEW(struct rig);
    rig->root = text_format("%s/gantry-store-XXXXXX", scratch ? scratch : "/tmp");
    assert_non_null(mkdtemp(rig->root));
    rig->loop = shared_loop;
    rig->applies_tail = rig->confirms = true;
    rig->settings = settings_new();
    settings_bind(rig->settings, store_setting_rows, &rig->values);
    rig_set(rig, "storePathRootDir", rig->root);
    rig->values.segment_bytes = RIG_SEGMENT_BYTES;
    rig_set(rig, "mappedFileSizeConsumeQueue", "2000");
    rig_set(rig, "maxHashSlotNum", "64");
    rig_set(rig, "maxIndexNum", "500");
    rig_set(rig, "checkpointInterval", "3600000");
    return rig;
}

void rig_free(struct rig *rig)
{
    struct error err;
    if (rig->store)
        (void)store_close(rig->store, &err);
    assert_true(folder_remove(rig->root, &err));
    settings_free(rig->settings);
    free(rig->root);
    free(rig);
}

int rig_setup(void **state)
{
    log_set_level(LEVEL_ERROR);
    *state = rig_new(loop_new());
    return 0;
}

int rig_teardown(void **state)
{
    struct loop *loop = ((struct rig *)*state)->loop;
    rig_free(*state);
    loop_free(loop);
    return 0;
}

void rig_set(struct rig *rig, const char *key, const char *value)
{
    struct error err;
    assert_true(settings_set(rig->settings, bytes_of(key), bytes_of(value), "test", &err));
}

static void store_changed(void *arg, enum store_event event)
{
    struct rig *rig = arg;
    rig->events[event]++;
    if (event == STORE_PROGRESS && rig->confirms)
        store_confirm(rig->store, store_ends(rig->store).durable, COMMIT_CONFIRMED);
}

bool rig_try_open(struct rig *rig, struct error *err)
{
    rig->tally = (struct tally){.oldest_needed = UINT64_MAX};
    rig->store = store_open(rig->loop, &rig->values, (struct host){{127, 0, 0, 1}, false, 1}, err);
    if (!rig->store)
        return false;
    store_add_part(rig->store, &tally_part, &rig->tally);
    store_watch(rig->store, store_changed, rig);
    if (rig->prepare)
        rig->prepare(rig);
    if (store_recover(rig->store, rig->applies_tail, err))
        return true;
    struct error ignored;
    (void)store_close(rig->store, &ignored);
    rig->store = NULL;
    return false;
}

void rig_open(struct rig *rig)
{
    struct error err;
    if (!rig_try_open(rig, &err))
        fail_msg("%s", err.text);
}

void rig_close(struct rig *rig)
{
    struct error err;
    bool ok = store_close(rig->store, &err);
    rig->store = NULL;
    if (!ok)
        fail_msg("%s", err.text);
}

/* Files that the store's threads remove meanwhile are left out. */
void copy_folder(const char *from, const char *to)
{
    struct error err;
    struct name_list list;
    assert_int_equal(mkdir(to, 0755), 0);
    assert_true(folder_list(from, &list, &err));
    for (size_t i = 0; i < list.count; i++) {
        char *source = text_format("%s/%s", from, list.names[i]);
        char *target = text_format("%s/%s", to, list.names[i]);
        struct stat status;
        struct buffer content = {0};
        if (stat(source, &status) == 0 && S_ISDIR(status.st_mode)) {
            copy_folder(source, target);
        } else if (file_read(source, SIZE_MAX, &content, &err)) {
            int fd = open(target, O_WRONLY | O_CREAT, 0644);
            assert_true(file_write_at(fd, target, buffer_bytes(&content), 0, &err));
            close(fd);
        }
        buffer_free(&content);
        free(target);
        free(source);
    }
    name_list_free(&list);
}

void rig_kill(struct rig *rig)
{
    struct error err;
    char *image = text_format("%s.image", rig->root);
    copy_folder(rig->root, image);
    rig_close(rig);
    assert_true(folder_remove(rig->root, &err));
    assert_int_equal(rename(image, rig->root), 0);
    free(image);
}

struct record rig_message(const char *topic, int number, uint8_t room[RIG_BODY_MAX_BYTES])
{
    size_t size = 20 + (size_t)number * 37 % (RIG_BODY_MAX_BYTES - 20);
    for (size_t i = 0; i < size; i++)
        room[i] = (uint8_t)(1 + ((size_t)number + i) % 250);
    return (struct record){.topic = bytes_of(topic),
                           .flag = number,
                           .body = {room, size},
                           .properties = BYTES("KEYS\001key\002TAGS\001tag")};
}

uint64_t rig_append(struct rig *rig, const char *topic, int first, int count)
{
    struct record *records = allocate_zeroed((size_t)count, sizeof *records);
    uint8_t *room = allocate_zeroed((size_t)count, RIG_BODY_MAX_BYTES);
    for (int i = 0; i < count; i++)
        records[i] = rig_message(topic, first + i, room + (size_t)i * RIG_BODY_MAX_BYTES);
    struct error err;
    if (store_append(rig->store, records, (size_t)count, &err) != APPEND_OK)
        fail_msg("%s", err.text);
    uint64_t start = records[0].offset;
    assert_int_equal(records[0].queue_offset, first);
    free(room);
    free(records);
    return start;
}

void rig_settle(struct rig *rig)
{
    uint64_t end = store_ends(rig->store).appended;
    RUN_UNTIL(rig, store_ends(rig->store).durable >= end &&
                       (!rig->confirms || store_ends(rig->store).applied >= end));
}

void rig_send(struct rig *rig, const char *topic, int first, int count)
{
    for (int i = 0; i < count; i++)
        rig_append(rig, topic, first + i, 1);
    rig_settle(rig);
}

void rig_await_checkpoint(struct rig *rig)
{
    store_checkpoint_soon(rig->store);
    RUN_UNTIL(rig, checkpointer_durable_end(rig->store) == store_ends(rig->store).applied);
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

static void load(struct rig *rig, const struct read_miss *miss)
{
    bool ready = false;
    store_load(rig->store, miss, set_flag, &ready);
    RUN_UNTIL(rig, ready);
}

void rig_expect_queue(struct rig *rig, const char *topic, uint64_t min, uint64_t max)
{
    struct queue *queue = store_find_queue(rig->store, bytes_of(topic), 0);
    assert_int_equal(queue_min_offset(queue), min);
    assert_int_equal(queue_max_offset(queue), max);
    for (uint64_t offset = min; offset < max; offset++) {
        struct record record;
        struct slice slice;
        struct read_miss miss;
        enum read_status status;
        while ((status = store_read_at(rig->store, queue, offset, &record, &slice, &miss)) ==
               READ_COLD)
            load(rig, &miss);
        assert_int_equal(status, READ_OK);
        uint8_t room[RIG_BODY_MAX_BYTES];
        assert_int_equal(record.flag, offset);
        assert_true(bytes_equal(record.body, rig_message(topic, (int)offset, room).body));
        slice_release(&slice);
    }
}

void completion_end(void *arg, const struct error *err)
{
    struct completion *completion = arg;
    assert_false(completion->ended);
    *completion = (struct completion){true, !err, err ? *err : (struct error){0}};
}

struct completion rig_truncate(struct rig *rig, uint64_t end, bool quarantine)
{
    struct completion completion = {0};
    store_truncate(rig->store, end, quarantine, completion_end, &completion);
    assert_false(completion.ended);
    RUN_UNTIL(rig, completion.ended);
    return completion;
}

void rig_copy_log(struct rig *from, struct rig *to, size_t piece_bytes)
{
    for (uint64_t at; (at = store_received_end(to->store)) < store_ends(from->store).written;) {
        struct log_range range;
        struct error err;
        struct read_miss miss;
        enum read_status status = store_read_range(from->store, at, piece_bytes, &range, &miss);
        if (status == READ_COLD) {
            load(from, &miss);
            continue;
        }
        assert_int_equal(status, READ_OK);
        if (!store_append_raw(to->store, range.slice.bytes, &err))
            fail_msg("%s", err.text);
        slice_release(&range.slice);
    }
    rig_settle(to);
}

const char *rig_path(const struct rig *rig, const char *name)
{
    static char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", rig->root, name);
    return path;
}

size_t rig_count_files(const struct rig *rig, const char *folder)
{
    struct name_list list;
    struct error err;
    assert_true(folder_list(rig_path(rig, folder), &list, &err));
    size_t count = list.count;
    name_list_free(&list);
    return count;
}

void rig_remove(const struct rig *rig, const char *name)
{
    struct error err;
    assert_true(file_exists(rig_path(rig, name)));
    assert_true(folder_remove(rig_path(rig, name), &err));
}

void rig_write_file(const struct rig *rig, const char *name, uint64_t position, struct bytes bytes)
{
    struct error err;
    int fd = open(rig_path(rig, name), O_WRONLY | O_CREAT, 0644);
    assert_true(fd >= 0);
    assert_true(file_write_at(fd, name, bytes, position, &err));
    close(fd);
}

static char *segment_name(uint64_t offset)
{
    return text_format("commitlog/%020" PRIu64, offset - offset % RIG_SEGMENT_BYTES);
}

void rig_write_log(const struct rig *rig, uint64_t offset, struct bytes bytes)
{
    char *name = segment_name(offset);
    rig_write_file(rig, name, offset % RIG_SEGMENT_BYTES, bytes);
    free(name);
}

void rig_read_log(const struct rig *rig, uint64_t offset, size_t size, struct buffer *out)
{
    while (size > 0) {
        char *name = segment_name(offset);
        size_t step = MIN_OF(size, RIG_SEGMENT_BYTES - offset % RIG_SEGMENT_BYTES);
        int fd = open(rig_path(rig, name), O_RDONLY);
        assert_int_equal(
            pread(fd, buffer_reserve(out, step), step, (off_t)(offset % RIG_SEGMENT_BYTES)), step);
        close(fd);
        free(name);
        out->size += step;
        offset += step;
        size -= step;
    }
}
