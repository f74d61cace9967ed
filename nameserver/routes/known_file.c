/* The file is a msgpack map, then its CRC-32. The loop encodes only the groups that changed, and
 * the worker puts those together with the ones that it has. */
#include "nameserver/routes/known_file.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>

#include "common/checksum.h"
#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/workers.h"
#include "common/pack.h"

#define FILE_FORMAT 1
#define FILE_MAX_BYTES (1 << 30)
#define RETRY_MS 1000
/* A save is followed by a rest that grows with the file, which bounds the disk's load. */
#define REST_MS 10
#define SAVED_BYTES_PER_MS 4096

struct save_wait {
    void (*done)(void *arg, const struct error *err);
    void *arg;
    STAILQ_ENTRY(save_wait) link;
};
STAILQ_HEAD(waits, save_wait);

struct known_file {
    struct known *known;
    char *path;
    char *damaged_path;
    struct workers *worker;
    struct timer *timer;
    bool busy; /* Saving or resting. */
    struct waits waits;
    struct error failure;
    struct error damage;

    /* The worker's during a save. */
    struct {
        struct table groups; /* Name to a buffer, which is empty for a forgotten group. */
        struct waits waits;
        bool unsaved;
        bool has_damaged_file;
        size_t size_bytes;
        struct error err;
    } job;
};

static void free_encoded(void *encoded)
{
    buffer_free(encoded);
    free(encoded);
}

static void encode_group(const struct known_group *group, struct buffer *out)
{
    pack_map(out, 5);
    pack_text_field(out, "name", bytes_of(group->name));
    pack_text_field(out, "cluster", bytes_of(group->cluster));
    pack_binary_field(out, "witness", buffer_bytes(&group->witness));
    known_pack_nodes(group, out);
    pack_text(out, BYTES("topics"));
    pack_array(out, group->topics.count);
    TABLE_FOREACH (entry, &group->topics) {
        const struct registered_queues *queues = entry.value;
        pack_array(out, 5);
        pack_text(out, entry.key);
        pack_int(out, queues->read_count);
        pack_int(out, queues->write_count);
        pack_int(out, queues->perm);
        pack_int(out, queues->sys_flag);
    }
}

static void decode_group(const msgpack_object *map, struct known *known)
{
    struct known_group *group =
        known_put_group(known, packed_bytes_field(map, "name"), packed_bytes_field(map, "cluster"));
    if (!group)
        return;
    buffer_add(&group->witness, packed_bytes_field(map, "witness"));
    const msgpack_object *nodes = packed_field(map, "nodes"), *topics = packed_field(map, "topics");
    for (size_t i = 0; i < packed_count(nodes) && group->node_count < MAX_GROUP_BROKERS; i++)
        known_put_node(known, group, packed_bytes_field(packed_item(nodes, i), "address"),
                       (uint64_t)packed_int_field(packed_item(nodes, i), "nodeId", 0));
    for (size_t i = 0; i < packed_count(topics); i++) {
        const msgpack_object *row = packed_item(topics, i);
        struct registered_queues queues = {
            packed_int(packed_item(row, 1), 0), packed_int(packed_item(row, 2), 0),
            packed_int(packed_item(row, 3), 0), packed_int(packed_item(row, 4), 0)};
        known_put_topic(known, group,
                        (struct listed_topic){packed_bytes(packed_item(row, 0)), queues});
    }
}

enum load_result {
    LOADED,
    ABSENT,
    DAMAGED,
    UNUSABLE,
};

static enum load_result decode(struct bytes file, struct known *known, struct error *err)
{
    struct bytes content;
    if (!checksum_strip(file, &content))
        return DAMAGED;
    msgpack_unpacked root;
    if (!unpack_format(content, FILE_FORMAT, &root, err))
        return UNUSABLE;
    const msgpack_object *groups = packed_field(&root.data, "groups");
    for (size_t i = 0; i < packed_count(groups); i++)
        decode_group(packed_item(groups, i), known);
    msgpack_unpacked_destroy(&root);
    return LOADED;
}

static enum load_result load(const char *path, struct known *known, struct error *err)
{
    struct buffer content = {0};
    enum load_result result = UNUSABLE;
    if (file_read(path, FILE_MAX_BYTES, &content, err))
        result = decode(buffer_bytes(&content), known, err);
    else if (err->system_code == ENOENT)
        result = ABSENT;
    buffer_free(&content);
    return result;
}

static bool load_or_set_aside(struct known_file *file, struct error *err)
{
    enum load_result result = load(file->path, file->known, err);
    if (result == UNUSABLE)
        return error_context(err, "cannot use %s", file->path);
    if (result == DAMAGED && rename(file->path, file->damaged_path) != 0)
        return error_from_errno(err, errno, "cannot set aside %s, which is damaged", file->path);
    if (result != LOADED) {
        char *backup = text_format("%s.bak", file->path);
        file->job.unsaved = load(backup, file->known, err) == LOADED;
        free(backup);
    }
    if (file_exists(file->damaged_path)) {
        error_set(&file->damage,
                  "its file of known groups was damaged, so it may not know of a node or group "
                  "that is down; once 'gantry status' shows them all, delete %s",
                  file->damaged_path);
        log_error("%s", file->damage.text);
    }
    return true;
}

static void write_file(void *arg)
{
    struct known_file *file = arg;
    file->job.has_damaged_file = file_exists(file->damaged_path);
    if (!file->job.unsaved)
        return;
    TABLE_FOREACH (entry, &file->job.groups)
        if (((const struct buffer *)entry.value)->size == 0)
            free_encoded(table_remove(&file->job.groups, entry.key));
    struct buffer out = {0};
    pack_map(&out, 2);
    pack_int_field(&out, "version", FILE_FORMAT);
    pack_text(&out, BYTES("groups"));
    pack_array(&out, file->job.groups.count);
    TABLE_FOREACH (entry, &file->job.groups)
        buffer_add(&out, buffer_bytes(entry.value));
    checksum_append(&out, 0);

    char *copy = text_duplicate(file->path);
    file->job.unsaved =
        !folder_create(dirname(copy), &file->job.err) ||
        !file_replace_keeping_backup(file->path, buffer_bytes(&out), &file->job.err);
    file->job.size_bytes = out.size;
    free(copy);
    buffer_free(&out);
}

static void finish_save(void *arg)
{
    struct known_file *file = arg;
    bool failed = file->job.unsaved, failed_before = known_file_failure(file);
    file->failure = failed ? file->job.err : (struct error){0};
    if (failed) {
        error_context(&file->failure, "it cannot save which groups and nodes should exist");
        error_hint(&file->failure, "the folder of kvConfigPath must be writable and have room");
    }
    if (failed && !failed_before)
        log_error("%s", file->failure.text);
    if (!failed && failed_before)
        log_info("%s is saved again", file->path);
    if (!file->job.has_damaged_file)
        file->damage = (struct error){0};
    for (struct save_wait *wait; (wait = STAILQ_FIRST(&file->job.waits)); free(wait)) {
        STAILQ_REMOVE_HEAD(&file->job.waits, link);
        wait->done(wait->arg, failed ? &file->failure : NULL);
    }
    timer_once(file->timer,
               failed ? RETRY_MS : REST_MS + (int64_t)(file->job.size_bytes / SAVED_BYTES_PER_MS));
}

/* Gives the job what has changed, and the waits for that. */
static void take_changes(struct known_file *file)
{
    TABLE_FOREACH (name, &file->known->changed) {
        struct buffer *encoded = NEW(struct buffer);
        const struct known_group *group = known_group(file->known, name.key);
        if (group)
            encode_group(group, encoded);
        struct buffer *old = table_put(&file->job.groups, name.key, encoded);
        if (old)
            free_encoded(old);
    }
    table_clear(&file->known->changed, NULL);
    STAILQ_CONCAT(&file->job.waits, &file->waits);
}

static void start_save(struct known_file *file)
{
    file->busy = true;
    file->job.unsaved |= file->known->changed.count > 0;
    take_changes(file);
    workers_run(file->worker, write_file, finish_save, file);
}

static bool has_work(const struct known_file *file)
{
    return file->known->changed.count || file->job.unsaved || !STAILQ_EMPTY(&file->waits);
}

static void on_timer(void *arg)
{
    struct known_file *file = arg;
    bool rested = file->busy;
    file->busy = false;
    if (has_work(file) || !rested)
        start_save(file);
    else if (*file->damage.text) /* To see when the operator has deleted the damaged file. */
        timer_once(file->timer, RETRY_MS);
}

static void save_soon(void *arg)
{
    struct known_file *file = arg;
    if (!file->busy)
        timer_once(file->timer, 0);
}

static void free_file(struct known_file *file)
{
    table_clear(&file->job.groups, free_encoded);
    free(file->path);
    free(file->damaged_path);
    free(file);
}

struct known_file *known_file_open(struct loop *loop, const char *path, struct known *known,
                                   struct error *err)
{
    struct known_file *file = NEW(struct known_file);
    *file = (struct known_file){known, text_duplicate(path), text_format("%s.damaged", path)};
    STAILQ_INIT(&file->waits);
    STAILQ_INIT(&file->job.waits);
    if (!load_or_set_aside(file, err)) {
        free_file(file);
        return NULL;
    }
    take_changes(file);
    file->worker = workers_new(loop, "known-groups", 1);
    file->timer = timer_new(loop, on_timer, file);
    known->on_change = save_soon;
    known->arg = file;
    save_soon(file);
    return file;
}

void known_file_close(struct known_file *file)
{
    if (!file)
        return;
    file->known->on_change = NULL;
    workers_free(file->worker);
    file->job.unsaved |= file->known->changed.count > 0;
    take_changes(file);
    write_file(file);
    finish_save(file);
    timer_free(file->timer);
    free_file(file);
}

void known_file_when_saved(struct known_file *file,
                           void (*done)(void *arg, const struct error *err), void *arg)
{
    struct save_wait *wait = NEW(struct save_wait);
    *wait = (struct save_wait){done, arg};
    STAILQ_INSERT_TAIL(&file->waits, wait, link);
    save_soon(file);
}

const char *known_file_failure(const struct known_file *file)
{
    return *file->failure.text ? file->failure.text : NULL;
}

const char *known_file_trouble(const struct known_file *file)
{
    if (*file->failure.text)
        return file->failure.text;
    if (file->known->overflowed)
        return "it remembers as many groups or topics as it can; remove the groups that are gone "
               "for good with 'gantry broker forget'";
    return *file->damage.text ? file->damage.text : NULL;
}
