/* gantry restore. */
#include <inttypes.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/restore/scratch.h"
#include "cli/restore/topic.h"
#include "cli/shared/progress_bar.h"
#include "cli/shared/text_table.h"
#include "cli/shared/times.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "store/bucket/restore.h"
#include "store/offline/backup.h"

struct restore_options {
    struct session_options session;
    struct topic_restore topic;
    const char *into;
    const char *until;
    const char *history;
    const char *commitlog;
    const char *bucket;
};

#define AT(member) offsetof(struct restore_options, member)

static const struct option_row rows[] = {
    {"topic", 't', OPTION_TEXT, AT(topic.topic), "TOPIC", "Send this topic back to the cluster"},
    {"as", 0, OPTION_TEXT, AT(topic.new_name), "NAME", "Under this name, and without offsets"},
    {"broker", 'b', OPTION_TEXT, AT(topic.broker_name), "NAME", "The replica group"},
    {"into", 0, OPTION_TEXT, AT(into), "FOLDER",
     "Write the whole group's store to this new folder"},
    {"until", 'u', OPTION_TEXT, AT(until), "TIME", "As it was at this time"},
    {"history", 0, OPTION_TEXT, AT(history), "NAME", "Which of a group's copies in a bucket"},
    {"commitlog", 0, OPTION_TEXT, AT(commitlog), "FOLDER", "A node's storePathCommitLog, if set"},
    {"bucket", 0, OPTION_TEXT, AT(bucket), "URL", "The archiveUrl with a folder's older messages"},
    {"yes", 'y', OPTION_FLAG, AT(topic.yes), NULL, "Do not ask first"},
    SESSION_OPTION,
    {NULL},
};

static bool read_options(const struct restore_options *options, int64_t *until_ms,
                         struct error *err)
{
    *until_ms = INT64_MAX;
    if (!options->topic.topic == !options->into)
        return error_set(err, "say what to restore: --topic for one topic, or --into for a group");
    if (options->topic.new_name && !options->topic.topic)
        return error_set(err, "--as goes with --topic");
    if (options->bucket && !options->topic.topic)
        return error_set(err, "--bucket goes with --topic");
    return !options->until || parse_time(options->until, wall_ms(), until_ms, err);
}

static void tell_how_recent(int64_t newest_ms, int64_t until_ms)
{
    print_problem("The source's newest record is from %s, %s ago.%s", format_time(newest_ms).text,
                  format_age(newest_ms).text,
                  until_ms != INT64_MAX && until_ms > newest_ms ? " That is before --until." : "");
}

static void show_progress(void *bar, uint64_t done_bytes, uint64_t total_bytes)
{
    progress_bar_show(bar, (int64_t)(done_bytes >> 20), (int64_t)(total_bytes >> 20));
}

static void tell_next_steps(int64_t last_ms, const char *target)
{
    printf("Restored the group as of %s in %s\n"
           "Stop its nodes, make that one node's storePathRootDir, empty the others' stores, and "
           "start\n"
           "them. Then run 'gantry promote --force', or in controller mode 'gantry recover'.\n"
           "A group that was forgotten first needs 'gantry broker admit'.\n",
           format_time(last_ms).text, target);
}

static bool restore_group(const char *source, const struct restore_options *options,
                          int64_t until_ms, struct error *err)
{
    const char *target = options->into;
    struct progress_bar bar = {.what = "MiB copied"};
    struct backup copy = {source, options->commitlog,
                          target, show_progress,
                          &bar,   until_ms == INT64_MAX ? 0 : MAX_OF(until_ms, 1)};
    bool ok = backup_store(&copy, err);
    progress_bar_clear(&bar);
    if (ok && copy.unarchived_topics.size > 0)
        print_problem(
            "These topics were deleted later, so what has left the log since was not "
            "archived: %.*s. The restored group may not reach their older messages, which "
            "'gantry restore --topic' brings back.",
            BYTES_ARG(buffer_bytes(&copy.unarchived_topics)));
    buffer_free(&copy.unarchived_topics);
    if (!ok)
        return false;
    if (copy.objects_gone)
        print_problem("%" PRIu64
                      " archived object%s of that time had been deleted before the backup.",
                      copy.objects_gone, plural((int64_t)copy.objects_gone));
    tell_next_steps(copy.last_ms, target);
    return true;
}

static bool download(const struct bucket_source *source, const char *target, int64_t until_ms,
                     struct error *err)
{
    struct progress_bar bar = {.what = "MiB downloaded"};
    struct bucket_restore copy = {target, until_ms, show_progress, &bar};
    bool ok = bucket_restore(source, &copy, err);
    progress_bar_clear(&bar);
    if (ok && copy.lost_objects)
        print_problem("The bucket lacks %zu object%s that the group archived before it had one.",
                      copy.lost_objects, plural((int64_t)copy.lost_objects));
    return ok;
}

/* The topic's definition and offsets are found by replaying the log, so that is downloaded. */
static bool restore_topic_from_bucket(struct session *session, const struct bucket_source *source,
                                      const struct topic_restore *wish, struct error *err)
{
    struct scratch scratch;
    if (!scratch_open(&scratch, err))
        return false;
    char *root = text_format("%s/store", scratch.path);
    struct archive_backend *objects = bucket_backend_new(source->bucket, BUCKET_OBJECTS);
    struct store_history history = {.shared = objects};
    bool ok = download(source, root, wish->until_ms, err);
    if (ok) {
        ok = store_history_open(&history, root, NULL, err) &&
             restore_topic(session, &history, wish, err);
        store_history_close(&history);
    }
    objects->calls->free(objects);
    free(root);
    scratch_close(&scratch);
    return ok;
}

static bool open_bucket(struct bucket_source *source, const char *url,
                        const struct restore_options *options, struct error *err)
{
    return bucket_source_open(
        source, url, options->history ? options->history : options->topic.broker_name, err);
}

static bool restore_from_bucket(struct session *session, const char *url,
                                const struct topic_restore *wish, struct error *err)
{
    const struct restore_options *options = session->options;
    struct bucket_source source;
    bool ok = open_bucket(&source, url, options, err);
    if (ok)
        tell_how_recent(source.newest_ms, wish->until_ms);
    if (ok && wish->until_ms < source.oldest_ms) {
        error_set(err, "the bucket goes back to %s only", format_time(source.oldest_ms).text);
        ok = error_hint(err, "archiveRestoreWindow says how far");
    }
    ok = ok && (options->into ? download(&source, options->into, wish->until_ms, err)
                              : restore_topic_from_bucket(session, &source, wish, err));
    if (ok && options->into) {
        tell_next_steps(MIN_OF(wish->until_ms, source.newest_ms), options->into);
        printf("Its older history stays in the bucket, so keep archiveUrl=%s.\n", url);
    }
    bucket_source_close(&source);
    return ok;
}

static bool restore_from_folder(struct session *session, const char *root,
                                const struct topic_restore *wish, struct error *err)
{
    const struct restore_options *options = session->options;
    struct bucket_source bucket = {0};
    struct store_history history = {0};
    bool ok = store_history_open(&history, root, options->commitlog, err) &&
              (!options->bucket || open_bucket(&bucket, options->bucket, options, err));
    if (ok && options->bucket)
        history.shared = bucket_backend_new(bucket.bucket, BUCKET_OBJECTS);
    if (ok)
        tell_how_recent(history.newest_ms, wish->until_ms);
    ok = ok && (options->into ? restore_group(root, options, wish->until_ms, err)
                              : restore_topic(session, &history, wish, err));
    if (history.shared)
        history.shared->calls->free(history.shared);
    store_history_close(&history);
    if (bucket.bucket)
        bucket_source_close(&bucket);
    return ok;
}

static bool restore(struct session *session, struct error *err)
{
    const struct restore_options *options = session->options;
    const char *source = session->arguments.items[0];
    struct topic_restore wish = options->topic;
    if (!read_options(options, &wish.until_ms, err))
        return session_misused(session);
    log_set_level(LEVEL_ERROR);
    umask(umask(0) | S_IRWXO); /* The log may hold secrets of accounts. */
    if (strstr(source, "://"))
        return restore_from_bucket(session, source, &wish, err);
    return restore_from_folder(session, source, &wish, err);
}

SESSION_RUNNER(run, restore)

const struct command restore_command = {
    .name = "restore",
    .arguments = "SOURCE",
    .summary = "Bring back a topic or a whole replica group",
    .details =
        "SOURCE is a backup, a node's storePathRootDir, or an archiveUrl, which is reached by\n"
        "AWS's usual variables and files. It says first how recent that is.\n"
        "A topic, also a deleted one, comes back with its attributes and consumer offsets.\n"
        "Its messages keep their queues, order and ids, and get new offsets and store times.\n"
        "A TIME is one of " TIME_FORMS ".\n",
    .examples = "gantry restore /mnt/backups/monday --topic orders\n"
                "gantry restore /mnt/backups/monday --into ~/restored --until '2030-01-31 14:00'\n"
                "gantry restore s3://history/prod --broker broker-a --into ~/restored\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = rows,
    .options_size = sizeof(struct restore_options),
    .run = run,
};
