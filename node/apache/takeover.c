#include "node/apache/takeover.h"

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "node/apache/json_file.h"
#include "node/apache/timercheck.h"
#include "node/broker/pop/modes.h"

struct watched_file {
    struct apache_document document;
    struct takeover *takeover;
    struct store_part part;
    int64_t waiting; /* The fingerprint of Apache's file while that is in force, or 0. */
    uint64_t end_at_offer;
    bool was_exported;
};

struct takeover {
    const struct journal *journal;
    char *store_root;
    bool has_started; /* Until then an export, as in recovery, could replace Apache's file. */
    size_t waiting_count;
    struct watched_file files[DOCUMENT_COUNT];
};

static void seed(struct watched_file *file, struct apache_state *state)
{
    file->takeover->waiting_count -= file->waiting != 0;
    file->takeover->waiting_count += state->fingerprint != 0;
    file->waiting = state->fingerprint;
    file->document.kind->seed(&file->document, state);
}

static void drop_seed(struct watched_file *file)
{
    seed(file, &(struct apache_state){0});
}

static struct content *export_file(void *module)
{
    struct watched_file *file = module;
    if (!file->takeover->has_started || file->waiting)
        return NULL;
    struct content *content = file->document.kind->write(&file->document, true);
    file->was_exported |= content != NULL;
    return content;
}

/* With every checkpoint gone, our last export is all that knows what the expired log held. */
static bool restore_if_lost(void *module, struct bytes saved, struct error *err)
{
    (void)saved, (void)err;
    const struct takeover *takeover = module;
    if (takeover->has_started || !store_recovery(takeover->journal->store).lost_state)
        return true;
    for (size_t i = 0; i < DOCUMENT_COUNT; i++)
        if (takeover->files[i].document.map)
            document_restore(&takeover->files[i].document);
    return true;
}

/* The modules have applied the record already. */
static void apply(void *module, const struct record *record)
{
    struct takeover *takeover = module;
    for (size_t i = 0; takeover->waiting_count && i < DOCUMENT_COUNT; i++) {
        struct watched_file *file = &takeover->files[i];
        const struct document_kind *kind = file->document.kind;
        bool is_overtaken = kind->progress_topic && record->offset >= file->end_at_offer &&
                            bytes_equal(record->topic, bytes_of(kind->progress_topic));
        if (file->waiting && (is_overtaken || kind->seed_id(&file->document) == file->waiting))
            drop_seed(file);
    }
}

static const struct store_part part = {.name = "apache", .apply = apply, .load = restore_if_lost};

/* The master's log now speaks for this node. The file is replaced at once, or a crash and a
 * promotion would append its stale content. */
static void yield_to_master(struct watched_file *file)
{
    drop_seed(file);
    struct error err;
    char *path = store_config_path(file->takeover->journal->store, file->part.config_file);
    struct content *content = file->document.kind->write(&file->document, true);
    if (!file_back_up(path, &err) || !file_replace_streamed(path, content, &err))
        log_error("%s", err.text);
    content_free(content);
    free(path);
}

static void store_changed(void *arg, enum store_event event)
{
    struct takeover *takeover = arg;
    const struct journal *journal = takeover->journal;
    if (event != STORE_PROGRESS || takeover->waiting_count == 0 ||
        replica_role(journal->replica) != ROLE_SLAVE || replica_is_under_apache(journal->replica))
        return;
    for (size_t i = 0; i < DOCUMENT_COUNT; i++) {
        struct watched_file *file = &takeover->files[i];
        if (file->waiting && !file->document.kind->progress_topic &&
            store_ends(journal->store).applied > file->end_at_offer)
            yield_to_master(file);
    }
}

bool takeover_read(const struct apache_document *document, bool nothing_known,
                   struct apache_state *state, struct error *err)
{
    const struct document_kind *kind = document->kind;
    const struct store *store = document->broker->journal->store;
    if (!kind->table) {
        bool ok = timercheck_read(store, &state->timers, err);
        state->fingerprint = state->timers.imported;
        return ok;
    }
    struct json_file file;
    if (!json_file_read(store, kind->file, nothing_known, &file, err))
        return false;
    if (file.root) {
        state->fingerprint = file.fingerprint;
        kind->parse(document, json_field(file.root, kind->table), state);
        json_free(file.root);
    }
    return true;
}

void takeover_offer(struct takeover *takeover, enum document_id id, struct apache_state *state)
{
    struct watched_file *file = &takeover->files[id];
    int64_t fingerprint = state->fingerprint;
    if (fingerprint && fingerprint != file->waiting &&
        fingerprint != file->document.kind->seed_id(&file->document)) {
        file->end_at_offer = store_ends(takeover->journal->store).appended;
        seed(file, state);
    }
    sorted_clear(&state->entries);
    timer_progress_clear(&state->timers);
    *state = (struct apache_state){0};
}

bool takeover_start(struct takeover *takeover, struct error *err)
{
    for (enum document_id id = 0; id < DOCUMENT_COUNT; id++) {
        const struct apache_document *document = &takeover->files[id].document;
        bool nothing_known = document->map ? replicated_map_count(document->map) == 0
                                           : document->kind->seed_id(document) == 0;
        struct apache_state state = {0};
        if (!takeover_read(document, nothing_known, &state, err))
            return false;
        takeover_offer(takeover, id, &state);
        const char *name = document->kind->file;
        if (takeover->files[id].waiting && document->map)
            log_info("taking over config/%s, which Apache RocketMQ wrote: %zu entries", name,
                     replicated_map_view(document->map)->count);
        else if (takeover->files[id].waiting)
            log_info("taking over config/%s, which Apache RocketMQ wrote", name);
    }
    takeover->has_started = true;
    return true;
}

const struct apache_document *takeover_document(const struct takeover *takeover,
                                                enum document_id id)
{
    return &takeover->files[id].document;
}

struct takeover *takeover_new(const struct broker *broker)
{
    const struct metadata *metadata = &broker->metadata;
    const struct apache_document documents[DOCUMENT_COUNT] = {
        [DOCUMENT_TOPICS] = {&topics_document, broker, topics_replicated_map(metadata->topics)},
        [DOCUMENT_MODES] = {&modes_document, broker, modes_replicated_map(broker->modes)},
        [DOCUMENT_GROUPS] = {&groups_document, broker, groups_replicated_map(metadata->groups)},
        [DOCUMENT_OFFSETS] = {&offsets_document, broker, offsets_replicated_map(metadata->offsets)},
        [DOCUMENT_LEVELS] = {&levels_document, broker},
        [DOCUMENT_TIMERS] = {&timers_document, broker},
    };
    struct store *store = broker->journal->store;
    struct takeover *takeover = NEW(struct takeover);
    takeover->journal = broker->journal;
    takeover->store_root = text_duplicate(store_root(store));
    for (size_t i = 0; i < DOCUMENT_COUNT; i++) {
        struct watched_file *file = &takeover->files[i];
        const char *name = documents[i].kind->file;
        *file = (struct watched_file){
            documents[i],
            takeover,
            {.name = name, .config_file = name, .export_config = export_file}};
        store_add_part(store, &file->part, file);
    }
    store_add_part(store, &part, takeover);
    store_watch(store, store_changed, takeover);
    return takeover;
}

void takeover_free(struct takeover *takeover)
{
    if (takeover->files[DOCUMENT_TIMERS].was_exported)
        timercheck_remove_wheel(takeover->store_root);
    free(takeover->store_root);
    free(takeover);
}
