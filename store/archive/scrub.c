#include "store/archive/scrub.h"

#include <errno.h>
#include <stdatomic.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/archive/archive.h"
#include "store/internal.h"
#include "store/repair/repairer.h"

#define LOOK_EVERY_MS 1000
#define LOOKED_AT_ONCE 1024
#define NAP_MS 20

struct archive_scrub {
    struct archive_backend paced; /* The folder, read slowly. */
    struct archive_backend *folder;
    struct store *store;
    struct timer *timer;
    struct workers *reader; /* Started by the first job. */
    atomic_bool is_stopped;

    size_t look_position;
    struct object_id looked[LOOKED_AT_ONCE]; /* And then those of them that are missing. */
    size_t looked_count;

    bool is_reading;
    bool is_passing;
    int64_t pass_began_ms;
    size_t read_position; /* The pass goes down from the newest, so expiry makes it skip none. */
    struct object_id read;
    int64_t bytes_a_second;
    int64_t read_began_ms;
    uint64_t bytes_read;
    bool ok;
    struct error err;
};

/* A later object is yet to be written from the log. */
static bool is_expected(const struct store *store, const struct archive_entry *entry)
{
    return !entry->is_shared && !entry->is_unreadable &&
           entry->summary.id.log_first < store->ends.first;
}

static bool pace(struct archive_scrub *scrub, size_t size, struct error *err)
{
    int64_t due_ms =
        scrub->read_began_ms + (int64_t)scrub->bytes_read * 1000 / scrub->bytes_a_second;
    scrub->bytes_read += size;
    while (!scrub->is_stopped && steady_ms() < due_ms)
        usleep(NAP_MS * 1000);
    return !scrub->is_stopped || error_set(err, "the node is stopping");
}

static bool get_slowly(struct archive_backend *paced, const char *name, uint64_t offset,
                       size_t size, struct buffer *out, struct error *err)
{
    struct archive_scrub *scrub = CONTAINER_OF(paced, struct archive_scrub, paced);
    return pace(scrub, size, err) &&
           scrub->folder->calls->get(scrub->folder, name, offset, size, out, err);
}

static bool get_tail(struct archive_backend *paced, const char *name, size_t size,
                     struct buffer *out, uint64_t *object_size, struct error *err)
{
    struct archive_backend *folder = CONTAINER_OF(paced, struct archive_scrub, paced)->folder;
    return folder->calls->get_tail(folder, name, size, out, object_size, err);
}

static const struct archive_backend_calls paced_calls = {.get = get_slowly, .get_tail = get_tail};

static void verify(void *arg)
{
    struct archive_scrub *scrub = arg;
    scrub->ok = object_check(&scrub->paced, &scrub->read, &scrub->err);
}

static void report(struct archive_scrub *scrub, const struct object_id *id, const struct error *why)
{
    struct archive_entry entry;
    if (archive_find(scrub->store, id, &entry) && is_expected(scrub->store, &entry))
        archive_note_unreadable(scrub->store, id, why);
}

static void read_next(struct archive_scrub *scrub);

static void verified(void *arg)
{
    struct archive_scrub *scrub = arg;
    int code = scrub->err.system_code;
    scrub->is_reading = false;
    if (scrub->is_stopped)
        return;
    repairer_stats(scrub->store->repairer)->bytes_scrubbed += scrub->bytes_read;
    if (!scrub->ok && (code == CAUSE_DAMAGED || code == EIO || code == ENOENT))
        report(scrub, &scrub->read, &scrub->err);
    else if (!scrub->ok)
        log_warn("cannot scrub the archive: %s", scrub->err.text);
    read_next(scrub);
}

static void read_next(struct archive_scrub *scrub)
{
    struct store *store = scrub->store;
    const struct store_settings *settings = store->settings;
    scrub->read_position = MIN_OF(scrub->read_position, archive_count(store));
    for (size_t i = 0; settings->scrub_bytes_a_second > 0 && i < LOOKED_AT_ONCE; i++) {
        scrub->is_passing = scrub->read_position > 0;
        if (!scrub->is_passing)
            return;
        struct archive_entry entry = archive_entry_at(store, --scrub->read_position);
        if (!is_expected(store, &entry))
            continue;
        scrub->is_reading = true;
        scrub->read = entry.summary.id;
        scrub->bytes_a_second = settings->scrub_bytes_a_second;
        scrub->read_began_ms = steady_ms();
        scrub->bytes_read = 0;
        if (!scrub->reader)
            scrub->reader = workers_new(store->loop, "archive-scrub", 1);
        workers_run(scrub->reader, verify, verified, scrub);
        return;
    }
}

static void read_if_due(struct archive_scrub *scrub)
{
    int64_t interval_ms = scrub->store->settings->scrub_interval_ms;
    if (!scrub->is_passing &&
        (!scrub->pass_began_ms || steady_ms() - scrub->pass_began_ms >= interval_ms)) {
        scrub->is_passing = true;
        scrub->pass_began_ms = steady_ms();
        scrub->read_position = SIZE_MAX;
    }
    if (scrub->is_passing && !scrub->is_reading)
        read_next(scrub);
}

static char *path_of(const struct archive_scrub *scrub, const struct object_id *id)
{
    char name[OBJECT_NAME_BYTES];
    object_name(id, name);
    return text_format("%s/" ARCHIVE_FOLDER "/%s", store_root(scrub->store), name);
}

static void look_for_files(void *arg)
{
    struct archive_scrub *scrub = arg;
    size_t missing = 0;
    for (size_t i = 0; i < scrub->looked_count; i++) {
        char *path = path_of(scrub, &scrub->looked[i]);
        if (!file_exists(path))
            scrub->looked[missing++] = scrub->looked[i];
        free(path);
    }
    scrub->looked_count = missing;
}

static void files_are_seen(void *arg)
{
    struct archive_scrub *scrub = arg;
    if (scrub->is_stopped)
        return;
    for (size_t i = 0; i < scrub->looked_count; i++) {
        struct error why;
        char *path = path_of(scrub, &scrub->looked[i]);
        error_from_errno(&why, ENOENT, "this node lacks %s", path);
        report(scrub, &scrub->looked[i], &why);
        free(path);
    }
    /* Where one is missing, as after a reseed, the others are wanted at once too. */
    timer_once(scrub->timer,
               scrub->looked_count && scrub->look_position
                   ? 0
                   : MIN_OF(LOOK_EVERY_MS, scrub->store->settings->scrub_interval_ms));
}

static void step(void *arg)
{
    struct archive_scrub *scrub = arg;
    struct store *store = scrub->store;
    size_t count = store->rewind ? 0 : archive_count(store);
    size_t end = MIN_OF(count, scrub->look_position + LOOKED_AT_ONCE);
    scrub->looked_count = 0;
    for (size_t i = scrub->look_position; i < end; i++) {
        struct archive_entry entry = archive_entry_at(store, i);
        if (is_expected(store, &entry))
            scrub->looked[scrub->looked_count++] = entry.summary.id;
    }
    scrub->look_position = end < count ? end : 0;
    if (count > 0)
        read_if_due(scrub);
    if (scrub->looked_count > 0)
        workers_run(store->chores, look_for_files, files_are_seen, scrub);
    else
        files_are_seen(scrub);
}

struct archive_scrub *archive_scrub_new(struct store *store)
{
    struct archive_scrub *scrub = NEW(struct archive_scrub);
    scrub->store = store;
    scrub->folder = archive_backend_of(store, false);
    scrub->paced = (struct archive_backend){&paced_calls, scrub->folder->location};
    scrub->timer = timer_new(store->loop, step, scrub);
    timer_once(scrub->timer, 0);
    return scrub;
}

void archive_scrub_stop(struct archive_scrub *scrub)
{
    scrub->is_stopped = true;
    timer_stop(scrub->timer);
    workers_free(scrub->reader);
    scrub->reader = NULL;
}

void archive_scrub_free(struct archive_scrub *scrub)
{
    timer_free(scrub->timer);
    free(scrub);
}

uint64_t archive_objects_lacking(const struct store *store)
{
    uint64_t lacking = 0;
    for (size_t i = archive_status(store).objects_unreadable ? archive_count(store) : 0; i-- > 0;) {
        struct archive_entry entry = archive_entry_at(store, i);
        lacking += entry.is_unreadable && !entry.is_shared;
    }
    return lacking;
}
