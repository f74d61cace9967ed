/* gantry topic purge. */
#include "cli/topics/purge.h"

#include <inttypes.h>

#include "admin/client/consumers.h"
#include "admin/client/inventory/inventory.h"
#include "cli/commands.h"
#include "cli/shared/question.h"
#include "cli/shared/text_table.h"
#include "cli/shared/times.h"
#include "common/clock.h"
#include "common/memory.h"
#include "store/record.h"

struct purge_options {
    struct session_options session;
    const char *before;
    const char *broker_name;
    int64_t queue;
    int64_t offset;
    bool all;
    bool yes;
};

#define AT(member) offsetof(struct purge_options, member)

static const struct option_row rows[] = {
    {"before", 0, OPTION_TEXT, AT(before), "TIME", "What was stored before this time"},
    {"offset", 'o', OPTION_INT, AT(offset), "N", "What --queue has before this offset", NULL, 1,
     INT64_MAX},
    {"queue", 'q', OPTION_INT, AT(queue), "ID", "The queue for --offset", "-1", -1, UINT16_MAX},
    {"all", 'a', OPTION_FLAG, AT(all), NULL, "Every message"},
    {"broker", 'b', OPTION_TEXT, AT(broker_name), "NAME", "Only in this group, not in all"},
    {"yes", 'y', OPTION_FLAG, AT(yes), NULL, "Do not ask first"},
    SESSION_OPTION,
    {NULL},
};

static bool tell_of_copies_in(struct session *session, const char *prefix, const char *group,
                              struct error *err)
{
    char *topic = text_format("%s%s", prefix, group);
    struct group_list route = {0};
    struct queue_list queues = {0};
    bool ok =
        remote_route(session->remote, topic, &route, err) || err->system_code == CAUSE_NO_ROUTE;
    struct error why;
    if (!inquire_topic(session->asker, &route, topic, &queues, &why))
        print_problem("%s may have copies, but %s", topic, why.text);
    int64_t count = queue_list_messages(&queues);
    if (count)
        print_problem("%s has %" PRId64 " message%s. To delete all of those: gantry topic purge "
                      "%s --all",
                      topic, count, plural(count), topic);
    queue_list_free(&queues);
    group_list_free(&route);
    free(topic);
    return ok;
}

/* A group's own topics also hold the copies of other topics' messages, so a purge leaves them. */
static bool tell_of_copies(struct session *session, const struct name_list *readers,
                           struct error *err)
{
    print_problem("Their retries and dead letters stay, and retries that wait are delivered.");
    bool ok = true;
    for (size_t i = 0; ok && i < readers->count; i++)
        ok = tell_of_copies_in(session, RETRY_PREFIX, readers->names[i], err) &&
             tell_of_copies_in(session, DEAD_LETTER_PREFIX, readers->names[i], err);
    return ok;
}

static bool tell_of_readers(struct session *session, const char *topic,
                            const struct purge_plan *plan, struct error *err)
{
    struct name_list readers = {0};
    bool ok = inquire_consumer_groups(session->asker, &session->route, topic, &readers, err);
    for (size_t i = 0; ok && i < readers.count; i++) {
        struct queue_list lag = {0};
        ok = inquire_lag(session->asker, &session->route, readers.names[i], topic, &lag, err);
        int64_t unread = purge_plan_unread(plan, &session->route, &lag);
        if (ok && unread)
            print_problem("%s has not read %" PRId64 " of them.", readers.names[i], unread);
        queue_list_free(&lag);
    }
    if (ok && readers.count && !is_failure_topic(bytes_of(topic)))
        ok = tell_of_copies(session, &readers, err);
    name_list_free(&readers);
    return ok;
}

bool confirm_purge(struct session *session, const char *topic, const struct purge_plan *plan,
                   bool yes, struct error *err)
{
    if (plan->messages == 0)
        return true;
    print_problem("This deletes %" PRId64 " message%s of %s for good.", plan->messages,
                  plural(plan->messages), topic);
    return tell_of_readers(session, topic, plan, err) && (yes || ask_to_go_on(err));
}

static bool read_wish(const struct purge_options *options, struct purge_wish *wish,
                      struct error *err)
{
    if (!!options->before + !!options->offset + options->all != 1)
        return error_set(err, "say what goes, with one of --before, --offset and --all");
    if ((options->queue >= 0) != (options->offset > 0))
        return error_set(err, "--offset and --queue go together");
    wish->queue_id = (int32_t)options->queue;
    wish->before_offset = options->offset;
    wish->before_ms = options->all ? INT64_MAX : 0;
    if (!options->before)
        return true;
    if (!parse_time(options->before, wall_ms(), &wish->before_ms, err))
        return false;
    wish->before_ms = MAX_OF(wish->before_ms, 1);
    return true;
}

static bool check_groups(const struct group_list *route, const struct purge_wish *wish,
                         struct error *err)
{
    if (wish->broker_name && !group_list_find(route, wish->broker_name))
        return error_set(err, "%s is not in the group '%s'", wish->topic, wish->broker_name);
    return wish->before_ms || wish->broker_name || route->count == 1 ||
           error_set(err, "each group of %s has its own queue %d; name one with --broker",
                     wish->topic, wish->queue_id);
}

static bool purge_topic(struct session *session, struct error *err)
{
    const struct purge_options *options = session->options;
    struct purge_wish wish = {session->arguments.items[0], options->broker_name};
    if (!read_wish(options, &wish, err))
        return session_misused(session);
    struct purge_plan plan = {0};
    bool ok = session_need_route(session, wish.topic, err) &&
              check_groups(&session->route, &wish, err) &&
              plan_purge(session->asker, &session->route, &wish, &plan, err) &&
              confirm_purge(session, wish.topic, &plan, options->yes, err) &&
              purge(session->asker, &session->route, wish.topic, &plan, err);
    if (ok)
        printf("Purged %" PRId64 " message%s of %s\n", plan.messages, plural(plan.messages),
               wish.topic);
    purge_plan_free(&plan);
    return ok;
}

SESSION_RUNNER(run, purge_topic)

const struct command topic_purge_command = {
    .name = "topic purge",
    .arguments = "TOPIC",
    .summary = "Delete a topic's oldest messages",
    .details =
        "It says first how many would go, and who has not read them. Offsets go on counting.\n"
        "Messages that wait for their time stay. So do retries and dead letters, until you\n"
        "purge %RETRY%GROUP and %DLQ%GROUP too. A TIME is one of\n" TIME_FORMS ".\n",
    .examples = "gantry topic purge orders --before 7d\n"
                "gantry topic purge orders --queue 3 --offset 1200 --yes\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = rows,
    .options_size = sizeof(struct purge_options),
    .run = run,
};
