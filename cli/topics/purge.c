/* gantry topic purge. */
#include "cli/topics/purge.h"

#include <inttypes.h>

#include "admin/client/consumers.h"
#include "cli/commands.h"
#include "cli/shared/question.h"
#include "cli/shared/text_table.h"
#include "cli/shared/times.h"
#include "common/clock.h"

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
        "Retries, dead letters and messages that wait for their time stay. A TIME is one "
        "of\n" TIME_FORMS ".\n",
    .examples = "gantry topic purge orders --before 7d\n"
                "gantry topic purge orders --queue 3 --offset 1200 --yes\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = rows,
    .options_size = sizeof(struct purge_options),
    .run = run,
};
