/* gantry topic delete. */
#include "cli/topics/removal.h"

#include <inttypes.h>
#include <stdlib.h>

#include "admin/client/consumers.h"
#include "admin/client/masters.h"
#include "admin/client/queues.h"
#include "cli/commands.h"
#include "cli/shared/question.h"
#include "cli/shared/text_table.h"
#include "common/memory.h"

struct delete_options {
    struct session_options session;
    bool yes;
};

static const struct option_row rows[] = {
    {"yes", 'y', OPTION_FLAG, offsetof(struct delete_options, yes), NULL, "Do not ask first"},
    SESSION_OPTION,
    {NULL},
};

bool remove_topic(struct session *session, const char *topic, bool may_be_absent, struct error *err)
{
    const struct group_list *route = &session->route;
    if (!session_need_route(session, topic, err))
        return may_be_absent && err->system_code == CAUSE_NO_ROUTE;
    if (!check_masters(session->asker, route, NULL, err))
        return false;

    struct fields fields = {0};
    fields_add(&fields, "topic", bytes_of(topic));
    for (size_t i = 0; i < route->count; i++)
        if (!tell_master(session->asker, &route->groups[i], REQ_DELETE_TOPIC_IN_BROKER, &fields,
                         NO_BYTES, err))
            return route->count > 1 &&
                   error_hint(err, "other groups may still have %s, so run this again", topic);

    bool ok = true;
    for (size_t i = 0; i < remote_nameserver_count(session->remote); i++) {
        struct frame *response = ask(session->asker, remote_nameserver(session->remote, i),
                                     REQ_DELETE_TOPIC_IN_NAMESRV, &fields, NO_BYTES, err);
        if (!response)
            ok = error_context(err, "the topic is deleted, but a nameserver may still list it");
        free(response);
    }
    return ok;
}

static bool tell_of_reader(struct session *session, const char *topic, const char *group,
                           bool *in_use, struct error *err)
{
    struct queue_list queues = {0};
    const struct json *connections = NULL;
    bool ok = inquire_lag(session->asker, &session->route, group, topic, &queues, err) &&
              inquire_consumers(session->asker, &session->route, group, &connections, err);
    int64_t unread = queue_list_lag(&queues);
    int64_t live = json_field(json_field(connections, "subscriptionTable"), topic)
                       ? count_consumers(connections)
                       : 0;
    if (ok && (unread || live))
        print_problem("%s has %" PRId64 " unread message%s and %" PRId64 " connected consumer%s.",
                      group, unread, plural(unread), live, plural(live));
    *in_use |= unread || live;
    queue_list_free(&queues);
    if (connections)
        json_free(connections);
    return ok;
}

static bool tell_of_uses(struct session *session, const char *topic, bool *in_use,
                         struct error *err)
{
    struct name_list readers = {0};
    struct queue_list queues = {0};
    bool ok = session_need_route(session, topic, err) &&
              inquire_topic(session->asker, &session->route, topic, &queues, err) &&
              inquire_consumer_groups(session->asker, &session->route, topic, &readers, err);
    int64_t count = queue_list_messages(&queues);
    *in_use = ok && count && readers.count == 0;
    if (*in_use)
        print_problem("%s has %" PRId64 " message%s that no consumer group has read.", topic, count,
                      plural(count));
    for (size_t i = 0; ok && i < readers.count; i++)
        ok = tell_of_reader(session, topic, readers.names[i], in_use, err);
    name_list_free(&readers);
    queue_list_free(&queues);
    return ok;
}

static bool confirm(struct session *session, const char *topic, struct error *err)
{
    const struct delete_options *options = session->options;
    if (options->yes || !can_ask())
        return true;
    bool in_use;
    if (!tell_of_uses(session, topic, &in_use, err))
        return false;
    if (!in_use)
        return true;
    char *question = text_format("Delete %s for good?", topic);
    bool is_sure = answers_yes(question);
    free(question);
    return is_sure || error_set(err, "nothing was deleted");
}

static bool delete_topic(struct session *session, struct error *err)
{
    const char *topic = session->arguments.items[0];
    if (!confirm(session, topic, err) || !remove_topic(session, topic, false, err))
        return false;
    printf("Deleted %s\n", session->arguments.items[0]);
    return true;
}

SESSION_RUNNER(run, delete_topic)

const struct command topic_delete_command = {
    .name = "topic delete",
    .arguments = "TOPIC",
    .summary = "Delete a topic and its messages",
    .details =
        "This cannot be undone. At a terminal it asks first if the topic has unread messages\n"
        "or connected consumers. With several nameservers, name them all.\n",
    .examples = "gantry topic delete orders\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = rows,
    .options_size = sizeof(struct delete_options),
    .run = run,
};
