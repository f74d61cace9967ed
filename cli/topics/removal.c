/* gantry topic delete. */
#include "cli/topics/removal.h"

#include <stdlib.h>

#include "admin/client/masters.h"
#include "cli/commands.h"

static const struct option_row rows[] = {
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
            return i > 0 &&
                   error_hint(err, "the groups before it have deleted %s, so run this again",
                              topic);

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

static bool delete_topic(struct session *session, struct error *err)
{
    if (!remove_topic(session, session->arguments.items[0], false, err))
        return false;
    printf("Deleted %s\n", session->arguments.items[0]);
    return true;
}

SESSION_RUNNER(run, delete_topic)

const struct command topic_delete_command = {
    .name = "topic delete",
    .arguments = "TOPIC",
    .summary = "Delete a topic and its messages",
    .details = "This cannot be undone. With several nameservers, name them all.\n",
    .examples = "gantry topic delete orders\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = rows,
    .options_size = sizeof(struct session_options),
    .run = run,
};
