/* gantry quarantine list and resend. */
#include "cli/commands.h"

#include <inttypes.h>

#include "admin/client/inventory/inventory.h"
#include "admin/client/search.h"
#include "admin/client/transactions.h"
#include "cli/messages/printer.h"
#include "cli/quarantine/stranded.h"
#include "cli/shared/session.h"
#include "cli/shared/text_table.h"
#include "common/clock.h"
#include "common/memory.h"
#include "common/recall_handle.h"
#include "common/table.h"
#include "store/properties.h"

#define NEW_TOPIC_QUEUES 4
/* A consumer's retries keep the id, so one id can name several messages. */
#define COPIES_COMPARED 32
#define ROUTE_POLL_MS 50

struct quarantine_options {
    struct session_options session;
    const char *commitlog;
    int64_t count;
    bool all;
    bool full;
    bool deleted;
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

static const struct option_row resend_rows[] = {
    {"deleted", 0, OPTION_FLAG, AT(deleted), NULL, "Those whose topic was deleted since, too"},
    COMMITLOG_OPTION,
    SESSION_OPTION,
    {NULL},
};

struct quarantine_listing {
    struct message_list shown;
    size_t most;
    size_t total;
    int64_t recalls;
};

static bool add_to_listing(void *arg, struct stranded *stranded, struct error *err)
{
    struct quarantine_listing *listing = arg;
    (void)err;
    if (listing->total++ < listing->most)
        message_list_add(&listing->shown, "", stranded->record);
    return true;
}

static int64_t recalled_time(const struct record *recall)
{
    int64_t out_ms = properties_get_int(recall->properties, BYTES("TIMER_OUT_MS"), 0);
    return MIN_OF(out_ms, INT64_MAX - 1) + 1;
}

static bool count_recall(void *arg, struct stranded *stranded, struct error *err)
{
    struct quarantine_listing *listing = arg;
    (void)err;
    listing->recalls += recalled_time(stranded->record) > wall_ms();
    return true;
}

static enum exit_code run_list(const void *values, struct arguments arguments, struct error *err)
{
    const struct quarantine_options *options = values;
    struct quarantine_listing listing = {.most = (size_t)options->count};
    struct stranded_walk walk = {
        arguments.items[0],      options->commitlog,           options->all,
        .visit = add_to_listing, .visit_recall = count_recall, .arg = &listing};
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
    if (ok && listing.recalls > 0 && !options->all && fflush(stdout) == 0)
        print_problem("It has %" PRId64 " recall%s too. Run 'gantry quarantine resend' before the "
                      "recalled timers are due.",
                      listing.recalls, plural(listing.recalls));
    message_list_free(&listing.shown);
    return ok ? EXIT_OK : EXIT_FAILED;
}

struct resending {
    struct session *session;
    struct table routes; /* From a topic to its struct resend_route. */
    int64_t sent;
    int64_t present;
    int64_t recalled;
    int64_t recalls_left;
    struct table deleted; /* The topics whose messages stay. */
    int64_t messages_left;
};

struct resend_route {
    char *topic;
    struct group_list groups;
    bool exists; /* If not, any groups are those where a send would create it. */
};

static void route_free(void *value)
{
    struct resend_route *route = value;
    group_list_free(&route->groups);
    free(route->topic);
    free(route);
}

static struct resend_route *find_route(struct resending *job, struct bytes topic, struct error *err)
{
    struct resend_route *route = table_get(&job->routes, topic);
    if (route)
        return route;
    route = NEW(struct resend_route);
    route->topic = text_format("%.*s", BYTES_ARG(topic));
    table_put(&job->routes, topic, route);
    route->exists = remote_route(job->session->remote, route->topic, &route->groups, err);
    return route->exists || err->system_code == CAUSE_NO_ROUTE ? route : NULL;
}

static bool has_stored(const struct listed_group *group, const struct record *record)
{
    char stored_by[ADDRESS_MAX_BYTES];
    host_format(&record->store_host, stored_by);
    bool has = false;
    for (size_t i = 0; i < group->node_count; i++)
        has |= strcmp(group->nodes[i].address, stored_by) == 0;
    for (size_t i = 0; i < group->missing.count; i++)
        has |= strcmp(group->missing.names[i], stored_by) == 0;
    return has;
}

/* The message's own group, unless that takes no sends any more. */
static const struct listed_group *choose_home(struct session *session, const struct record *message,
                                              struct error *err)
{
    const struct listed_group *chosen = NULL;
    if (!session_need_cluster(session, err))
        return NULL;
    error_set(err, "no replica group takes sends; see 'gantry broker list'");
    for (size_t i = 0; i < session->cluster.count; i++) {
        const struct listed_group *group = &session->cluster.groups[i];
        struct group_traits is;
        if (listed_master(group) && (!chosen || has_stored(group, message)) &&
            inquire_group_traits(session->asker, group, &is, err) && is.intake == INTAKE_OPEN)
            chosen = group;
    }
    return chosen;
}

static bool put_definition(struct session *session, const struct listed_group *group,
                           const char *topic, struct bytes text, struct error *err)
{
    const struct json *config = json_parse(text, err);
    if (!config)
        return false;
    struct sorted_map traits = {0};
    traits_of_topic(config, &traits);
    struct listed_group only = *group;
    struct group_list one = {&only, 1};
    struct inventories all;
    bool ok = inquire_inventories(session->asker, &one, &all, err);
    /* The nameservers may not know yet that somebody else has created it. */
    if (ok && !table_get(&all.items->topics, bytes_of(topic)))
        ok = inventory_put_topic(session->asker, &all, all.items, topic, &traits, err);
    inventories_free(&all);
    sorted_clear(&traits);
    json_free(config);
    return ok;
}

static bool await_route(struct session *session, struct resend_route *route, struct error *err)
{
    int64_t deadline_ms = steady_ms() + REMOTE_TIMEOUT_MS;
    while (!remote_route(session->remote, route->topic, &route->groups, err)) {
        if (err->system_code != CAUSE_NO_ROUTE || steady_ms() >= deadline_ms)
            return false;
        remote_pause(session->remote, ROUTE_POLL_MS);
    }
    route->exists = true;
    return true;
}

/* The record that created the topic may have been cut with its messages. */
static bool need_topic(struct resending *job, struct resend_route *route,
                       const struct stranded *stranded, struct error *err)
{
    struct session *session = job->session;
    if (route->exists || route->groups.count > 0)
        return true;
    struct bytes config = cut_topic_config(stranded->topics, stranded->record->topic);
    if (config.size > 0) {
        const struct listed_group *home = choose_home(session, stranded->record, err);
        return (home && put_definition(session, home, route->topic, config, err) &&
                await_route(session, route, err)) ||
               error_context(err, "cannot create %s as it was", route->topic);
    }
    if (remote_route(session->remote, TEMPLATE_TOPIC, &route->groups, err))
        return true;
    if (err->system_code == CAUSE_NO_ROUTE)
        error_set(err, "there is no topic '%s'; run 'gantry topic create %s'", route->topic,
                  route->topic);
    return false;
}

/* The deleted topic that this message would have gone with, or NO_BYTES. A retry also belongs to
 * the topic where it failed. */
static struct bytes deleted_topic_of(const struct resend_route *route,
                                     const struct stranded *stranded)
{
    const struct record *message = stranded->record;
    if (cut_topic_was_deleted(stranded->topics, message->topic, message->offset) ||
        (!route->exists && !cut_topic_is_new(stranded->topics, message->topic)))
        return message->topic;
    struct bytes origin = properties_get(message->properties, BYTES("RETRY_TOPIC"));
    return bytes_start_with(bytes_of(route->topic), BYTES(RETRY_PREFIX)) &&
                   cut_topic_was_deleted(stranded->topics, origin, message->offset)
               ? origin
               : NO_BYTES;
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
    const struct listed_group *chosen = NULL;
    for (size_t i = 0; i < route->groups.count; i++) {
        const struct listed_group *group = &route->groups.groups[i];
        if (group->writable && group->write_queues > 0 && (!chosen || has_stored(group, message)))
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

/* A recall that can never work again is told of, and is no failure: a later run could not help. */
static bool recall_in(struct resending *job, const struct listed_group *group,
                      struct recall_handle handle, bool *is_recalled, struct error *err)
{
    struct asker asker = job->session->asker;
    const char *master = listed_master(group);
    if (!master)
        return error_set(err, "%s has no master", group->broker_name);
    struct buffer text = {0};
    handle.broker_name = bytes_of(group->broker_name);
    recall_handle_write(&handle, &text);
    struct fields fields = {0};
    fields_add(&fields, "producerGroup", BYTES("gantry"));
    fields_add(&fields, "topic", handle.topic);
    fields_add(&fields, "recallHandle", buffer_bytes(&text));
    struct frame *response =
        asker.call(asker.arg, master, REQ_RECALL_MESSAGE, &fields, NO_BYTES, err);
    bool ok = response && (response->code == RES_SUCCESS || remote_refusal(master, response, err));
    *is_recalled |= ok;
    if (response && response->code == RES_ILLEGAL_OPERATION) {
        print_problem("The recall of %.*s in %.*s was cut, and cannot be repeated: %s",
                      BYTES_ARG(handle.unique_key), BYTES_ARG(handle.topic), err->text);
        ok = true;
    }
    free(response);
    buffer_free(&text);
    return ok;
}

/* Its timer may have survived the cut. A recall does no harm in a group that lacks the timer, so
 * all get it if its own is not known. */
static bool repeat_recall(void *arg, struct stranded *stranded, struct error *err)
{
    struct resending *job = arg;
    const struct record *recall = stranded->record;
    struct recall_handle handle = {.topic = properties_get(recall->properties, BYTES("REAL_TOPIC")),
                                   .due_ms = recalled_time(recall),
                                   .unique_key =
                                       properties_get(recall->properties, BYTES("UNIQ_KEY"))};
    const struct resend_route *route = find_route(job, handle.topic, err);
    if (!route)
        return false;
    const struct listed_group *own = NULL;
    for (size_t i = 0; i < route->groups.count; i++)
        if (has_stored(&route->groups.groups[i], recall))
            own = &route->groups.groups[i];
    bool is_recalled = false;
    for (size_t i = 0; route->exists && i < route->groups.count; i++) {
        const struct listed_group *group = &route->groups.groups[i];
        struct error why;
        if ((own && group != own) || recall_in(job, group, handle, &is_recalled, &why))
            continue;
        print_problem("The recall of %.*s in %s stays: %s", BYTES_ARG(handle.unique_key),
                      route->topic, why.text);
        stranded->stays = true;
    }
    job->recalls_left += stranded->stays;
    job->recalled += is_recalled && !stranded->stays;
    return true;
}

static bool resend_one(void *arg, struct stranded *stranded, struct error *err)
{
    struct resending *job = arg;
    const struct quarantine_options *options = job->session->options;
    const struct record *message = stranded->record;
    struct resend_route *route = find_route(job, message->topic, err);
    struct bytes deleted = route ? deleted_topic_of(route, stranded) : NO_BYTES;
    if (deleted.size > 0 && !options->deleted) {
        if (!table_put(&job->deleted, deleted, job))
            print_problem("%.*s was deleted after its messages were stored, so they stay listed.",
                          BYTES_ARG(deleted));
        job->messages_left++;
        stranded->stays = true;
        return true;
    }
    bool stored = false, is_open = false;
    bool ok = route && need_topic(job, route, stranded, err) &&
              is_stored(job, route, message, &stored, err);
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
    struct stranded_walk walk = {session->arguments.items[0],   options->commitlog,
                                 .marks_resent = true,          .visit = resend_one,
                                 .visit_recall = repeat_recall, .arg = &job};
    bool ok = stranded_walk(&walk, err);
    table_clear(&job.routes, route_free);
    table_clear(&job.deleted, NULL);
    if (ok || job.sent)
        printf("Resent %" PRId64 " message%s\n", job.sent, plural(job.sent));
    if (job.present)
        printf("Left out %" PRId64 " that the cluster already has\n", job.present);
    if (job.recalled)
        printf("Repeated %" PRId64 " recall%s\n", job.recalled, plural(job.recalled));
    if (ok && job.recalls_left)
        return error_set(err, "left %" PRId64 " recall%s; run this again before the timers are due",
                         job.recalls_left, plural(job.recalls_left));
    if (ok && job.messages_left)
        return error_set(err,
                         "left %" PRId64 " message%s of deleted topics; to send them anyway, which "
                         "creates a missing topic again, add --deleted",
                         job.messages_left, plural(job.messages_left));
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
    .details =
        "Each keeps its id, topic and queue, and leaves the list. One that the cluster has\n"
        "under its id is left out. If the command is interrupted, the next run goes on.\n"
        "A topic that was created in the cut comes back as it was, and recalls are repeated.\n"
        "The messages of a topic that was deleted since stay listed, and it exits with 1.\n",
    .examples = "gantry quarantine resend ~/store\n",
    .options = resend_rows,
    .run = run_resend,
    OF_ONE_STORE,
};
