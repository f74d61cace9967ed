/* The loop's side of the index. Its one thread runs jobs in order, and owns the catalog. */
#include "store/index/key_index.h"

#include <stdatomic.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/workers.h"
#include "store/index/catalog.h"

#define BATCH_WAIT_MS 20
#define RETRY_WAIT_MS 5000
/* A save writes every touched page of slots, and a crash only costs indexing that stretch again. */
#define SAVE_WHEN_IDLE_MS 2000
#define SAVE_WHEN_BUSY_MS 30000
/* Other jobs get their turn after this much log, and this much without a key is worth a save. */
#define STEP_BYTES ((uint64_t)64 << 20)

struct key_index {
    struct loop *loop;
    bool is_enabled;
    struct workers *thread; /* Started by the first job. */
    struct timer *timer;
    uint64_t applied_end;
    bool is_due; /* A step is under way, or the timer will start one soon. */
    bool is_stepping;
    bool is_failing;
    _Atomic int64_t synced_ms;

    /* The thread's own. */
    struct catalog catalog;
    bool must_reload;    /* After a failure, memory may be ahead of the files. */
    uint64_t reload_end; /* The log's end at start-up, until a load has cut the files there. */
    int64_t last_key_ms;
    int64_t last_save_ms;
};

struct index_job {
    struct key_index *index;
    uint64_t offset;
    bool ok;
    struct error err;

    uint64_t indexed_end;
    bool has_unsaved_keys;

    struct reclaimer *reclaimer;
    uint64_t audited_bytes;
    void (*audited)(void *arg, uint64_t bytes);
    void (*cut)(void *arg, const struct error *err);
    void (*found)(void *arg, struct key_matches *matches, const struct error *err);
    void *arg;
    struct key_query query;
    struct key_matches matches;
};

static struct index_job *new_job(struct key_index *index, uint64_t offset, size_t extra_bytes)
{
    struct index_job *job = allocate_zeroed(1, sizeof *job + extra_bytes);
    job->index = index;
    job->offset = offset;
    return job;
}

static void start_job(struct index_job *job, callback work, callback done)
{
    if (!job->index->thread)
        job->index->thread = workers_new(job->index->loop, "indexer", 1);
    workers_run(job->index->thread, work, done, job);
}

static bool settle(struct key_index *index, bool ok)
{
    const struct catalog *catalog = &index->catalog;
    index->must_reload = !ok;
    if (ok && !catalog->appender && catalog->file_count > 0)
        index->synced_ms = catalog->files[catalog->file_count - 1]->header.last_ms;
    return ok;
}

static bool reload_if_needed(struct key_index *index, struct error *err)
{
    if (index->must_reload &&
        !settle(index, catalog_load(&index->catalog, index->reload_end, true, err)))
        return false;
    index->reload_end = UINT64_MAX;
    return true;
}

static bool discard_damaged(struct key_index *index, size_t position, struct error *err)
{
    if (err->system_code != INDEX_DAMAGED)
        return false;
    log_warn("%s; indexing again", err->text);
    return catalog_discard_from(&index->catalog, position, err);
}

static bool catch_up(struct key_index *index, uint64_t end, uint64_t max_bytes, struct error *err)
{
    struct catalog *catalog = &index->catalog;
    if (!reload_if_needed(index, err))
        return false;
    return settle(index, catalog_catch_up(catalog, end, max_bytes, err) ||
                             (discard_damaged(index, catalog->file_count - 1, err) &&
                              catalog_catch_up(catalog, end, max_bytes, err)));
}

static uint64_t last_key_offset(const struct catalog *catalog)
{
    return catalog->appender ? catalog->files[catalog->file_count - 1]->header.last_offset
                             : UINT64_MAX;
}

static void step(void *arg)
{
    struct index_job *job = arg;
    struct key_index *index = job->index;
    struct catalog *catalog = &index->catalog;
    uint64_t last_key_before = last_key_offset(catalog);
    job->ok = catch_up(index, job->offset, STEP_BYTES, &job->err);

    int64_t now_ms = steady_ms();
    if (last_key_before == UINT64_MAX)
        index->last_save_ms = now_ms;
    if (last_key_offset(catalog) != last_key_before)
        index->last_key_ms = now_ms;
    bool should_save = catalog->appender ? now_ms - index->last_key_ms >= SAVE_WHEN_IDLE_MS ||
                                               now_ms - index->last_save_ms >= SAVE_WHEN_BUSY_MS
                                         : catalog->indexed_end >= catalog->saved_end + STEP_BYTES;
    if (job->ok && should_save)
        job->ok = settle(index, catalog_save(catalog, &job->err));
    job->indexed_end = catalog->indexed_end;
    job->has_unsaved_keys = catalog->appender != NULL;
}

static void finish_step(void *arg)
{
    struct index_job *job = arg;
    struct key_index *index = job->index;
    if (!job->ok && !index->is_failing)
        log_error("the key index falls behind: %s", job->err.text);
    index->is_failing = !job->ok;
    index->is_stepping = false;
    index->is_due = !job->ok || job->indexed_end < index->applied_end;
    if (!job->ok)
        timer_once(index->timer, RETRY_WAIT_MS);
    else if (index->is_due)
        timer_once(index->timer, job->indexed_end < job->offset ? 0 : BATCH_WAIT_MS);
    else if (job->has_unsaved_keys)
        timer_once(index->timer, SAVE_WHEN_IDLE_MS);
    free(job);
}

static void start_step(void *arg)
{
    struct key_index *index = arg;
    if (index->is_stepping)
        return;
    index->is_due = index->is_stepping = true;
    start_job(new_job(index, index->applied_end, 0), step, finish_step);
}

void key_index_advance(struct key_index *index, uint64_t applied_end)
{
    if (!index->is_enabled || applied_end == index->applied_end)
        return;
    index->applied_end = applied_end;
    if (!index->is_due)
        timer_once(index->timer, BATCH_WAIT_MS);
    index->is_due = true;
}

static void free_index(struct key_index *index)
{
    timer_free(index->timer);
    catalog_forget(&index->catalog);
    free(index->catalog.folder);
    free(index->catalog.checkpoint_path);
    free(index);
}

struct key_index *key_index_open(struct loop *loop, const char *root,
                                 const struct store_settings *settings, struct commitlog *log,
                                 uint64_t log_end, bool crashed, struct error *err)
{
    struct key_index *index = NEW(struct key_index);
    index->loop = loop;
    index->is_enabled = settings->index_enabled;
    index->timer = timer_new(loop, start_step, index);
    index->catalog = (struct catalog){.folder = text_format("%s/index", root),
                                      .checkpoint_path = text_format("%s/indexCheckpoint", root),
                                      .log = log,
                                      .checked_end = log_end,
                                      .damaged_at = NO_DAMAGE,
                                      .slot_count = (uint32_t)settings->index_slots,
                                      .entry_count = (uint32_t)settings->index_entries};
    bool ok = settle(index, catalog_load(&index->catalog, log_end, crashed, err));
    index->reload_end = ok ? UINT64_MAX : log_end;
    /* A full disk must not keep the node from serving reads. */
    if (ok || err->system_code == ENOSPC)
        return index;
    free_index(index);
    return NULL;
}

bool key_index_close(struct key_index *index, struct error *err)
{
    if (!index)
        return true;
    workers_free(index->thread);
    struct catalog *catalog = &index->catalog;
    bool ok = !index->is_enabled || catch_up(index, index->applied_end, UINT64_MAX, err);
    /* The next run must meet that damage again, to know what the index lacks. */
    if (ok && catalog->damaged_at != NO_DAMAGE)
        ok = catalog_cut(catalog, catalog->damaged_at, err);
    if (ok && (catalog->appender || catalog->indexed_end != catalog->saved_end))
        ok = catalog_save(catalog, err);
    free_index(index);
    return ok;
}

static void expire(void *arg)
{
    struct index_job *job = arg;
    if (!reload_if_needed(job->index, &job->err) ||
        !catalog_expire(&job->index->catalog, job->offset, job->reclaimer, &job->err))
        log_warn("cannot expire the key index: %s", job->err.text);
}

void key_index_expire(struct key_index *index, uint64_t log_first, struct reclaimer *reclaimer)
{
    struct index_job *job = new_job(index, log_first, 0);
    job->reclaimer = reclaimer;
    start_job(job, expire, free);
}

static void return_to_damage(void *arg)
{
    struct index_job *job = arg;
    struct key_index *index = job->index;
    struct catalog *catalog = &index->catalog;
    if (catalog->damaged_at < job->offset &&
        (!reload_if_needed(index, &job->err) ||
         !settle(index, catalog_cut(catalog, catalog->damaged_at, &job->err))))
        log_warn("cannot index the repaired records: %s", job->err.text);
}

/* After a job that may have taken the index back. */
static void index_again(void *arg)
{
    struct index_job *job = arg;
    job->index->is_due = true;
    timer_once(job->index->timer, BATCH_WAIT_MS);
    if (job->audited)
        job->audited(job->arg, job->audited_bytes);
    free(job);
}

void key_index_note_repair(struct key_index *index, uint64_t end)
{
    if (index->is_enabled)
        start_job(new_job(index, end, 0), return_to_damage, index_again);
}

static void audit(void *arg)
{
    struct index_job *job = arg;
    struct key_index *index = job->index;
    struct catalog *catalog = &index->catalog;
    size_t position = job->offset;
    if (index->must_reload || position >= catalog->file_count)
        return;
    struct index_file *file = catalog->files[position];
    job->audited_bytes = index_entry_position(file, file->header.next_entry);
    bool ok = !catalog->appender || catalog_save(catalog, &job->err);
    file->slots_are_suspect = true;
    file->is_checked = false;
    ok = ok && (index_file_check(file, &job->err) || discard_damaged(index, position, &job->err));
    if (!settle(index, ok))
        log_warn("cannot check the key index: %s", job->err.text);
}

void key_index_audit(struct key_index *index, size_t position,
                     void (*done)(void *arg, uint64_t bytes), void *arg)
{
    struct index_job *job = new_job(index, position, 0);
    job->audited = done;
    job->arg = arg;
    start_job(job, audit, index_again);
}

static void cut(void *arg)
{
    struct index_job *job = arg;
    job->ok = reload_if_needed(job->index, &job->err) &&
              settle(job->index, catalog_cut(&job->index->catalog, job->offset, &job->err));
}

static void finish_cut(void *arg)
{
    struct index_job *job = arg;
    job->cut(job->arg, job->ok ? NULL : &job->err);
    free(job);
}

void key_index_cut(struct key_index *index, uint64_t log_end,
                   void (*done)(void *arg, const struct error *err), void *arg)
{
    struct index_job *job = new_job(index, log_end, 0);
    job->cut = done;
    job->arg = arg;
    index->applied_end = MIN_OF(index->applied_end, log_end);
    start_job(job, cut, finish_cut);
}

int64_t key_index_synced_ms(const struct key_index *index)
{
    return index->synced_ms;
}

static void find(void *arg)
{
    struct index_job *job = arg;
    struct key_index *index = job->index;
    if (!index->is_enabled) {
        error_set(&job->err, "messages cannot be found by key: messageIndexEnable is false");
        return;
    }
    /* Each damaged file that the search meets is rebuilt, with all after it. */
    size_t damaged, rebuilt_from = SIZE_MAX;
    while (catch_up(index, job->offset, UINT64_MAX, &job->err)) {
        job->ok = catalog_find(&index->catalog, &job->query, &job->matches, &damaged, &job->err);
        if (job->ok || job->err.system_code != INDEX_DAMAGED || damaged >= rebuilt_from ||
            !settle(index, discard_damaged(index, damaged, &job->err)))
            return;
        rebuilt_from = damaged;
    }
}

static void finish_find(void *arg)
{
    struct index_job *job = arg;
    struct key_index *index = job->index;
    if (index->is_enabled && !index->is_due) {
        /* The search may have indexed keys, which a step must save. */
        index->is_due = true;
        timer_once(index->timer, BATCH_WAIT_MS);
    }
    job->found(job->arg, &job->matches, job->ok ? NULL : &job->err);
    free(job->matches.records);
    free(job);
}

static struct bytes copy_to(uint8_t *at, struct bytes text)
{
    if (text.size > 0)
        memcpy(at, text.data, text.size);
    return (struct bytes){at, text.size};
}

void key_index_find(struct key_index *index, const struct key_query *query,
                    void (*found)(void *arg, struct key_matches *matches, const struct error *err),
                    void *arg)
{
    struct index_job *job = new_job(index, index->applied_end, query->topic.size + query->key.size);
    job->found = found;
    job->arg = arg;
    job->query = *query;
    job->query.topic = copy_to((uint8_t *)(job + 1), query->topic);
    job->query.key = copy_to((uint8_t *)(job + 1) + query->topic.size, query->key);
    start_job(job, find, finish_find);
}
