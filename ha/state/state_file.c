#include "ha/state/state_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/checksum.h"
#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/workers.h"
#include "common/random.h"
#include "ha/codec.h"

#define MAX_FILE_BYTES 65536
#define ID_BYTES 80
#define PEERS_BYTES 4096

/* The file is a msgpack map of this, then its CRC-32. */
struct state_content {
    struct saved_state saved;
    char boot_id[ID_BYTES];
    char record_store[ID_BYTES];
    bool recovering; /* Recovery may have dropped a tail that the saved state does not reflect. */
    bool lost_bytes;
    bool doubts_tail;
    char peers[PEERS_BYTES];
};

struct state_file {
    char *path;
    struct workers *worker;
    struct state_content content;
    char boot_id[ID_BYTES];
    bool interrupted; /* The last run ended between its recovery and its first save. */
    bool faulted;
};

struct save_job {
    const char *path;
    struct state_content content;
    bool ok;
    struct error err;
    store_done done;
    void *arg;
};

/* Written second, and a save counts only after both. So either holds all that was promised. */
static char *twin_path(const char *path)
{
    return text_format("%s.bak", path);
}

/* A full disk has no room for a new file, and while one copy is torn the other is whole. */
static bool write_copy(const char *path, struct bytes bytes, struct error *err)
{
    if (file_replace(path, bytes, err))
        return true;
    int fd = err->system_code == ENOSPC ? open(path, O_WRONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    bool ok = file_write_at(fd, path, bytes, 0, err) &&
              ((ftruncate(fd, (off_t)bytes.size) == 0 && fsync(fd) == 0) ||
               error_from_errno(err, errno, "cannot write %s", path));
    close(fd);
    return ok;
}

static bool write_content(const char *path, const struct state_content *content, struct error *err)
{
    const struct saved_state *saved = &content->saved;
    struct buffer out = {0};
    pack_map(&out, 20);
    pack_format_version(&out);
    pack_unsigned_field(&out, "node_id", saved->node_id);
    pack_unsigned_field(&out, "incarnation", saved->incarnation);
    pack_unsigned_field(&out, "group_id", saved->group_id);
    pack_epoch_field(&out, "promised", saved->promised);
    pack_unsigned_field(&out, "copies", saved->copies);
    pack_mark_field(&out, "confirmed", saved->confirmed);
    pack_unsigned_field(&out, "replaces", saved->replaces);
    pack_bool_field(&out, "led", saved->led);
    pack_bool_field(&out, "configured_master", saved->configured_master);
    pack_bool_field(&out, "acked_unsynced", saved->acked_unsynced);
    pack_bool_field(&out, "has_log", saved->has_log);
    pack_bool_field(&out, "suspect", saved->suspect);
    pack_bool_field(&out, "apache_ran", saved->apache_ran);
    pack_text_field(&out, "boot_id", bytes_of(content->boot_id));
    pack_text_field(&out, "record_store", bytes_of(content->record_store));
    pack_bool_field(&out, "recovering", content->recovering);
    pack_bool_field(&out, "lost_bytes", content->lost_bytes);
    pack_bool_field(&out, "doubts_tail", content->doubts_tail);
    pack_text_field(&out, "peers", bytes_of(content->peers));
    checksum_append(&out, 0);
    char *twin = twin_path(path);
    bool ok =
        write_copy(path, buffer_bytes(&out), err) && write_copy(twin, buffer_bytes(&out), err);
    free(twin);
    buffer_free(&out);
    return ok;
}

static bool decode(struct bytes input, struct state_content *content, struct error *err)
{
    struct bytes body;
    if (!checksum_strip(input, &body)) {
        error_set(err, "it is damaged");
        err->system_code = CAUSE_DAMAGED;
        return false;
    }
    msgpack_unpacked unpacked;
    if (!unpack_versioned(body, &unpacked, err))
        return false;
    const msgpack_object *map = &unpacked.data;
    content->saved = (struct saved_state){
        .node_id = packed_unsigned_field(map, "node_id"),
        .incarnation = packed_unsigned_field(map, "incarnation"),
        .group_id = packed_unsigned_field(map, "group_id"),
        .promised = packed_epoch_field(map, "promised"),
        .copies = (uint32_t)packed_unsigned_field(map, "copies"),
        .confirmed = packed_mark_field(map, "confirmed"),
        .replaces = packed_unsigned_field(map, "replaces"),
        .led = packed_bool_field(map, "led", false),
        .configured_master = packed_bool_field(map, "configured_master", false),
        .acked_unsynced = packed_bool_field(map, "acked_unsynced", false),
        .has_log = packed_bool_field(map, "has_log", false),
        .suspect = packed_bool_field(map, "suspect", false),
        .apache_ran = packed_bool_field(map, "apache_ran", false),
    };
    packed_copy_text(map, "boot_id", content->boot_id, ID_BYTES);
    packed_copy_text(map, "record_store", content->record_store, ID_BYTES);
    content->recovering = packed_bool_field(map, "recovering", false);
    content->lost_bytes = packed_bool_field(map, "lost_bytes", false);
    content->doubts_tail = packed_bool_field(map, "doubts_tail", false);
    packed_copy_text(map, "peers", content->peers, PEERS_BYTES);
    msgpack_unpacked_destroy(&unpacked);
    return true;
}

static bool read_copy(const char *path, struct state_content *content, struct error *err)
{
    struct buffer input = {0};
    bool ok =
        file_read(path, MAX_FILE_BYTES, &input, err) &&
        (decode(buffer_bytes(&input), content, err) || error_context(err, "cannot read %s", path));
    buffer_free(&input);
    return ok;
}

static bool is_damage(const struct error *err)
{
    return err->system_code == CAUSE_DAMAGED || err->system_code == EIO ||
           err->system_code == EFBIG;
}

/* Removing the file is how an operator makes a node join as a new one, so its twin stays unread. */
static bool read_content(const char *path, struct state_content *content, struct error *err)
{
    if (read_copy(path, content, err) || err->system_code == ENOENT)
        return true;
    if (!is_damage(err))
        return false;
    char *twin = twin_path(path);
    log_warn("%s; trying %s", err->text, twin);
    bool ok = read_copy(twin, content, err);
    free(twin);
    if (ok || (!is_damage(err) && err->system_code != ENOENT))
        return ok;
    log_warn("%s; this node joins its group as a new one", err->text);
    return true;
}

/* Stays empty where the kernel does not tell, which then counts as a reboot. */
static void read_boot_id(char out[ID_BYTES])
{
    struct buffer input = {0};
    struct error err;
    if (file_read("/proc/sys/kernel/random/boot_id", ID_BYTES, &input, &err)) {
        struct bytes id = bytes_trim(buffer_bytes(&input));
        snprintf(out, ID_BYTES, "%.*s", BYTES_ARG(id));
    }
    buffer_free(&input);
}

/* Only a member of a group in controller mode is elected on the strength of its saved state. */
static bool mark_recovering(struct state_file *file, struct error *err)
{
    file->interrupted = file->content.recovering;
    if (file->interrupted || file->content.saved.group_id == 0)
        return true;
    file->content.recovering = true;
    return write_content(file->path, &file->content, err);
}

struct state_file *state_file_open(struct loop *loop, const char *folder, struct error *err)
{
    struct state_file *file = NEW(struct state_file);
    file->path = text_format("%s/replica.state", folder);
    file->worker = workers_new(loop, "ha-state", 1);
    read_boot_id(file->boot_id);
    if (read_content(file->path, &file->content, err) && mark_recovering(file, err))
        return file;
    state_file_close(file);
    return NULL;
}

void state_file_close(struct state_file *file)
{
    workers_free(file->worker);
    free(file->path);
    free(file);
}

const struct saved_state *state_file_saved(const struct state_file *file)
{
    return &file->content.saved;
}

bool state_file_note_apache_ran(struct state_file *file, struct error *err)
{
    file->content.saved.apache_ran = true;
    return write_content(file->path, &file->content, err);
}

bool state_file_boot_facts(struct state_file *file, struct store *store, struct boot_facts *facts,
                           struct error *err)
{
    struct store_recovery found = store_recovery(store);
    struct state_content *content = &file->content;
    *facts = (struct boot_facts){
        .seed = random_id(),
        /* A start that failed after recovery has removed the abort marker. */
        .clean_stop = !found.unclean && !file->interrupted,
        .rebooted = !*file->boot_id || strcmp(file->boot_id, content->boot_id) != 0,
        .lost_bytes = found.lost_bytes || content->lost_bytes,
        .torn_tail = found.tail_dropped || file->interrupted,
    };
    /* A torn write and damage to an acknowledged record look alike. */
    if (facts->torn_tail && !state_file_doubt_tail(file, err))
        return false;
    if (!found.lost_bytes)
        return true;
    content->lost_bytes = true;
    return write_content(file->path, content, err);
}

static void run_save(void *arg)
{
    struct save_job *job = arg;
    job->ok = write_content(job->path, &job->content, &job->err);
}

static void finish_save(void *arg)
{
    struct save_job *job = arg;
    job->done(job->arg, job->ok ? NULL : &job->err);
    free(job);
}

static void start_save(struct state_file *file, store_done done, void *arg)
{
    struct save_job *job = NEW(struct save_job);
    *job =
        (struct save_job){.path = file->path, .content = file->content, .done = done, .arg = arg};
    workers_run(file->worker, run_save, finish_save, job);
}

void state_file_save(struct state_file *file, const struct saved_state *saved, store_done done,
                     void *arg)
{
    file->content.saved = *saved;
    file->content.recovering = false;
    file->content.lost_bytes = file->faulted;
    memcpy(file->content.boot_id, file->boot_id, ID_BYTES);
    start_save(file, done, arg);
}

static void log_failure(void *arg, const struct error *err)
{
    (void)arg;
    if (err)
        log_warn("the storage fault is not on record for the next start: %s", err->text);
}

void state_file_note_fault(struct state_file *file)
{
    file->faulted = true;
    file->content.lost_bytes = true;
    start_save(file, log_failure, NULL);
}

const char *state_file_record_store(const struct state_file *file)
{
    return file->content.record_store;
}

void state_file_pin_record_store(struct state_file *file, struct bytes name)
{
    snprintf(file->content.record_store, ID_BYTES, "%.*s", BYTES_ARG(name));
}

const char *state_file_peers(const struct state_file *file)
{
    return file->content.peers;
}

static void log_unsaved_peers(void *arg, const struct error *err)
{
    (void)arg;
    if (err)
        log_warn("the list of replicas is not on record for the next start: %s", err->text);
}

void state_file_note_peers(struct state_file *file, struct bytes peers)
{
    struct state_content *content = &file->content;
    while (peers.size >= PEERS_BYTES || (peers.size > 0 && peers.data[peers.size - 1] != ';'))
        peers.size--;
    if (!content->doubts_tail && bytes_equal(peers, bytes_of(content->peers)))
        return;
    content->doubts_tail = false;
    snprintf(content->peers, PEERS_BYTES, "%.*s", (int)peers.size,
             peers.size ? (const char *)peers.data : "");
    start_save(file, log_unsaved_peers, NULL);
}

bool state_file_doubt_tail(struct state_file *file, struct error *err)
{
    if (!*file->content.peers)
        return true;
    file->content.doubts_tail = true;
    return write_content(file->path, &file->content, err);
}

bool state_file_doubts_tail(const struct state_file *file)
{
    return file->content.doubts_tail;
}
