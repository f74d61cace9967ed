#include "cli/quarantine/stranded.h"

#include <errno.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/memory.h"
#include "common/table.h"
#include "node/broker/delay/timer/parked.h"
#include "node/broker/state/names.h"
#include "node/broker/transaction/halves.h"
#include "store/offline/quarantine.h"
#include "store/properties.h"

#define MARK_EVERY_MESSAGES 32
#define MARK_MAX_BYTES 32
/* A mark rewrites the list of those that stay, so marks get rarer as that grows. */
#define STAYING_PER_MESSAGE 64
#define STAYING_MAX_BYTES ((size_t)1 << 30)

/* What one cut or repair removed. */
struct cut {
    const struct stranded_walk *walk;
    char *mark_path;
    uint64_t resent_end;
    size_t unmarked;
    char *staying_path;
    struct table staying; /* The log offsets, in decimal, that resent_end does not speak for. */
    bool staying_has_changed;
    struct cut_topics topics;
    struct table settled;     /* The names of parked messages that need not be sent. */
    struct table rolled_back; /* The queue offsets of halves, in decimal. */
    struct cancellations cancellations;
    struct buffer name;
    struct buffer properties;
};

static bool is_parked(const struct record *record)
{
    return bytes_equal(record->topic, BYTES(SCHEDULE_TOPIC)) ||
           bytes_equal(record->topic, BYTES(TIMER_TOPIC)) ||
           bytes_equal(record->topic, BYTES(HALF_TOPIC));
}

static bool has(const struct record *record, const char *property)
{
    return properties_get(record->properties, bytes_of(property)).data != NULL;
}

static struct bytes real_topic(const struct record *record)
{
    return is_parked(record) ? properties_get(record->properties, BYTES("REAL_TOPIC"))
                             : record->topic;
}

/* The same for a parked message and its delivery. A sender may use an id again, for another body or
 * time. Without an id, a repeat is safer than a guess. */
static struct bytes name_of(struct cut *cut, const struct record *record)
{
    struct bytes id = properties_get(record->properties, BYTES("UNIQ_KEY"));
    cut->name.size = 0;
    struct bytes due = properties_get(record->properties, BYTES("TIMER_DELIVER_MS"));
    if (id.size > 0)
        buffer_printf(&cut->name, "%d %.*s %" PRIu32 " %.*s %.*s", record->reconsume_times,
                      BYTES_ARG(real_topic(record)),
                      (uint32_t)libdeflate_crc32(0, record->body.data, record->body.size),
                      BYTES_ARG(due), BYTES_ARG(id));
    return buffer_bytes(&cut->name);
}

/* The decision of a commit, or of giving up, starts a batch with the message. So it holds the
 * batch's end, even if that message is torn off or damaged. */
static bool note_cancelled(void *arg, const struct record *record, struct error *err)
{
    struct cut *cut = arg;
    (void)err;
    if (bytes_equal(record->topic, BYTES(TIMER_TOPIC)))
        cancellations_note(&cut->cancellations, record, parked_timer_of(record, 1000));
    if (bytes_equal(record->topic, BYTES(DECISION_TOPIC)) && record->prepared_offset == 0)
        table_put(&cut->rolled_back, record->body, cut);
    return true;
}

static bool is_recall(const struct record *record)
{
    return bytes_equal(record->topic, BYTES(TIMER_TOPIC)) && has(record, "TIMER_DEL_UNIQKEY");
}

static bool is_cancelled(struct cut *cut, const struct record *record)
{
    if (bytes_equal(record->topic, BYTES(TIMER_TOPIC)))
        return is_recall(record) || cancellations_cover(&cut->cancellations, record);
    char digits[DECIMAL_MAX_BYTES];
    struct bytes place = {(uint8_t *)digits, format_decimal(digits, (int64_t)record->queue_offset)};
    return bytes_equal(record->topic, BYTES(HALF_TOPIC)) && table_get(&cut->rolled_back, place);
}

static bool note_settled(void *arg, const struct record *record, struct error *err)
{
    struct cut *cut = arg;
    (void)err;
    /* The rollback of a resumed half also ends the one that was given up. */
    bool settles = is_parked(record)
                       ? has(record, RESUMED_FROM) && is_cancelled(cut, record)
                       : has(record, "REAL_TOPIC") || (record->sys_flag & SYS_TRANSACTION_MASK);
    if (settles && name_of(cut, record).size > 0)
        table_put(&cut->settled, buffer_bytes(&cut->name), cut);
    return true;
}

static struct record as_sent(struct cut *cut, const struct record *record)
{
    static const char *const left_out[] = {"DELAY",
                                           "TRAN_MSG",
                                           "REAL_TOPIC",
                                           "REAL_QID",
                                           "TIMER_DELAY_SEC",
                                           "TIMER_DELAY_MS",
                                           "TIMER_DELIVER_MS",
                                           "TIMER_OUT_MS",
                                           "TIMER_ROLL_TIMES",
                                           "TRANSACTION_CHECK_TIMES",
                                           NULL};
    struct buffer *properties = &cut->properties;
    struct record message = *record;
    properties->size = 0;
    properties_copy_without(properties, record->properties, left_out);
    message.topic = real_topic(record);
    message.sys_flag &= ~(SYS_TRANSACTION_MASK | SYS_BORN_IPV6 | SYS_STORE_IPV6);
    if (!is_parked(record) && (record->sys_flag & SYS_TRANSACTION_MASK) == SYS_TRANSACTION_COMMIT)
        message.sys_flag |= SYS_TRANSACTION_COMMIT;
    if (is_parked(record))
        message.queue_id = (int32_t)properties_get_int(record->properties, BYTES("REAL_QID"), 0);
    if (bytes_equal(record->topic, BYTES(SCHEDULE_TOPIC)))
        properties_add_int(properties, BYTES("DELAY"), (int64_t)record->queue_id + 1);
    if (bytes_equal(record->topic, BYTES(TIMER_TOPIC)))
        properties_add_int(properties, BYTES("TIMER_DELIVER_MS"),
                           parked_timer_of(record, 1000).key.due_ms);
    if (bytes_equal(record->topic, BYTES(HALF_TOPIC))) {
        properties_add(properties, BYTES("TRAN_MSG"), BYTES("true"));
        message.sys_flag |= SYS_TRANSACTION_PREPARED;
    }
    message.properties = buffer_bytes(properties);
    return message;
}

static bool is_stranded(struct cut *cut, const struct record *record)
{
    /* One that was given up is still a half, here or in the cluster. */
    if (!is_parked(record))
        return record_is_queued(record) && !topic_is_system(record->topic) &&
               !bytes_equal(record->topic, BYTES(GIVEN_UP_TOPIC));
    if (is_cancelled(cut, record))
        return false;
    struct bytes name = name_of(cut, record);
    /* A timer may have been parked again, and only its first copy counts. */
    return real_topic(record).size > 0 && (name.size == 0 || !table_put(&cut->settled, name, cut));
}

static bool write_staying(struct cut *cut, struct error *err)
{
    struct buffer text = {0};
    TABLE_FOREACH (at, &cut->staying)
        buffer_printf(&text, "%.*s\n", BYTES_ARG(at.key));
    bool ok = file_replace(cut->staying_path, buffer_bytes(&text), err);
    buffer_free(&text);
    cut->staying_has_changed = !ok;
    return ok;
}

static bool read_staying(struct cut *cut, struct error *err)
{
    struct buffer text = {0};
    bool ok =
        file_read(cut->staying_path, STAYING_MAX_BYTES, &text, err) || err->system_code == ENOENT;
    for (struct bytes rest = buffer_bytes(&text), line; bytes_split(&rest, '\n', &line);)
        if (line.size > 0)
            table_put(&cut->staying, line, cut);
    buffer_free(&text);
    return ok;
}

/* Those that stay are saved first, or a crash could leave the mark alone to speak for them. */
static bool write_mark(struct cut *cut, struct error *err)
{
    if (cut->staying_has_changed && !write_staying(cut, err))
        return false;
    if (cut->unmarked == 0)
        return true;
    char *text = text_format("%" PRIu64 "\n", cut->resent_end);
    bool ok = file_replace(cut->mark_path, bytes_of(text), err);
    free(text);
    cut->unmarked = 0;
    return ok;
}

static bool read_mark(struct cut *cut, struct error *err)
{
    struct buffer text = {0};
    int64_t end = 0;
    bool ok = file_read(cut->mark_path, MARK_MAX_BYTES, &text, err)
                  ? bytes_to_int(bytes_trim(buffer_bytes(&text)), &end) ||
                        error_set(err, "%s holds no log offset", cut->mark_path)
                  : err->system_code == ENOENT;
    buffer_free(&text);
    cut->resent_end = (uint64_t)end;
    return ok;
}

static bool show_if_waiting(struct cut *cut, stranded_visitor visit, const struct record *record,
                            bool was_purged, struct error *err)
{
    char digits[DECIMAL_MAX_BYTES];
    struct bytes key = {(uint8_t *)digits, format_decimal(digits, (int64_t)record->offset)};
    bool stayed = table_get(&cut->staying, key);
    if (record->offset < cut->resent_end && !stayed)
        return true;
    struct stranded stranded = {record, &cut->topics, was_purged};
    if (!visit(cut->walk->arg, &stranded, err))
        return false;
    if (!cut->walk->marks_resent)
        return true;
    if (stranded.stays)
        table_put(&cut->staying, key, cut);
    else
        table_remove(&cut->staying, key);
    cut->staying_has_changed |= stranded.stays != stayed;
    cut->unmarked++;
    return true;
}

static bool offer_recall(void *arg, const struct record *record, struct error *err)
{
    struct cut *cut = arg;
    return !is_recall(record) || show_if_waiting(cut, cut->walk->visit_recall, record, false, err);
}

static bool offer(void *arg, const struct record *record, struct error *err)
{
    struct cut *cut = arg;
    if (is_stranded(cut, record)) {
        struct record message = as_sent(cut, record);
        bool was_purged = cut_message_was_purged(&cut->topics, record);
        if (!show_if_waiting(cut, cut->walk->visit, &message, was_purged, err))
            return false;
    } else if (!is_recall(record)) {
        return true;
    }
    if (!cut->walk->marks_resent || record->offset < cut->resent_end)
        return true;
    cut->resent_end = record->offset + record->size;
    cut->unmarked += is_recall(record);
    return cut->unmarked < MARK_EVERY_MESSAGES + cut->staying.count / STAYING_PER_MESSAGE ||
           write_mark(cut, err);
}

static bool walk_cut(const struct stranded_walk *walk, const struct stopped_store *store,
                     const char *folder, struct error *err)
{
    struct cut cut = {walk, text_format("%s/resent", folder),
                      .staying_path = text_format("%s/staying", folder)};
    struct error second;
    bool ok = (walk->with_resent || (read_mark(&cut, err) && read_staying(&cut, err))) &&
              (!walk->marks_resent || cut_topics_read(&cut.topics, store, folder, err)) &&
              quarantine_visit(store, folder, offer_recall, &cut, err) &&
              quarantine_visit(store, folder, note_cancelled, &cut, err) &&
              quarantine_visit(store, folder, note_settled, &cut, err) &&
              quarantine_visit(store, folder, offer, &cut, err);
    ok = write_mark(&cut, ok ? err : &second) && ok;
    table_clear(&cut.settled, NULL);
    table_clear(&cut.rolled_back, NULL);
    cancellations_clear(&cut.cancellations);
    buffer_free(&cut.name);
    buffer_free(&cut.properties);
    table_clear(&cut.staying, NULL);
    cut_topics_free(&cut.topics);
    free(cut.staying_path);
    free(cut.mark_path);
    return ok;
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool stranded_walk(const struct stranded_walk *walk, struct error *err)
{
    struct stopped_store store;
    struct name_list cuts = {0};
    char *quarantine = text_format("%s/quarantine", walk->root);
    bool ok = stopped_store_open(&store, walk->root, walk->commitlog, err) &&
              folder_list(quarantine, &cuts, err);
    for (size_t i = 0; ok && i < cuts.count; i++) {
        char *folder = text_format("%s/%s", quarantine, cuts.names[i]);
        ok = !is_folder(folder) || walk_cut(walk, &store, folder, err);
        free(folder);
    }
    name_list_free(&cuts);
    free(quarantine);
    stopped_store_close(&store);
    return ok;
}

int64_t recalled_time(const struct record *recall)
{
    int64_t out_ms = properties_get_int(recall->properties, BYTES("TIMER_OUT_MS"), 0);
    return MIN_OF(out_ms, INT64_MAX - 1) + 1;
}
