/* gantry topic create. */
#include "admin/client/inventory/inventory.h"
#include "admin/client/queues.h"
#include "admin/client/topics.h"
#include "cli/commands.h"
#include "cli/shared/session.h"
#include "cli/shared/text.h"
#include "cli/shared/text_table.h"
#include "cli/topics/keep_options.h"
#include "cli/topics/purge.h"
#include "common/clock.h"
#include "node/broker/state/keep_rule.h"

#define ROUTE_POLL_MS 20

struct create_options {
    struct session_options session;
    const char *broker_name;
    const char *attributes;
    const char *allow;
    const char *keep;
    const char *keep_bytes;
    int64_t queues;
    bool reorder;
    bool yes;
};

#define AT(member) offsetof(struct create_options, member)

static const struct option_row rows[] = {
    {"queues", 'q', OPTION_INT, AT(queues), "N", "Queues in each group (default: 8, or as it is)",
     NULL, 1, 1024},
    {"broker", 'b', OPTION_TEXT, AT(broker_name), "NAME", "Only in this group, not in all"},
    {"attributes", 'a', OPTION_TEXT, AT(attributes), "LIST", "Changes, as in '+key=value,-key'"},
    {"allow", 0, OPTION_TEXT, AT(allow), "WHAT",
     "'read', 'write' or 'both' (default: both, or as it is)"},
    {"keep", 'k', OPTION_TEXT, AT(keep), "TIME", "How long: 90m, 30d, 'forever' or 'default'"},
    {"keep-bytes", 0, OPTION_TEXT, AT(keep_bytes), "SIZE", "How much in each group: 20G, or 'all'"},
    {"yes", 'y', OPTION_FLAG, AT(yes), NULL, "Do not ask before keeping less"},
    {"reorder", 0, OPTION_FLAG, AT(reorder), NULL, "Go on although an ordered topic spreads"},
    SESSION_OPTION,
    {NULL},
};

static bool read_permissions(const char *word, int *permissions, struct error *err)
{
    if (!word)
        return true;
    bool both = strcmp(word, "both") == 0;
    *permissions = (both || strcmp(word, "read") == 0 ? ROUTE_READABLE : 0) |
                   (both || strcmp(word, "write") == 0 ? ROUTE_WRITABLE : 0);
    return *permissions ||
           error_set(err, "--allow takes 'read', 'write' or 'both', not '%s'", word);
}

/* Apache's broker may answer before it has told the nameserver. */
static bool await_route(struct remote *remote, const char *topic, const char *broker_name,
                        int queues, struct error *err)
{
    for (int64_t deadline_ms = steady_ms() + REMOTE_TIMEOUT_MS; steady_ms() < deadline_ms;) {
        struct group_list route = {0};
        if (!remote_route(remote, topic, &route, err) && err->system_code != CAUSE_NO_ROUTE)
            return false;
        const struct listed_group *group = group_list_find(&route, broker_name);
        bool listed = group && group->write_queues == queues;
        group_list_free(&route);
        if (listed)
            return true;
        remote_pause(remote, ROUTE_POLL_MS);
    }
    return error_set(err, "%s made the topic, but the nameserver does not list it", broker_name);
}

static bool create_in_group(struct session *session, const struct topic_wish *wish,
                            const struct listed_group *group, struct error *err)
{
    const struct listed_group *old = group_list_find(&session->route, group->broker_name);
    int queues = wished_queues(wish, group, &session->route);
    int write_queues = wished_write_queues(wish, group, &session->route);
    if (old && old->read_queues == queues && old->write_queues == write_queues &&
        !wish->attributes && !wish->permissions) {
        printf("%s already has %d queues in %s\n", wish->topic, queues, group->broker_name);
        return true;
    }
    if (!put_topic(session->asker, wish, group, &session->route, err) ||
        !await_route(session->remote, wish->topic, group->broker_name, write_queues, err))
        return false;
    printf("%s %s with %d queue%s in %s\n", old ? "Updated" : "Created", wish->topic, queues,
           plural(queues), group->broker_name);
    return true;
}

static bool confirm_keeping(struct session *session, const struct topic_wish *wish,
                            struct purge_plan *plan, struct error *err)
{
    const struct create_options *options = session->options;
    if (!wish->attributes || !strstr(wish->attributes, KEEP_ATTRIBUTE_PREFIX))
        return true;
    struct purge_wish shorter = {wish->topic, wish->broker_name, wish->attributes};
    return plan_purge(session->asker, &session->route, &shorter, plan, err) &&
           confirm_purge(session, wish->topic, plan, options->yes, err);
}

/* A change of retention or permission must not move an ordered topic's keys on the side. */
static bool check_order_kept(struct session *session, const struct topic_wish *wish,
                             struct error *err)
{
    const struct create_options *options = session->options;
    const struct group_list *route = &session->route;
    if (options->reorder || wish->broker_name || route->count == 0 ||
        route->count == session->cluster.count)
        return true;
    const struct json *config = inquire_topic_config(session->asker, route->groups, wish->topic);
    struct sorted_map traits = {0};
    struct queue_list queues = {0};
    traits_of_topic(config, &traits);
    bool ok = !traits_are_ordered(&traits) ||
              inquire_topic(session->asker, route, wish->topic, &queues, err);
    if (ok && queue_list_messages(&queues) > 0)
        ok = error_set(err,
                       "nothing was changed: %s is ordered, and would spread to more replica "
                       "groups, where a key's new messages can overtake its unread ones; name each "
                       "of its groups with --broker, or add --reorder",
                       wish->topic);
    queue_list_free(&queues);
    sorted_clear(&traits);
    json_free(config);
    return ok;
}

static void warn_if_drained(struct session *session, const char *name)
{
    struct group_traits is;
    struct error why;
    if (inquire_group_traits(session->asker, group_list_find(&session->cluster, name), &is, &why) &&
        is.intake != INTAKE_OPEN)
        print_problem("%s is %s, so producers do not send to it.", name,
                      is.intake == INTAKE_READ_ONLY ? "read-only" : "drained");
}

static bool create_with(struct session *session, const char *attributes, struct error *err)
{
    const struct create_options *options = session->options;
    struct topic_wish wish = {session->arguments.items[0], options->broker_name,
                              (int)options->queues, .attributes = attributes};
    if (!read_permissions(options->allow, &wish.permissions, err))
        return session_misused(session);
    if (!session_need_route(session, wish.topic, err) && err->system_code != CAUSE_NO_ROUTE)
        return false;
    struct purge_plan plan = {0};
    bool ok = session_need_cluster(session, err) &&
              check_topic_wish(session->asker, &wish, &session->cluster, &session->route, err) &&
              check_order_kept(session, &wish, err) && confirm_keeping(session, &wish, &plan, err);
    for (size_t i = 0; ok && i < session->cluster.count; i++)
        if (topic_wish_covers(&wish, &session->cluster.groups[i]))
            ok = create_in_group(session, &wish, &session->cluster.groups[i], err);
    /* What was confirmed goes now. By the new rule alone, it would wait for a trusted clock. */
    struct error why;
    if (ok && plan.messages && !purge(session->asker, &session->route, wish.topic, &plan, &why))
        print_problem("warning: the messages may stay until the new rule deletes them: %s",
                      why.text);
    purge_plan_free(&plan);
    if (ok && wish.broker_name)
        warn_if_drained(session, wish.broker_name);
    return ok;
}

static bool create(struct session *session, struct error *err)
{
    const struct create_options *options = session->options;
    struct buffer changes = {0};
    bool ok = (add_keep_time(options->keep, &changes, err) &&
               add_keep_bytes(options->keep_bytes, &changes, err)) ||
              session_misused(session);
    if (changes.size && !options->attributes)
        changes.size--; /* The last comma. */
    buffer_add(&changes, bytes_of(options->attributes));
    buffer_add_byte(&changes, 0);
    ok = ok && create_with(session, changes.size > 1 ? (const char *)changes.data : NULL, err);
    buffer_free(&changes);
    return ok;
}

SESSION_RUNNER(run, create)

const struct command topic_create_command = {
    .name = "topic create",
    .arguments = "TOPIC",
    .summary = "Create a topic, or change one",
    .details = "Clients can use the topic once this returns. Running it twice does no harm.\n"
               "Before it keeps less, it says how many messages would go.\n",
    .examples = "gantry topic create orders\n"
                "gantry topic create audit --queues 1 --broker broker-a\n"
                "gantry topic create orders --keep 30d --keep-bytes 20G\n"
                "gantry topic create orders --allow read\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = rows,
    .options_size = sizeof(struct create_options),
    .run = run,
};
