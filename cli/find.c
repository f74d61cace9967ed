/* gantry find: messages by id, key, time or place. */
#include "admin/client/search.h"
#include "cli/commands.h"
#include "cli/messages/printer.h"
#include "cli/shared/progress_bar.h"
#include "cli/shared/session.h"
#include "cli/shared/text_table.h"
#include "cli/shared/times.h"

struct find_options {
    struct session_options session;
    const char *id;
    const char *key;
    const char *since;
    const char *until;
    const char *place;
    int64_t count;
    bool full;
};

#define AT(member) offsetof(struct find_options, member)

static const struct option_row rows[] = {
    {"id", 'i', OPTION_TEXT, AT(id), "ID", "A message's id, or its offset id"},
    {"key", 'k', OPTION_TEXT, AT(key), "KEY", "One of a message's keys"},
    {"since", 's', OPTION_TEXT, AT(since), "TIME", "Stored at or after this time"},
    {"until", 'u', OPTION_TEXT, AT(until), "TIME", "Stored at or before this time"},
    {"at", 'a', OPTION_TEXT, AT(place), "PLACE", "The message at [BROKER/]QUEUE@OFFSET"},
    {"count", 'c', OPTION_INT, AT(count), "N", "Show at most N", "20", 1, INT32_MAX},
    {"full", 'f', OPTION_FLAG, AT(full), NULL, "Every property and the whole body"},
    JSON_OPTION("One object a message"),
    SESSION_OPTION,
    {NULL},
};

static bool read_options(const struct find_options *options, struct search *search,
                         struct error *err)
{
    int ways = !!options->id + !!options->key + !!options->place;
    bool timed = options->since || options->until;
    if (ways > 1 || (ways == 0 && !timed) || (timed && (options->id || options->place)))
        return error_set(err, "search by one of --id, --key, --at, or --since and --until; only "
                              "--key goes with a time");
    if ((options->id && !*options->id) || (options->key && !*options->key))
        return error_set(err, "--%s needs a value", options->id ? "id" : "key");
    if (!search->topic && !options->id)
        return error_set(err, "expected TOPIC");
    return parse_time_range(options->since, options->until, &search->since_ms, &search->until_ms,
                            err);
}

static bool find_at(struct session *session, const char *topic, const char *place,
                    struct message_list *found, struct error *err)
{
    const char *slash = strrchr(place, '/');
    struct bytes offset = bytes_of(slash ? slash + 1 : place), queue;
    struct bytes name = {(const uint8_t *)place, slash ? (size_t)(slash - place) : 0};
    int64_t id, wanted;
    if (!bytes_split(&offset, '@', &queue) || !bytes_to_int(queue, &id) ||
        !bytes_to_int(offset, &wanted) || id < 0 || wanted < 0) {
        error_set(err, "'%s' is no place; write it as in broker-a/0@17, or 0@17", place);
        return session_misused(session);
    }
    for (size_t i = 0; i < session->route.count; i++) {
        const struct listed_group *group = &session->route.groups[i];
        struct queue_cursor cursor = {group, topic, (int32_t)id, wanted};
        if (id < group->read_queues &&
            (!slash || bytes_equal(name, bytes_of(group->broker_name))) &&
            !read_from_queue(session->asker, &cursor, 1, found, err))
            return false;
    }
    return true;
}

static void show_progress(void *bar, int64_t done, int64_t total)
{
    progress_bar_show(bar, done, total);
}

static bool show(struct session *session, const struct search *search, struct message_list *found,
                 struct error *err)
{
    const struct find_options *options = session->options;
    if (found->count == 0) {
        session->failure = EXIT_NOT_FOUND;
        return error_set(err, search->topic ? "no message matches"
                                            : "no message has this offset id; to look for the id "
                                              "that applications see, name the topic too");
    }
    bool more = found->count > (size_t)options->count;
    message_list_keep(found, (size_t)options->count, search->key != NULL);
    if (session->json)
        print_messages_as_json(found);
    else if (options->full || options->id || options->place)
        print_message_details(found);
    else
        print_message_table(found, PLACE_QUEUE);
    if (more && fflush(stdout) == 0)
        print_problem("These are the %s %zu; --count shows more.",
                      search->key ? "newest" : "oldest", found->count);
    return true;
}

static bool find(struct session *session, struct error *err)
{
    const struct find_options *options = session->options;
    struct progress_bar bar = {"queues"};
    struct search search = {.topic = session->arguments.count ? session->arguments.items[0] : NULL,
                            .id = options->id,
                            .key = options->key,
                            .until_ms = INT64_MAX,
                            .limit = (size_t)options->count + 1,
                            .progress = show_progress,
                            .arg = &bar};
    if (!read_options(options, &search, err))
        return session_misused(session);
    if (search.topic ? !session_need_route(session, search.topic, err)
                     : !session_need_cluster(session, err))
        return false;

    struct message_list found = {0};
    struct group_list *groups = search.topic ? &session->route : &session->cluster;
    if (!options->place || !strchr(options->place, '/'))
        session_skip_missing(session, groups);
    bool ok = options->place ? find_at(session, search.topic, options->place, &found, err)
                             : search_messages(session->asker, groups, &search, &found, err);
    progress_bar_clear(&bar);
    if (options->id && found.count)
        session->gap = (struct error){0};
    ok = ok && show(session, &search, &found, err);
    message_list_free(&found);
    return ok;
}

SESSION_RUNNER(run, find)

const struct command find_command = {
    .name = "find",
    .arguments = "[TOPIC]",
    .summary = "Find messages by id, key, time or place",
    .details = "Only an offset id needs no topic. Exits with 4 if nothing matches. A TIME is\n"
               "local, as in " TIME_FORMS ".\n",
    .examples = "gantry find orders --key order-1042\n"
                "gantry find orders --id 7F00000100002A9F0000000000000315\n"
                "gantry find orders --since 15m --until 10m\n"
                "gantry find orders --at broker-a/0@17\n",
    .max_arguments = 1,
    .options = rows,
    .options_size = sizeof(struct find_options),
    .run = run,
};
