/* gantry quarantine list and resend. */
#include "cli/commands.h"

#include <inttypes.h>

#include "admin/client/search.h"
#include "admin/client/transactions.h"
#include "cli/messages/printer.h"
#include "cli/quarantine/stranded.h"
#include "cli/shared/session.h"
#include "cli/shared/text_table.h"
#include "common/memory.h"
#include "common/table.h"
#include "store/properties.h"

#define NEW_TOPIC_QUEUES 4
/* A consumer's retries keep the id, so one id can name several messages. */
#define COPIES_COMPARED 32

struct quarantine_options {
    struct session_options session;
    const char *commitlog;
    int64_t count;
    bool all;
    bool full;
};

#define AT(member) offsetof(struct quarantine_options, member)
#define COMMITLOG_OPTION                                                                           \
    {                                                                                              \
        "commitlog", 0, OPTION_TEXT, AT(commitlog), "FOLDER", "The storePathCommitLog, if set"     \
    }

static const struct option_row list_rows[] = {
    {"count", 'c', OPTION_INT, AT(count), "N", "Show the oldest N", "20", 1, 100000},
    {"all", 'a', OPTION_FLAG, AT(all), NULL, "Those that were resent too"},
    {"full", 'f', OPTION_FLAG, AT(full), NULL, "Every property and the whole body"},
    JSON_OPTION("One object a message"),
    COMMITLOG_OPTION,
    {NULL},
};

static const struct option_row resend_rows[] = {COMMITLOG_OPTION, SESSION_OPTION, {NULL}};

struct quarantine_listing {
    struct message_list shown;
    size_t most;
    size_t total;
};

static bool add_to_listing(void *arg, const struct record *message, struct error *err)
{
    struct quarantine_listing *listing = arg;
    (void)err;
    if (listing->total++ < listing->most)
        message_list_add(&listing->shown, "", message);
    return true;
}

static enum exit_code run_list(const void *values, struct arguments arguments, struct error *err)
{
    const struct quarantine_options *options = values;
    struct quarantine_listing listing = {.most = (size_t)options->count};
    struct stranded_walk walk = {arguments.items[0], options->commitlog, options->all,
                                 .visit = add_to_listing, .arg = &listing};
    bool ok = stranded_walk(&walk, err);
    if (ok && options->session.json)
        print_messages_as_json(&listing.shown);
    else if (ok && listing.total == 0)
        print_problem("No message waits in the quarantine of %s.", walk.root);
    else if (ok && options->full)
        print_message_details(&listing.shown);
    else if (ok)
        print_message_table(&listing.shown, PLACE_TOPIC);
    if (ok && listing.total > listing.most && fflush(stdout) == 0)
        print_problem("These are the oldest %zu of %zu; --count shows more.", listing.most,
                      listing.total);
    message_list_free(&listing.shown);
    return ok ? EXIT_OK : EXIT_FAILED;
}

struct resending {
    struct session *session;
    struct table routes; /* From a topic to its struct resend_route. */
    int64_t sent;
    int64_t present;
};

struct resend_route {
    char *topic;
    struct group_list groups;
    bool exists; /* If not, the groups are those that would create it. */
};

static void route_free(void *value)
{
    struct resend_route *route = value;
    group_list_free(&route->groups);
    free(route->topic);
    free(route);
}

/* The record that created the topic may have been cut with its messages. */
static const struct resend_route *find_route(struct resending *job, struct bytes topic,
                                             struct error *err)
{
    struct resend_route *route = table_get(&job->routes, topic);
    if (route)
        return route;
    route = NEW(struct resend_route);
    route->topic = text_format("%.*s", BYTES_ARG(topic));
    table_put(&job->routes, topic, route);
    route->exists = remote_route(job->session->remote, route->topic, &route->groups, err);
    if (route->exists || (err->system_code == CAUSE_NO_ROUTE &&
                          remote_route(job->session->remote, TEMPLATE_TOPIC, &route->groups, err)))
        return route;
    if (err->system_code == CAUSE_NO_ROUTE)
        error_set(err, "there is no topic '%s'; run 'gantry topic create %s'", route->topic,
                  route->topic);
    return NULL;
}

/* A sender whose send failed has usually sent it again, under the same id. */
static bool is_stored(struct resending *job, const struct resend_route *route,
                      const struct record *message, bool *stored, struct error *err)
{
    struct bytes id = properties_get(message->properties, BYTES("UNIQ_KEY"));
    *stored = false;
    if (!route->exists || id.size == 0)
        return true;
    char *text = text_format("%.*s", BYTES_ARG(id));
    struct search search = {route->topic, text, .until_ms = INT64_MAX, .limit = COPIES_COMPARED};
    struct message_list found = {0};
    bool ok = search_messages(job->session->asker, &route->groups, &search, &found, err);
    for (size_t i = 0; i < found.count; i++) {
        const struct record *copy = &found.messages[i].record;
        *stored |= bytes_equal(copy->topic, message->topic) &&
                   copy->reconsume_times == message->reconsume_times &&
                   bytes_equal(copy->body, message->body);
    }
    message_list_free(&found);
    free(text);
    return ok;
}

static bool is_committed(const struct record *message)
{
    return (message->sys_flag & SYS_TRANSACTION_MASK) == SYS_TRANSACTION_COMMIT;
}

/* The cluster may hold the half: from before the cut, or from its sender's retry. A second copy
 * would be delivered beside it, so a commit that was cut goes to that half. */
static bool join_open_half(struct resending *job, const struct resend_route *route,
                           const struct record *message, bool *is_open, struct error *err)
{
    struct bytes id = properties_get(message->properties, BYTES("UNIQ_KEY"));
    *is_open = false;
    if (!route->exists || id.size == 0 || !(message->sys_flag & SYS_TRANSACTION_MASK))
        return true;
    char *text = bytes_duplicate(id);
    struct asker asker = job->session->asker;
    struct message_list open = {0};
    bool ok = find_open_transactions(asker, &route->groups, text, &open, err);
    for (size_t i = 0; ok && !*is_open && i < open.count; i++) {
        const struct found_message *half = &open.messages[i];
        *is_open = bytes_equal(transaction_facts(&half->record).topic, message->topic) &&
                   bytes_equal(half->record.body, message->body);
        if (*is_open && is_committed(message))
            ok = settle_transaction(asker, &route->groups, half, SETTLE_COMMIT, err);
    }
    message_list_free(&open);
    free(text);
    return ok;
}

/* Its own group if that still has the topic, so that it joins the queue that it was in. */
static const struct listed_group *choose_group(const struct resend_route *route,
                                               const struct record *message)
{
    char stored_by[ADDRESS_MAX_BYTES];
    host_format(&message->store_host, stored_by);
    const struct listed_group *chosen = NULL;
    for (size_t i = 0; i < route->groups.count; i++) {
        const struct listed_group *group = &route->groups.groups[i];
        bool is_own = false;
        for (size_t n = 0; n < group->node_count; n++)
            is_own |= strcmp(group->nodes[n].address, stored_by) == 0;
        if (group->writable && group->write_queues > 0 && (is_own || !chosen))
            chosen = group;
    }
    return chosen;
}

static bool send_again(struct resending *job, const struct resend_route *route,
                       const struct record *message, struct error *err)
{
    const struct listed_group *group = choose_group(route, message);
    if (!group)
        return error_set(err, "%s is read-only", route->topic);
    int queues =
        route->exists ? group->write_queues : MIN_OF(group->write_queues, NEW_TOPIC_QUEUES);
    struct fields fields = {0};
    fields_add(&fields, "producerGroup", BYTES("gantry"));
    fields_add(&fields, "topic", message->topic);
    fields_add(&fields, "defaultTopic", BYTES(TEMPLATE_TOPIC));
    fields_add_int(&fields, "defaultTopicQueueNums", NEW_TOPIC_QUEUES);
    fields_add_int(&fields, "queueId", MAX_OF(message->queue_id, 0) % queues);
    fields_add_int(&fields, "sysFlag", message->sys_flag & ~SYS_TRANSACTION_COMMIT);
    fields_add_int(&fields, "bornTimestamp", message->born_ms);
    fields_add_int(&fields, "flag", message->flag);
    fields_add_int(&fields, "reconsumeTimes", message->reconsume_times);
    fields_add(&fields, "properties", message->properties);
    /* If it has been recalled since, a refusal would hold up all that follow. */
    if (properties_get(message->properties, BYTES("TIMER_DELIVER_MS")).data)
        fields_add(&fields, RESENT_FIELD, BYTES("true"));
    return tell_master(job->session->asker, group, REQ_SEND_MESSAGE, &fields, message->body, err);
}

static bool resend_one(void *arg, const struct record *message, struct error *err)
{
    struct resending *job = arg;
    const struct resend_route *route = find_route(job, message->topic, err);
    bool stored = false, is_open = false;
    bool ok = route && is_stored(job, route, message, &stored, err);
    ok = ok && (stored || join_open_half(job, route, message, &is_open, err));
    ok = ok && (stored || is_open || send_again(job, route, message, err));
    if (!ok)
        return error_context(err, "stopped at the message from log offset %" PRIu64,
                             message->offset);
    stored |= is_open && !is_committed(message);
    job->present += stored;
    job->sent += !stored;
    return true;
}

static bool resend(struct session *session, struct error *err)
{
    const struct quarantine_options *options = session->options;
    struct resending job = {session};
    struct stranded_walk walk = {session->arguments.items[0], options->commitlog,
                                 .marks_resent = true, .visit = resend_one, .arg = &job};
    bool ok = stranded_walk(&walk, err);
    table_clear(&job.routes, route_free);
    if (ok || job.sent)
        printf("Resent %" PRId64 " message%s\n", job.sent, plural(job.sent));
    if (job.present)
        printf("Left out %" PRId64 " that the cluster already has\n", job.present);
    return ok;
}

SESSION_RUNNER(run_resend, resend)

#define OF_ONE_STORE                                                                               \
    .arguments = "FOLDER", .min_arguments = 1, .max_arguments = 1,                                 \
    .options_size = sizeof(struct quarantine_options)

const struct command quarantine_list_command = {
    .name = "quarantine list",
    .summary = "List the messages that were cut from a node's log",
    .details = "FOLDER is the node's storePathRootDir. The node may be running.\n",
    .examples = "gantry quarantine list ~/store\n",
    .options = list_rows,
    .local = true,
    .run = run_list,
    OF_ONE_STORE,
};

const struct command quarantine_resend_command = {
    .name = "quarantine resend",
    .summary = "Send the messages that were cut from a node's log again",
    .details = "Each keeps its id, topic and queue, and leaves the list. One that the cluster has\n"
               "under its id is left out. If the command is interrupted, the next run goes on.\n",
    .examples = "gantry quarantine resend ~/store\n",
    .options = resend_rows,
    .run = run_resend,
    OF_ONE_STORE,
};
