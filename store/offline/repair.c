#include "store/offline/repair.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"
#include "store/checkpoint/files.h"
#include "store/log/damage.h"
#include "store/log/segment_file.h"
#include "store/log/tail.h"

#define FILLER_MIN_BYTES (RECORD_MIN_BYTES + sizeof FILLER_TOPIC - 1 + RECORD_CRC_BYTES)
/* How far on either side of the damage a replica must agree. */
#define AGREEMENT_BYTES 4096

struct repair_session {
    const struct repair *repair;
    struct stopped_store store;
    char *kept; /* The quarantine folder for whole files. */
    struct damage damage;
};

__attribute__((format(printf, 2, 3))) static void tell(const struct repair_session *session,
                                                       const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    session->repair->changed(session->repair->arg, text);
}

/* move is rename or link. An earlier copy stands, as it is the one from before any change. */
static bool keep(struct repair_session *session, const char *path,
                 int (*move)(const char *, const char *), struct error *err)
{
    if (!file_exists(path))
        return true;
    if (!session->kept)
        session->kept = quarantine_path(session->store.folder.root, 0);
    char *target = text_format("%s%s", session->kept, strrchr(path, '/'));
    bool ok = folder_create(session->kept, err) &&
              (move(path, target) == 0 || (move == link && errno == EEXIST) ||
               error_from_errno(err, errno, "cannot keep %s as %s", path, target)) &&
              folder_sync(session->kept, err);
    free(target);
    return ok;
}

static bool keep_checkpoint(void *session, const char *path, struct error *err)
{
    return keep(session, path, link, err);
}

static bool set_aside_if_damaged(void *arg, const char *path, struct error *err)
{
    struct repair_session *session = arg;
    struct loaded_checkpoint loaded = {0};
    bool ok = checkpoint_read(path, &loaded, err);
    buffer_free(&loaded.bytes);
    if (ok || err->system_code != CAUSE_DAMAGED)
        return ok;
    if (!keep(session, path, rename, err))
        return false;
    tell(session, "Moved the damaged %s to %s", path, session->kept);
    return true;
}

static bool fill_out(struct repair_session *session, uint64_t base, uint64_t size,
                     struct error *err)
{
    const char *folder = session->store.folder.commitlog;
    uint64_t old_size = segment_file_size(folder, base);
    if (old_size >= size)
        return true;
    char *path = segment_path(folder, base);
    bool ok = old_size == 0 ? file_replace(path, BYTES(""), err) : true;
    ok = ok && (truncate(path, (off_t)size) == 0 ||
                error_from_errno(err, errno, "cannot lengthen %s", path));
    if (ok)
        tell(session, "Filled %s with zeros from byte %" PRIu64, path, old_size);
    free(path);
    return ok;
}

/* Turns short and missing segments into damage within whole ones. */
static bool fill_out_segments(struct repair_session *session, struct error *err)
{
    const char *folder = session->store.folder.commitlog;
    const struct stopped_store *replica = session->repair->replica;
    uint64_t size = replica ? commitlog_segment_bytes(replica->log) : 0;
    uint64_t own_size = 0;
    uint64_t first = UINT64_MAX;
    uint64_t last = 0;
    struct name_list list;
    bool ok = folder_list(folder, &list, err);
    for (size_t i = 0; i < list.count; i++) {
        uint64_t base;
        if (!segment_parse_name(list.names[i], &base))
            continue;
        own_size = MAX_OF(own_size, segment_file_size(folder, base));
        first = MIN_OF(first, base);
        last = base;
        ok = ok && (size == 0 || (base % size == 0 && own_size <= size) ||
                    error_set(err, "the replica has segments of another size"));
    }
    name_list_free(&list);
    size = size ? size : own_size;
    for (uint64_t base = first; ok && size > 0 && last % size == 0 && base <= last; base += size)
        ok = fill_out(session, base, size, err);
    return ok;
}

static bool overwrite(struct repair_session *session, uint64_t offset, struct bytes bytes,
                      struct error *err)
{
    struct commitlog *log = session->store.log;
    if (offset == commitlog_files_end(log) && !commitlog_reserve(log, offset, err))
        return false;
    commitlog_set_end(log, commitlog_files_end(log));
    if (!log_quarantine(log, session->store.folder.root, offset, offset + bytes.size, UINT64_MAX,
                        err))
        return false;
    struct segment *segment = commitlog_pin(log, offset);
    bool ok = file_write_at(segment->fd, segment->path, bytes, offset - segment->base, err) &&
              segment_sync(segment, err);
    segment_unpin(segment);
    return ok;
}

/* Compares what both hold of the range. */
static bool logs_agree(struct commitlog *ours, struct commitlog *theirs, uint64_t from,
                       uint64_t end)
{
    bool agree = true;
    from = MAX_OF(from, MAX_OF(commitlog_first(ours), commitlog_first(theirs)));
    while (agree && from < end) {
        struct slice a = {0};
        struct slice b = {0};
        if (commitlog_slice(ours, from, end - from, &a) &&
            commitlog_slice(theirs, from, end - from, &b))
            agree = bytes_equal(a.bytes, b.bytes);
        from = b.bytes.size ? from + b.bytes.size : end;
        slice_release(&a);
        slice_release(&b);
    }
    return agree;
}

static bool replica_shares_history(const struct repair_session *session)
{
    struct commitlog *ours = session->store.log;
    struct commitlog *theirs = session->repair->replica->log;
    const struct damage *damage = &session->damage;
    struct error ignored;
    uint64_t before = damage->offset - MIN_OF(damage->offset, AGREEMENT_BYTES);
    uint64_t after = MIN_OF(damage->end + AGREEMENT_BYTES, session->store.synced);
    after = MIN_OF(after, log_check(ours, damage->end, after, &ignored));
    after = MIN_OF(after, log_check(theirs, damage->end, after, &ignored));
    return logs_agree(ours, theirs, before, damage->offset) &&
           logs_agree(ours, theirs, damage->end, after);
}

static bool copy_from_replica(struct repair_session *session, struct error *err)
{
    struct commitlog *theirs = session->repair->replica->log;
    const struct damage *damage = &session->damage;
    uint64_t end = log_check(theirs, damage->offset, damage->end, err);
    if (end < damage->end) {
        commitlog_error_at(theirs, end, err);
        return error_context(err, "the replica has no good copy");
    }
    if (!replica_shares_history(session))
        return error_set(err, "the replica's log differs from this one around offset %" PRIu64,
                         damage->offset);
    struct slice good;
    INVARIANT(commitlog_slice(theirs, damage->offset, end - damage->offset, &good));
    bool ok = overwrite(session, damage->offset, good.bytes, err);
    slice_release(&good);
    if (ok)
        tell(session, "Copied log offsets %" PRIu64 " to %" PRIu64 " from the replica",
             damage->offset, end);
    return ok;
}

static bool cut_at_damage(struct repair_session *session, struct error *err)
{
    struct stopped_store *store = &session->store;
    const char *root = store->folder.root;
    uint64_t offset = session->damage.offset;
    uint64_t files_end = commitlog_files_end(store->log);
    if (!store_folder_mark_open(&store->folder, LOST_SYNCED_BYTES, err) ||
        !checkpoints_visit(root, keep_checkpoint, session, err) ||
        !log_quarantine(store->log, root, offset, files_end, offset + 1, err) ||
        !checkpoints_cut(root, offset, err) || !commitlog_cut(store->log, offset, err))
        return false;
    store->synced = offset;
    tell(session, "Cut the log at offset %" PRIu64 ", and kept the rest under %s/quarantine",
         offset, root);
    return true;
}

/* No checkpoint may start from, or know its log by, a record that is gone. */
static bool move_out_of_damage(void *arg, const char *path, struct error *err)
{
    struct repair_session *session = arg;
    const struct damage *damage = &session->damage;
    struct loaded_checkpoint loaded = {0};
    bool ok = checkpoint_read(path, &loaded, err);
    struct checkpoint_place *place = &loaded.checkpoint.place;
    if (ok && place->applied > damage->offset && place->last_offset < damage->end) {
        place->last_offset = NO_RECORD;
        place->applied = MAX_OF(place->applied, damage->end);
        place->parts_end = MAX_OF(place->parts_end, place->applied);
        place->synced = MAX_OF(place->synced, place->applied);
        ok = keep(session, path, link, err) && checkpoint_write(path, &loaded.checkpoint, err);
    }
    buffer_free(&loaded.bytes);
    return ok;
}

/* They point into the filler. The next start rebuilds them. */
static bool set_derived_files_aside(struct repair_session *session, struct error *err)
{
    static const char *const names[] = {"consumequeue", "indexCheckpoint", "index"};
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(names); i++) {
        char *path = text_format("%s/%s", session->store.folder.root, names[i]);
        ok = keep(session, path, rename, err);
        free(path);
    }
    return ok && folder_sync(session->store.folder.root, err);
}

/* A rolled-back record belongs to no queue, for Apache's broker too. */
static void make_filler(const struct repair_session *session, size_t size, uint8_t *out)
{
    const struct damage *damage = &session->damage;
    struct commitlog *log = session->store.log;
    if (damage->end % commitlog_segment_bytes(log) == 0) {
        store_be32(out, (uint32_t)size);
        store_be32(out + 4, RECORD_BLANK_MAGIC);
        return;
    }
    uint8_t *zeros = allocate_zeroed(1, size);
    int64_t next_ms = log_time_at(log, damage->end);
    struct record filler = {.topic = BYTES(FILLER_TOPIC),
                            .sys_flag = SYS_TRANSACTION_ROLLBACK,
                            .body = {zeros, size - FILLER_MIN_BYTES},
                            .offset = damage->offset,
                            .store_ms = MAX_OF(next_ms, 0)};
    record_encode(&filler, out);
    free(zeros);
}

static bool blank_out(struct repair_session *session, struct error *err)
{
    const struct damage *damage = &session->damage;
    const struct store_folder *folder = &session->store.folder;
    size_t size = damage->end - damage->offset;
    if (size < FILLER_MIN_BYTES && damage->end % commitlog_segment_bytes(session->store.log) != 0)
        return error_set(err, "%s; that is too short to blank out", damage->why.text);
    uint8_t *filler = allocate_zeroed(1, size);
    make_filler(session, size, filler);
    bool ok = store_folder_mark_open(folder, LOST_SYNCED_BYTES, err) &&
              set_derived_files_aside(session, err) &&
              checkpoints_visit(folder->root, move_out_of_damage, session, err) &&
              overwrite(session, damage->offset, (struct bytes){filler, size}, err);
    free(filler);
    if (ok)
        tell(session, "Gave up the records from log offset %" PRIu64 " to %" PRIu64, damage->offset,
             damage->end);
    return ok;
}

static bool treat_damage(struct repair_session *session, struct error *err)
{
    switch (session->repair->remedy) {
    case REMEDY_COPY:
        return copy_from_replica(session, err);
    case REMEDY_CUT:
        return cut_at_damage(session, err);
    case REMEDY_BLANK:
        return blank_out(session, err);
    case REMEDY_NONE:
        break;
    }
    *err = session->damage.why;
    err->system_code = CAUSE_DAMAGED;
    return false;
}

bool repair_store(const char *root, const char *commitlog, const struct repair *repair,
                  struct error *err)
{
    struct repair_session session = {.repair = repair};
    struct stopped_store *store = &session.store;
    bool ok = stopped_store_find(store, root, commitlog, true, err) &&
              checkpoints_visit(root, set_aside_if_damaged, &session, err) &&
              (repair->remedy == REMEDY_NONE || fill_out_segments(&session, err)) &&
              stopped_store_open_log(store, err);
    for (uint64_t offset = ok ? commitlog_first(store->log) : 0;
         ok && stopped_store_next_damage(store, &offset, &session.damage);)
        ok = treat_damage(&session, err);
    stopped_store_close(store);
    free(session.kept);
    return ok;
}
