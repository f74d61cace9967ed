/* gantry store verify, dump and repair. */
#include <errno.h>
#include <inttypes.h>

#include "cli/commands.h"
#include "cli/shared/text_table.h"
#include "common/json.h"
#include "common/log.h"
#include "common/unicode.h"
#include "node/broker/state/names.h"
#include "store/log/segments.h"
#include "store/offline/objects.h"
#include "store/offline/repair.h"
#include "store/properties.h"

struct store_options {
    const char *commitlog;
    const char *topic;
    int64_t from;
    int64_t count;
    bool bodies;
    const char *replica;
    const char *replica_commitlog;
    bool cut;
    bool blank;
};

#define AT(member) offsetof(struct store_options, member)
#define COMMITLOG_OPTION                                                                           \
    {                                                                                              \
        "commitlog", 0, OPTION_TEXT, AT(commitlog), "FOLDER", "The storePathCommitLog, if set"     \
    }

static const struct option_row verify_rows[] = {COMMITLOG_OPTION, {NULL}};

static const struct option_row dump_rows[] = {
    {"topic", 't', OPTION_TEXT, AT(topic), "TOPIC", "Only this topic's records"},
    {"offset", 'o', OPTION_INT, AT(from), "N", "Start at the record with this log offset", NULL, 0,
     INT64_MAX},
    {"count", 'c', OPTION_INT, AT(count), "N", "Stop after this many records", NULL, 1, INT64_MAX},
    {"bodies", 'b', OPTION_FLAG, AT(bodies), NULL, "With bodies, in hex where they are not text"},
    COMMITLOG_OPTION,
    {NULL},
};

static const struct option_row repair_rows[] = {
    {"from", 0, OPTION_TEXT, AT(replica), "FOLDER", "Copy good bytes from this replica's store"},
    {"from-commitlog", 0, OPTION_TEXT, AT(replica_commitlog), "FOLDER",
     "That replica's storePathCommitLog, if set"},
    {"cut", 0, OPTION_FLAG, AT(cut), NULL, "End the log at the damage; a slave fetches the rest"},
    {"blank", 0, OPTION_FLAG, AT(blank), NULL, "Give up the damaged records and keep the rest"},
    COMMITLOG_OPTION,
    {NULL},
};

struct store_findings {
    const struct store_options *options;
    int64_t records;
    int64_t problems;
    int64_t changes;
    struct buffer line;
};

static void note_problem(void *arg, const struct error *what)
{
    ((struct store_findings *)arg)->problems++;
    print_problem("%s", what->text);
}

static bool count_record(void *arg, const struct record *record)
{
    (void)record;
    ((struct store_findings *)arg)->records++;
    return true;
}

static bool verify(const struct stopped_store *store, struct error *err)
{
    if (store_folder_is_locked(&store->folder))
        return error_set(err, "a node is running on %s; stop it first", store->folder.root);
    struct store_findings findings = {0};
    struct inspection inspection = {
        .record = count_record, .problem = note_problem, .arg = &findings};
    if (!inspect_checkpoints(store, &inspection, err) || !inspect_log(store, &inspection, err))
        return false;
    printf("%" PRId64 " good record%s, from log offset %" PRIu64 " to %" PRIu64 "\n",
           findings.records, plural(findings.records), commitlog_first(store->log), inspection.end);
    uint64_t objects = 0;
    if (!inspect_objects(store, &inspection, &objects, err))
        return false;
    if (objects > 0)
        printf("%" PRIu64 " good archived object%s\n", objects, plural((int64_t)objects));
    if (inspection.torn_bytes > 0)
        printf("A torn tail of %" PRIu64 " bytes follows, which the next start drops\n",
               inspection.torn_bytes);
    if (findings.problems > 0)
        return error_set(err, "found damage in %" PRId64 " place%s; see 'gantry store repair -h'",
                         findings.problems, plural(findings.problems));
    printf("No damage found\n");
    return true;
}

static enum exit_code run_verify(const void *values, struct arguments arguments, struct error *err)
{
    const struct store_options *options = values;
    struct stopped_store store;
    log_set_level(LEVEL_ERROR);
    bool ok = stopped_store_open(&store, arguments.items[0], options->commitlog, err) &&
              verify(&store, err);
    stopped_store_close(&store);
    return ok ? EXIT_OK : EXIT_FAILED;
}

static void put_body(struct buffer *line, struct bytes body)
{
    if (utf8_is_valid(body)) {
        json_put_text_field(line, "body", body);
        return;
    }
    struct buffer hex = {0};
    for (size_t i = 0; i < body.size; i++) {
        buffer_add_byte(&hex, (uint8_t) "0123456789abcdef"[body.data[i] >> 4]);
        buffer_add_byte(&hex, (uint8_t) "0123456789abcdef"[body.data[i] & 0xF]);
    }
    json_put_text_field(line, "bodyHex", buffer_bytes(&hex));
    buffer_free(&hex);
}

static void put_record(struct buffer *line, const struct record *record, bool with_body)
{
    json_open_object(line);
    json_put_int_field(line, "offset", (int64_t)record->offset);
    json_put_int_field(line, "size", record->size);
    json_put_text_field(line, "topic", record->topic);
    json_put_int_field(line, "queueId", record->queue_id);
    json_put_int_field(line, "queueOffset", (int64_t)record->queue_offset);
    json_put_int_field(line, "storeTimestamp", record->store_ms);
    json_put_int_field(line, "sysFlag", record->sys_flag);
    json_open_object_field(line, "properties");
    for (struct bytes rest = record->properties, name, value;
         properties_next(&rest, &name, &value);) {
        json_put_key(line, name);
        json_put_text(line, value);
    }
    json_close_object(line);
    json_put_int_field(line, "bodySize", (int64_t)record->body.size);
    if (with_body && !topic_has_secrets(record->topic))
        put_body(line, record->body);
    json_close_object(line);
    buffer_add_byte(line, '\n');
}

static bool print_record(void *arg, const struct record *record)
{
    struct store_findings *findings = arg;
    const struct store_options *options = findings->options;
    if (options->topic && !bytes_equal(record->topic, bytes_of(options->topic)))
        return true;
    findings->line.size = 0;
    put_record(&findings->line, record, options->bodies);
    return fwrite(findings->line.data, findings->line.size, 1, stdout) == 1 &&
           ++findings->records != options->count;
}

static bool dump(const struct stopped_store *store, const struct store_options *options,
                 struct error *err)
{
    uint64_t from = (uint64_t)options->from;
    if (from > commitlog_first(store->log) && log_time_at(store->log, from) < 0)
        return error_set(err, "no good record starts at log offset %" PRIu64, from);
    struct store_findings findings = {.options = options};
    struct inspection inspection = {from, print_record, note_problem, &findings};
    bool ok = inspect_log(store, &inspection, err);
    buffer_free(&findings.line);
    if (ok && (ferror(stdout) || fflush(stdout) != 0) && errno != EPIPE)
        return error_from_errno(err, errno, "cannot write the output");
    return ok && (findings.problems == 0 || error_set(err, "damaged records were left out"));
}

static enum exit_code run_dump(const void *values, struct arguments arguments, struct error *err)
{
    const struct store_options *options = values;
    struct stopped_store store;
    bool ok = stopped_store_open(&store, arguments.items[0], options->commitlog, err) &&
              dump(&store, options, err);
    stopped_store_close(&store);
    return ok ? EXIT_OK : EXIT_FAILED;
}

static void print_change(void *arg, const char *what)
{
    ((struct store_findings *)arg)->changes++;
    printf("%s\n", what);
}

static enum exit_code run_repair(const void *values, struct arguments arguments, struct error *err)
{
    const struct store_options *options = values;
    if ((options->replica != NULL) + options->cut + options->blank > 1) {
        error_set(err, "choose one of --from, --cut and --blank");
        return EXIT_USAGE;
    }
    struct store_findings findings = {0};
    struct stopped_store replica;
    struct repair repair = {.changed = print_change, .arg = &findings};
    bool ok = true;
    if (options->replica) {
        repair.remedy = REMEDY_COPY;
        repair.replica = &replica;
        ok = stopped_store_open(&replica, options->replica, options->replica_commitlog, err);
    } else if (options->cut || options->blank) {
        repair.remedy = options->cut ? REMEDY_CUT : REMEDY_BLANK;
    }
    ok = ok && repair_store(arguments.items[0], options->commitlog, &repair, err);
    if (options->replica)
        stopped_store_close(&replica);
    if (!ok && repair.remedy == REMEDY_NONE && err->system_code == CAUSE_DAMAGED)
        error_hint(err, "choose --from, --cut or --blank");
    if (ok && findings.changes == 0)
        printf("Nothing to repair\n");
    return ok ? EXIT_OK : EXIT_FAILED;
}

const struct command store_verify_command = {
    .name = "store verify",
    .arguments = "FOLDER",
    .summary = "Check a stopped store's log and checkpoints",
    .details = "FOLDER is the node's storePathRootDir. Nothing in it is changed.\n",
    .examples = "gantry store verify ~/store\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = verify_rows,
    .options_size = sizeof(struct store_options),
    .local = true,
    .run = run_verify,
};

const struct command store_dump_command = {
    .name = "store dump",
    .arguments = "FOLDER",
    .summary = "Print a store's records, one JSON object a line",
    .examples = "gantry store dump ~/store --topic orders --bodies\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = dump_rows,
    .options_size = sizeof(struct store_options),
    .local = true,
    .run = run_dump,
};

const struct command store_repair_command = {
    .name = "store repair",
    .arguments = "FOLDER",
    .summary = "Repair a stopped store",
    .details =
        "Whatever is changed or removed is first kept under FOLDER/quarantine. A damaged log\n"
        "needs one of --from, --cut and --blank; only --from loses nothing.\n",
    .examples = "gantry store repair ~/store --from /mnt/replica/store\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = repair_rows,
    .options_size = sizeof(struct store_options),
    .local = true,
    .run = run_repair,
};
