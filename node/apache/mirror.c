#include "node/apache/mirror.h"

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/workers.h"
#include "common/remoting/codes.h"
#include "node/apache/timercheck.h"

struct mirrored_document {
    enum document_id id;
    const struct apache_document *document;
    struct mirror *mirror;
    bool is_failing;

    /* The worker's while is_saving. */
    bool is_saving;
    struct buffer content;
    struct apache_state state;
    bool ok;
    struct error err;
};

struct mirror {
    const struct journal *journal;
    struct takeover *takeover;
    struct workers *worker; /* NULL until there is work. */
    struct mirrored_document documents[DOCUMENT_COUNT];
};

enum document_id document_polled_by(int code)
{
    static const int codes[DOCUMENT_COUNT] = {
        [DOCUMENT_TOPICS] = REQ_GET_ALL_TOPIC_CONFIG,
        [DOCUMENT_MODES] = REQ_GET_ALL_MESSAGE_REQUEST_MODE,
        [DOCUMENT_GROUPS] = REQ_GET_ALL_SUBSCRIPTIONGROUP_CONFIG,
        [DOCUMENT_OFFSETS] = REQ_GET_ALL_CONSUMER_OFFSET,
        [DOCUMENT_LEVELS] = REQ_GET_ALL_DELAY_OFFSET,
        [DOCUMENT_TIMERS] = REQ_GET_TIMER_CHECK_POINT,
    };
    enum document_id id = 0;
    while (id < DOCUMENT_COUNT && codes[id] != code)
        id++;
    return id;
}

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
static bool check_content(struct mirrored_document *mirrored, struct error *err)
{
    struct buffer *content = &mirrored->content;
    if (mirrored->id != DOCUMENT_TIMERS) {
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
    struct mirrored_document *mirrored = arg;
    const struct store *store = mirrored->mirror->journal->store;
    struct error *err = &mirrored->err;
    char *folder = store_config_path(store, "");
    char *path = store_config_path(store, mirrored->document->kind->file);
    mirrored->ok = check_content(mirrored, err) &&
                   (file_exists(folder) || folder_create(folder, err)) &&
                   write_if_changed(path, buffer_bytes(&mirrored->content), err) &&
                   takeover_read(mirrored->document, true, &mirrored->state, err);
    free(path);
    free(folder);
}

/* Also if a promotion has come between: the next start would take the file over, and later. */
static void take_over(void *arg)
{
    struct mirrored_document *mirrored = arg;
    if (!mirrored->ok && !mirrored->is_failing)
        log_error("cannot keep the master's %s: %s", mirrored->document->kind->file,
                  mirrored->err.text);
    takeover_offer(mirrored->mirror->takeover, mirrored->id, &mirrored->state);
    buffer_free(&mirrored->content);
    mirrored->is_failing = !mirrored->ok;
    mirrored->is_saving = false;
}

static void on_polled(void *arg, int code, struct bytes body)
{
    struct mirror *mirror = arg;
    enum document_id id = document_polled_by(code);
    if (id == DOCUMENT_COUNT || mirror->documents[id].is_saving)
        return;
    if (!mirror->worker)
        mirror->worker = workers_new(mirror->journal->loop, "mirror", 1);
    struct mirrored_document *mirrored = &mirror->documents[id];
    mirrored->is_saving = true;
    buffer_add(&mirrored->content, body);
    workers_run(mirror->worker, save, take_over, mirrored);
}

struct mirror *mirror_new(const struct journal *journal, struct takeover *takeover)
{
    struct mirror *mirror = NEW(struct mirror);
    mirror->journal = journal;
    mirror->takeover = takeover;
    for (enum document_id id = 0; id < DOCUMENT_COUNT; id++)
        mirror->documents[id] =
            (struct mirrored_document){id, takeover_document(takeover, id), mirror};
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
