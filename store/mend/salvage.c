#include "store/mend/salvage.h"

#include <inttypes.h>

#include "common/log.h"
#include "common/memory.h"
#include "store/checkpoint/files.h"
#include "store/log/segment_file.h"
#include "store/log/tail.h"
#include "store/mend/layout.h"

#define STEP_BYTES (16U << 20)

struct salvage {
    struct store_folder folder;
    struct checkpoint_place place;
    struct name_list filled;
    struct commitlog *log;
    uint64_t end; /* Of all that is, or should be, in the log. */
    bool doubts_tail;
    struct workers *chores;
    struct mender *mender;
};

static struct mender_view view(void *arg)
{
    const struct salvage *salvage = arg;
    const struct checkpoint_place *place = &salvage->place;
    struct mender_view view = {.first = commitlog_first(salvage->log), .end = salvage->end};
    if (place->last_offset != NO_RECORD)
        view.last = (struct log_anchor){place->last_offset, place->applied, place->last_ms,
                                        place->last_fingerprint};
    return view;
}

static bool read_checkpoint(struct salvage *salvage, struct error *err)
{
    const struct store_folder *folder = &salvage->folder;
    struct loaded_checkpoint newest = {0};
    bool ok = checkpoints_find(folder->root, UINT64_MAX, &newest, err);
    salvage->place = newest.found ? newest.checkpoint.place
                                  : (struct checkpoint_place){.last_offset = NO_RECORD};
    buffer_free(&newest.bytes);
    return ok && ((!folder->apache_ran && (newest.found || folder->is_stamped)) ||
                  error_set(err, "Apache's broker ran last on %s", folder->root));
}

/* Past the synced marker, damage with nothing good after it is a torn tail, for recovery to drop.
 */
static void scan(struct salvage *salvage, uint64_t offset, uint64_t end)
{
    const struct checkpoint_place *place = &salvage->place;
    for (end = MIN_OF(end, salvage->end); offset < end; commitlog_shed_pages(salvage->log)) {
        struct log_damage damage;
        if (!log_pass_damage(salvage->log, &offset, MIN_OF(end, offset + STEP_BYTES), salvage->end,
                             &damage) ||
            (damage.offset >= place->synced && damage.next.end == 0))
            continue;
        mender_add(salvage->mender, &damage);
        salvage->doubts_tail |= damage.end + salvage->folder.was_open > place->applied;
    }
}

static bool find_damage(struct salvage *salvage, struct error *err)
{
    struct commitlog *log = salvage->log;
    const struct checkpoint_place *place = &salvage->place;
    uint64_t first = commitlog_first(log);
    uint64_t segment_bytes = commitlog_segment_bytes(log);
    if (!log_find_last_byte(log, MAX_OF(place->synced, first), &salvage->end, err))
        return false;
    salvage->end = MIN_OF(salvage->end, commitlog_files_end(log));
    for (size_t i = 0; i < salvage->filled.count; i++) {
        uint64_t base;
        if (!segment_parse_name(salvage->filled.names[i], &base) || base < first)
            continue;
        scan(salvage, base, base + segment_bytes);
        salvage->doubts_tail |= salvage->folder.was_open && base + segment_bytes > place->synced;
    }
    uint64_t last = MAX_OF(MIN_OF(place->last_offset, place->applied), first);
    scan(salvage, last - last % segment_bytes, UINT64_MAX);
    /* Then it was a rebuild of the queues that met damage, which may be anywhere. */
    if (salvage->filled.count == 0 && mender_is_at_rest(salvage->mender))
        scan(salvage, first, last);
    return !salvage->doubts_tail || salvage->folder.loss != NOTHING_LOST ||
           store_folder_mark_open(&salvage->folder, LOST_TORN_TAIL, err);
}

static bool open_log(struct salvage *salvage, uint64_t segment_bytes, struct error *err)
{
    const struct store_folder *folder = &salvage->folder;
    if (!layout_fill(folder, segment_bytes, salvage->place.synced, err) ||
        !layout_list_filled(folder->root, &salvage->filled, err))
        return false;
    salvage->log = commitlog_open(folder->commitlog, segment_bytes, false, err);
    if (salvage->log)
        commitlog_set_crc_from(salvage->log, checkpoint_crc_from(&salvage->place));
    return salvage->log != NULL;
}

struct salvage *salvage_open(struct loop *loop, const struct store_settings *settings,
                             struct error *err)
{
    struct salvage *salvage = NEW(struct salvage);
    if (store_folder_open(&salvage->folder, settings, err) && read_checkpoint(salvage, err) &&
        open_log(salvage, (uint64_t)settings->segment_bytes, err)) {
        salvage->chores = workers_new(loop, "store-chores", 1);
        salvage->mender = mender_new(loop, (struct mender_owner){.log = salvage->log,
                                                                 .root = salvage->folder.root,
                                                                 .chores = salvage->chores,
                                                                 .view = view,
                                                                 .arg = salvage});
        if (find_damage(salvage, err))
            return salvage;
    }
    salvage_free(salvage);
    return NULL;
}

struct mender *salvage_mender(const struct salvage *salvage)
{
    return salvage->mender;
}

const char *salvage_root(const struct salvage *salvage)
{
    return salvage->folder.root;
}

bool salvage_doubts_tail(const struct salvage *salvage)
{
    return salvage->doubts_tail;
}

static void end_chores(struct salvage *salvage)
{
    if (salvage->chores) {
        mender_stop(salvage->mender);
        workers_free(salvage->chores);
    }
    salvage->chores = NULL;
}

/* Someone may have deleted them for space, and no replica has them: the log starts after them. */
static bool drop_lost_start(struct salvage *salvage, struct error *err)
{
    struct commitlog *log = salvage->log;
    uint64_t segment_bytes = commitlog_segment_bytes(log);
    uint64_t last = MIN_OF(salvage->place.last_offset, salvage->place.applied);
    for (uint64_t base; (base = commitlog_first(log)) + segment_bytes <= last;) {
        const struct log_damage *damage = mender_damage_at(salvage->mender, base);
        if (!damage || damage->end < base + segment_bytes || !log_segment_is_empty(log, base))
            break;
        log_error("the log from offset %" PRIu64 " to %" PRIu64 " is lost, and counts as expired",
                  base, damage->end);
        if (!layout_note(salvage->folder.root, damage->end, segment_bytes, err) ||
            !commitlog_delete_first(log, err))
            return false;
    }
    return true;
}

static bool give_up_lost_end(struct salvage *salvage, bool *has_changed, struct error *err)
{
    const struct checkpoint_place *place = &salvage->place;
    struct error why;
    if (place->applied < commitlog_first(salvage->log))
        return true;
    uint64_t end = log_check(salvage->log, place->applied, place->synced, &why);
    const struct log_damage *last = mender_damage_at(salvage->mender, place->synced - 1);
    if (end >= place->synced || end < place->parts_end || !last || last->next.end > 0)
        return true;
    log_warn("the log now ends at offset %" PRIu64 "; replication will bring the rest", end);
    *has_changed = true;
    return checkpoints_cut(salvage->folder.root, end, err);
}

bool salvage_finish(struct salvage *salvage, bool has_replicas, bool *has_changed,
                    struct error *err)
{
    end_chores(salvage);
    *has_changed = salvage->filled.count > 0 || mender_stats(salvage->mender)->repairs > 0;
    return (!has_replicas || give_up_lost_end(salvage, has_changed, err)) &&
           (salvage->filled.count == 0 || drop_lost_start(salvage, err)) &&
           layout_end_filling(salvage->folder.root, err);
}

void salvage_free(struct salvage *salvage)
{
    end_chores(salvage);
    if (salvage->mender)
        mender_free(salvage->mender);
    commitlog_free(salvage->log);
    name_list_free(&salvage->filled);
    store_folder_close(&salvage->folder);
    free(salvage);
}
