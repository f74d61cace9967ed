#include "node/cluster/mirror.h"

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/workers.h"
#include "common/remoting/codes.h"
#include "node/broker/delay/levels.h"
#include "node/broker/delay/timer/timercheck.h"

struct mirrored_document {
    int code;
    const char *file;
    struct replicated_map *map; /* NULL for the progress of delays. */
    struct mirror *mirror;
    bool is_failing;

    /* The worker's while is_saving. */
    bool is_saving;
    struct buffer content;
    struct takeover read;
    struct timer_progress timers;
    bool ok;
    struct error err;
};

struct mirror {
    const struct journal *journal;
    struct delay *delay;
    struct workers *worker; /* NULL until there is work. */
    struct mirrored_document documents[6];
};

/* An unchanged file keeps its fingerprint, and so is not taken over again. */
static bool write_if_changed(const char *path, struct bytes content, struct error *err)
{
    struct buffer old = {0};
    bool same =
        file_read(path, content.size, &old, err) && bytes_equal(buffer_bytes(&old), content);
    buffer_free(&old);
    return same || file_replace(path, content, err);
}

/* What is not a document must not replace the last one that was. */
static bool check_content(struct mirrored_document *document, struct error *err)
{
    struct buffer *content = &document->content;
    if (document->code != REQ_GET_TIMER_CHECK_POINT) {
        const struct json *root = json_parse(buffer_bytes(content), err);
        if (root)
            json_free(root);
        return root != NULL;
    }
    while (content->size < TIMERCHECK_FILE_BYTES)
        buffer_add_byte(content, 0);
    return true;
}

static void save(void *arg)
{
    struct mirrored_document *document = arg;
    const struct store *store = document->mirror->journal->store;
    struct error *err = &document->err;
    char *folder = store_config_path(store, ""), *path = store_config_path(store, document->file);
    document->ok = check_content(document, err) &&
                   (file_exists(folder) || folder_create(folder, err)) &&
                   write_if_changed(path, buffer_bytes(&document->content), err) &&
                   (document->code == REQ_GET_TIMER_CHECK_POINT
                        ? timercheck_read(store, &document->timers, err)
                        : takeover_read(store, document->file, true, &document->read, err));
    free(path);
    free(folder);
}

/* Also if a promotion has come between: the next start would take the file over, and later. */
static void take_over(void *arg)
{
    struct mirrored_document *document = arg;
    struct delay *delay = document->mirror->delay;
    if (!document->ok && !document->is_failing)
        log_error("cannot keep the master's %s: %s", document->file, document->err.text);
    if (document->timers.imported)
        delay_take_over_timers(delay, &document->timers);
    else if (document->read.root && document->map)
        replicated_map_take_over(document->map, &document->read);
    else if (document->read.root)
        delay_take_over_levels(delay, &document->read);
    if (document->read.root)
        json_free(document->read.root);
    document->read.root = NULL;
    timer_progress_clear(&document->timers);
    buffer_free(&document->content);
    document->is_failing = !document->ok;
    document->is_saving = false;
}

static void on_polled(void *arg, int code, struct bytes body)
{
    struct mirror *mirror = arg;
    if (!mirror->worker)
        mirror->worker = workers_new(mirror->journal->loop, "mirror", 1);
    for (size_t i = 0; i < COUNT_OF(mirror->documents); i++) {
        struct mirrored_document *document = &mirror->documents[i];
        if (document->code != code || document->is_saving)
            continue;
        document->is_saving = true;
        buffer_add(&document->content, body);
        workers_run(mirror->worker, save, take_over, document);
    }
}

static struct mirrored_document of_replicated_map(struct mirror *mirror, int code,
                                                  struct replicated_map *map)
{
    return (struct mirrored_document){code, replicated_map_config_file(map), map, mirror};
}

struct mirror *mirror_new(const struct journal *journal, const struct metadata *metadata,
                          struct replicated_map *modes, struct delay *delay)
{
    struct mirror *mirror = NEW(struct mirror);
    *mirror =
        (struct mirror){.journal = journal,
                        .delay = delay,
                        .documents = {
                            of_replicated_map(mirror, REQ_GET_ALL_TOPIC_CONFIG,
                                              topics_replicated_map(metadata->topics)),
                            of_replicated_map(mirror, REQ_GET_ALL_SUBSCRIPTIONGROUP_CONFIG,
                                              groups_replicated_map(metadata->groups)),
                            of_replicated_map(mirror, REQ_GET_ALL_CONSUMER_OFFSET,
                                              offsets_replicated_map(metadata->offsets)),
                            of_replicated_map(mirror, REQ_GET_ALL_MESSAGE_REQUEST_MODE, modes),
                            {REQ_GET_ALL_DELAY_OFFSET, LEVELS_FILE, NULL, mirror},
                            {REQ_GET_TIMER_CHECK_POINT, TIMERCHECK_FILE, NULL, mirror},
                        }};
    replica_watch_apache(journal->replica, on_polled, mirror);
    return mirror;
}

void mirror_stop(struct mirror *mirror)
{
    if (mirror->worker)
        workers_free(mirror->worker);
    mirror->worker = NULL;
}

void mirror_free(struct mirror *mirror)
{
    mirror_stop(mirror);
    free(mirror);
}
