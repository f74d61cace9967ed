#include "store/repair/damaged_store.h"

#include <inttypes.h>

#include "common/log.h"
#include "common/memory.h"
#include "store/checkpoint/files.h"
#include "store/log/segment_file.h"
#include "store/log/tail.h"
#include "store/repair/layout.h"

#define STEP_BYTES (16U << 20)

struct damaged_store {
    struct store_folder folder;
    struct checkpoint_place place;
    struct name_list filled;
    struct commitlog *log;
    uint64_t end; /* Of all that is, or should be, in the log. */
    bool doubts_tail;
    struct workers *chores;
    struct repairer *repairer;
};

static struct repairer_view view(void *arg)
{
    const struct damaged_store *damaged_store = arg;
    const struct checkpoint_place *place = &damaged_store->place;
    struct repairer_view view = {.first = commitlog_first(damaged_store->log),
                                 .end = damaged_store->end};
    if (place->last_offset != NO_RECORD)
        view.last = (struct log_anchor){place->last_offset, place->applied, place->last_ms,
                                        place->last_fingerprint};
    return view;
}

static bool read_checkpoint(struct damaged_store *damaged_store, struct error *err)
{
    const struct store_folder *folder = &damaged_store->folder;
    struct loaded_checkpoint newest = {0};
    bool ok = checkpoints_find(folder->root, UINT64_MAX, &newest, err);
    damaged_store->place = newest.found ? newest.checkpoint.place
                                        : (struct checkpoint_place){.last_offset = NO_RECORD};
    buffer_free(&newest.bytes);
    return ok && ((!folder->apache_ran && (newest.found || folder->is_stamped)) ||
                  error_set(err, "Apache's broker ran last on %s", folder->root));
}

/* Past the synced marker, damage with nothing good after it is a torn tail, for recovery to drop.
 */
static void scan(struct damaged_store *damaged_store, uint64_t offset, uint64_t end)
{
    const struct checkpoint_place *place = &damaged_store->place;
    for (end = MIN_OF(end, damaged_store->end); offset < end;
         commitlog_shed_pages(damaged_store->log)) {
        struct log_damage damage;
        if (!log_pass_damage(damaged_store->log, &offset, MIN_OF(end, offset + STEP_BYTES),
                             damaged_store->end, &damage) ||
            (damage.offset >= place->synced && damage.next.end == 0))
            continue;
        repairer_add(damaged_store->repairer, &damage);
        damaged_store->doubts_tail |= damage.end + damaged_store->folder.was_open > place->applied;
    }
}

static bool find_damage(struct damaged_store *damaged_store, struct error *err)
{
    struct commitlog *log = damaged_store->log;
    const struct checkpoint_place *place = &damaged_store->place;
    uint64_t first = commitlog_first(log);
    uint64_t segment_bytes = commitlog_segment_bytes(log);
    if (!log_find_last_byte(log, MAX_OF(place->synced, first), &damaged_store->end, err))
        return false;
    damaged_store->end = MIN_OF(damaged_store->end, commitlog_files_end(log));
    for (size_t i = 0; i < damaged_store->filled.count; i++) {
        uint64_t base;
        if (!segment_parse_name(damaged_store->filled.names[i], &base) || base < first)
            continue;
        scan(damaged_store, base, base + segment_bytes);
        damaged_store->doubts_tail |=
            damaged_store->folder.was_open && base + segment_bytes > place->synced;
    }
    uint64_t last = MAX_OF(MIN_OF(place->last_offset, place->applied), first);
    scan(damaged_store, last - last % segment_bytes, UINT64_MAX);
    /* Then it was a rebuild of the queues that met damage, which may be anywhere. */
    if (damaged_store->filled.count == 0 && repairer_is_at_rest(damaged_store->repairer))
        scan(damaged_store, first, last);
    return !damaged_store->doubts_tail || damaged_store->folder.loss != NOTHING_LOST ||
           store_folder_mark_open(&damaged_store->folder, LOST_TORN_TAIL, err);
}

static bool open_log(struct damaged_store *damaged_store, uint64_t segment_bytes, struct error *err)
{
    const struct store_folder *folder = &damaged_store->folder;
    if (!layout_fill(folder, segment_bytes, damaged_store->place.synced, err) ||
        !layout_list_filled(folder->root, &damaged_store->filled, err))
        return false;
    damaged_store->log = commitlog_open(folder->commitlog, segment_bytes, false, err);
    if (damaged_store->log)
        commitlog_set_crc_from(damaged_store->log, checkpoint_crc_from(&damaged_store->place));
    return damaged_store->log != NULL;
}

struct damaged_store *damaged_store_open(struct loop *loop, const struct store_settings *settings,
                                         struct error *err)
{
    struct damaged_store *damaged_store = NEW(struct damaged_store);
    if (store_folder_open(&damaged_store->folder, settings, err) &&
        read_checkpoint(damaged_store, err) &&
        open_log(damaged_store, (uint64_t)settings->segment_bytes, err)) {
        damaged_store->chores = workers_new(loop, "store-chores", 1);
        damaged_store->repairer =
            repairer_new(loop, (struct repairer_owner){.log = damaged_store->log,
                                                       .root = damaged_store->folder.root,
                                                       .chores = damaged_store->chores,
                                                       .view = view,
                                                       .arg = damaged_store});
        if (find_damage(damaged_store, err))
            return damaged_store;
    }
    damaged_store_free(damaged_store);
    return NULL;
}

struct repairer *damaged_store_repairer(const struct damaged_store *damaged_store)
{
    return damaged_store->repairer;
}

const char *damaged_store_root(const struct damaged_store *damaged_store)
{
    return damaged_store->folder.root;
}

bool damaged_store_doubts_tail(const struct damaged_store *damaged_store)
{
    return damaged_store->doubts_tail;
}

static void end_chores(struct damaged_store *damaged_store)
{
    if (damaged_store->chores) {
        repairer_stop(damaged_store->repairer);
        workers_free(damaged_store->chores);
    }
    damaged_store->chores = NULL;
}

/* Someone may have deleted them for space, and no replica has them: the log starts after them. */
static bool drop_lost_start(struct damaged_store *damaged_store, struct error *err)
{
    struct commitlog *log = damaged_store->log;
    uint64_t segment_bytes = commitlog_segment_bytes(log);
    uint64_t last = MIN_OF(damaged_store->place.last_offset, damaged_store->place.applied);
    for (uint64_t base; (base = commitlog_first(log)) + segment_bytes <= last;) {
        const struct log_damage *damage = repairer_damage_at(damaged_store->repairer, base);
        if (!damage || damage->end < base + segment_bytes || !log_segment_is_empty(log, base))
            break;
        log_error("the log from offset %" PRIu64 " to %" PRIu64 " is lost, and counts as expired",
                  base, damage->end);
        if (!layout_note(damaged_store->folder.root, damage->end, segment_bytes, err) ||
            !commitlog_delete_first(log, err))
            return false;
    }
    return true;
}

static bool give_up_lost_end(struct damaged_store *damaged_store, bool *has_changed,
                             struct error *err)
{
    const struct checkpoint_place *place = &damaged_store->place;
    struct error why;
    if (place->applied < commitlog_first(damaged_store->log))
        return true;
    uint64_t end = log_check(damaged_store->log, place->applied, place->synced, &why);
    const struct log_damage *last = repairer_damage_at(damaged_store->repairer, place->synced - 1);
    if (end >= place->synced || end < place->parts_end || !last || last->next.end > 0)
        return true;
    log_warn("the log now ends at offset %" PRIu64 "; replication will bring the rest", end);
    *has_changed = true;
    return checkpoints_cut(damaged_store->folder.root, end, err);
}

bool damaged_store_finish(struct damaged_store *damaged_store, bool has_replicas, bool *has_changed,
                          struct error *err)
{
    end_chores(damaged_store);
    *has_changed =
        damaged_store->filled.count > 0 || repairer_stats(damaged_store->repairer)->repairs > 0;
    return (!has_replicas || give_up_lost_end(damaged_store, has_changed, err)) &&
           (damaged_store->filled.count == 0 || drop_lost_start(damaged_store, err)) &&
           layout_end_filling(damaged_store->folder.root, err);
}

void damaged_store_free(struct damaged_store *damaged_store)
{
    end_chores(damaged_store);
    if (damaged_store->repairer)
        repairer_free(damaged_store->repairer);
    commitlog_free(damaged_store->log);
    name_list_free(&damaged_store->filled);
    store_folder_close(&damaged_store->folder);
    free(damaged_store);
}
