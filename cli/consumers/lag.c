/* gantry group list and show. */
#include <inttypes.h>

#include "admin/client/consumers.h"
#include "cli/commands.h"
#include "cli/consumers/groups.h"
#include "cli/consumers/letters.h"
#include "cli/shared/progress_bar.h"
#include "cli/shared/text.h"
#include "cli/shared/text_table.h"
#include "cli/shared/times.h"
#include "node/broker/state/names.h"

struct lag_options {
    struct session_options session;
    const char *topic;
    int64_t max_lag;
};

#define AT(member) offsetof(struct lag_options, member)

static const struct option_row rows[] = {
    {"topic", 't', OPTION_TEXT, AT(topic), "TOPIC", "Only for this topic"},
    {"max-lag", 'm', OPTION_INT, AT(max_lag), "N",
     "Exit with 1 if more than N messages wait for a group; -1 for no limit", "-1", -1, INT64_MAX},
    JSON_OPTION("One object a group, with its queues and consumers"),
    SESSION_OPTION,
    {NULL},
};

struct group_standing {
    const char *name;
    struct queue_list queues;
    const struct json *connections; /* NULL if there are none. */
    int64_t lag;                    /* These two may be UNKNOWN. */
    int64_t dead_letters;
};

#define UNKNOWN (-1)

struct count_text {
    char text[DECIMAL_MAX_BYTES + 1];
};

static struct count_text format_count(int64_t count, const char *if_unknown)
{
    struct count_text out = {0};
    if (count == UNKNOWN)
        (void)snprintf(out.text, sizeof out.text, "%s", if_unknown);
    else
        format_decimal(out.text, count);
    return out;
}

static void put_count(struct buffer *out, const char *key, int64_t count)
{
    json_put_key(out, bytes_of(key));
    json_put_raw(out, bytes_of(format_count(count, "null").text));
}

/* The replica groups to ask, once choose_scope has taken the missing ones out. */
static struct group_list *scope_of(struct session *session)
{
    const struct lag_options *options = session->options;
    return options->topic ? &session->route : &session->cluster;
}

static void standing_free(struct group_standing *group)
{
    queue_list_free(&group->queues);
    if (group->connections)
        json_free(group->connections);
}

static bool inquire(struct session *session, bool whole, struct group_standing *group,
                    struct error *err)
{
    const struct lag_options *options = session->options;
    struct letters letters;
    bool ok =
        letters_open(session, group->name, &letters, err) &&
        inquire_lag(session->asker, scope_of(session), group->name, options->topic, &group->queues,
                    err) &&
        inquire_consumers(session->asker, scope_of(session), group->name, &group->connections, err);
    group->lag = whole ? queue_list_lag(&group->queues) : UNKNOWN;
    group->dead_letters = letters.partial ? UNKNOWN : queue_list_lag(&letters.queues);
    letters_free(&letters);
    return ok;
}

static bool is_broadcast(const struct group_standing *group)
{
    return (group->queues.count && group->queues.queues[0].is_broadcast) ||
           bytes_equal(json_text_field(group->connections, "messageModel"), BYTES("BROADCASTING"));
}

static void print_json(const struct group_standing *group)
{
    struct buffer out = {0};
    json_open_object(&out);
    json_put_text_field(&out, "group", bytes_of(group->name));
    bool is_known = group->lag != UNKNOWN && !is_broadcast(group);
    int64_t in_flight = queue_list_in_flight(&group->queues);
    put_count(&out, "lag", is_known ? group->lag : UNKNOWN);
    put_count(&out, "waiting", is_known ? group->lag - in_flight : UNKNOWN);
    put_count(&out, "inFlight", is_known ? in_flight : UNKNOWN);
    json_put_bool_field(&out, "broadcast", is_broadcast(group));
    put_count(&out, "waitingSinceMs",
              is_known ? queue_list_waiting_since_ms(&group->queues) : UNKNOWN);
    put_count(&out, "deadLetters", group->dead_letters);
    json_open_array_field(&out, "conflicts");
    JSON_FOREACH (topic, json_field(group->connections, "conflicts"))
        json_put_text(&out, json_text(topic->key));
    json_close_array(&out);
    json_open_array_field(&out, "consumers");
    JSON_FOREACH (connection, json_field(group->connections, "connectionSet")) {
        json_open_object(&out);
        json_put_text_field(&out, "id", json_text_field(connection, "clientId"));
        json_put_text_field(&out, "address", json_text_field(connection, "clientAddr"));
        json_put_text_field(&out, "language", json_text_field(connection, "language"));
        json_put_text_field(&out, "sdkVersion", json_text_field(connection, "sdkVersion"));
        json_close_object(&out);
    }
    json_close_array(&out);
    json_put_key(&out, BYTES("queues"));
    queue_list_put_lag(&group->queues, &out);
    json_close_object(&out);
    print_document(&out);
}

static void add_summary(struct text_table *table, const struct group_standing *group)
{
    text_table_add(table, "%s\t%" PRId64, group->name, count_consumers(group->connections));
    if (is_broadcast(group))
        text_table_add(table, "\tbroadcast\t-\t-");
    else if (group->lag == UNKNOWN)
        text_table_add(table, "\tunknown\tunknown\tunknown");
    else
        text_table_add(table, "\t%" PRId64 "\t%" PRId64 "\t%s", group->lag,
                       queue_list_in_flight(&group->queues),
                       format_age(queue_list_waiting_since_ms(&group->queues)).text);
    text_table_add(table, "\t%s\t", format_count(group->dead_letters, "unknown").text);
    const char *last = "";
    for (size_t i = 0; i < group->queues.count; i++) {
        const char *topic = group->queues.queues[i].topic;
        if (strcmp(topic, last) == 0 || bytes_start_with(bytes_of(topic), BYTES(RETRY_PREFIX)))
            continue;
        text_table_add(table, "%s%s", *last ? ", " : "", topic);
        last = topic;
    }
    text_table_row(table, "%s", *last ? "" : "-");
}

static void print_conflicts(const struct json *connections)
{
    const struct json *conflicts = json_field(connections, "conflicts");
    if (!conflicts)
        return;
    printf(
        "\nConflict: the members subscribe differently. Each queue has one reader, so what only\n"
        "another member wants is skipped or waits.\n");
    struct text_table table = {0};
    JSON_FOREACH (topic, conflicts) {
        JSON_FOREACH (connection, json_field(connections, "connectionSet")) {
            struct bytes id = json_text_field(connection, "clientId");
            struct bytes meaning =
                id.data ? json_text_field(topic, (const char *)id.data) : NO_BYTES;
            text_table_add_cell(&table, json_text(topic->key), SIZE_MAX);
            text_table_add_cell(&table, id, SIZE_MAX);
            text_table_add_cell(&table, meaning.size ? meaning : BYTES("not subscribed"), SIZE_MAX);
            text_table_end_row(&table);
        }
    }
    text_table_print(&table, stdout);
}

static void print_queues(const struct group_standing *group)
{
    struct text_table table = {0};
    text_table_row(&table, "TOPIC\tBROKER\tQUEUE\tCOMMITTED\tEND\tLAG\tIN FLIGHT\tOLDEST");
    for (size_t i = 0; i < group->queues.count; i++) {
        const struct queue_state *queue = &group->queues.queues[i];
        text_table_add(&table, "%s\t%s\t%d\t", queue->topic, queue->broker_name, queue->id);
        if (is_broadcast(group))
            text_table_row(&table, "-\t%" PRId64 "\t-\t-\t-", queue->end);
        else
            text_table_row(&table, "%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%s",
                           queue->committed, queue->end, queue->lag, queue->in_flight,
                           format_age(queue->waiting_since_ms).text);
    }
    text_table_print(&table, stdout);
}

static void print_details(const struct group_standing *group)
{
    struct text_table table = {0};
    print_queues(group);
    int64_t in_flight = queue_list_in_flight(&group->queues);
    if (is_broadcast(group))
        printf("\nBroadcasting consumers keep their own offsets.\nLag unknown");
    else
        printf("\nLag %s", format_count(group->lag, "unknown").text);
    if (in_flight && group->lag != UNKNOWN)
        printf(" (%" PRId64 " waiting, %" PRId64 " in flight)", group->lag - in_flight, in_flight);
    printf(
        ", %s dead letter%s, %s\n", format_count(group->dead_letters, "an unknown number of").text,
        plural(group->dead_letters), group->connections ? "consumers:" : "no consumer connected");
    JSON_FOREACH (connection, json_field(group->connections, "connectionSet")) {
        text_table_add_cell(&table, json_text_field(connection, "clientId"), SIZE_MAX);
        text_table_add_cell(&table, json_text_field(connection, "clientAddr"), SIZE_MAX);
        text_table_add_cell(&table, json_text_field(connection, "language"), SIZE_MAX);
        if (json_field(connection, "sdkVersion"))
            text_table_add_cell(&table, json_text_field(connection, "sdkVersion"), SIZE_MAX);
        text_table_end_row(&table);
    }
    text_table_print(&table, stdout);
    JSON_FOREACH (subscription, json_field(group->connections, "subscriptionTable")) {
        if (json_field(json_field(group->connections, "conflicts"),
                       (const char *)subscription->key->text.data))
            continue;
        text_table_add(&table, "Subscribed to");
        text_table_add_cell(&table, json_text(subscription->key), SIZE_MAX);
        text_table_add_cell(&table, json_text_field(subscription, "subString"), SIZE_MAX);
        text_table_end_row(&table);
    }
    text_table_print(&table, stdout);
    print_conflicts(group->connections);
}

static bool check_lag(const struct session *session, const struct group_standing *group,
                      struct error *err)
{
    const struct lag_options *options = session->options;
    return options->max_lag < 0 || group->lag <= options->max_lag || is_broadcast(group) ||
           error_set(err, "%s lags by %" PRId64 " messages", group->name, group->lag);
}

static bool choose_scope(struct session *session, bool *whole, struct error *err)
{
    const struct lag_options *options = session->options;
    bool ok = options->topic ? session_need_route(session, options->topic, err)
                             : session_need_cluster(session, err);
    *whole = ok && session_skip_missing(session, scope_of(session));
    return ok;
}

static bool list(struct session *session, struct error *err)
{
    const struct lag_options *options = session->options;
    struct name_list names = {0};
    struct text_table table = {0};
    struct progress_bar bar = {"groups"};
    struct error too_far = {0};
    bool whole;
    bool ok =
        choose_scope(session, &whole, err) &&
        inquire_own_consumer_groups(session->asker, scope_of(session), options->topic, &names, err);
    size_t shown = 0;
    for (size_t i = 0; ok && i < names.count; i++) {
        struct group_standing group = {names.names[i]};
        if (is_built_in_group(group.name))
            continue;
        progress_bar_show(&bar, (int64_t)i, (int64_t)names.count);
        ok = inquire(session, whole, &group, err);
        if (ok && session->json) {
            progress_bar_clear(&bar);
            print_json(&group);
        } else if (ok) {
            if (shown++ == 0)
                text_table_row(&table,
                               "GROUP\tCONSUMERS\tLAG\tIN FLIGHT\tOLDEST\tDEAD LETTERS\tTOPICS");
            add_summary(&table, &group);
        }
        check_lag(session, &group, &too_far);
        standing_free(&group);
    }
    progress_bar_clear(&bar);
    text_table_print(&table, stdout);
    name_list_free(&names);
    if (ok && whole && shown == 0 && !session->json)
        print_problem("No consumer groups yet.");
    if (ok && *too_far.text)
        *err = too_far;
    return ok && !*too_far.text;
}

static bool show(struct session *session, struct error *err)
{
    struct group_standing group = {session->arguments.items[0]};
    bool whole;
    bool ok = session_check_group(session, group.name, err) && choose_scope(session, &whole, err) &&
              (!whole || need_consumer_group(session, group.name, err)) &&
              inquire(session, whole, &group, err);
    if (ok)
        (session->json ? print_json : print_details)(&group);
    ok = ok && check_lag(session, &group, err);
    standing_free(&group);
    return ok;
}

SESSION_RUNNER(run_list, list)
SESSION_RUNNER(run_show, show)

#define LAG_DETAILS                                                                                \
    "LAG counts the retained messages that the group has not finished, before any filter.\n"       \
    "Consumers hold those IN FLIGHT, and the rest wait. OLDEST is the age of the first.\n"         \
    "While a replica group is missing, all are unknown, and it exits with 3.\n"

const struct command group_list_command = {
    .name = "group list",
    .summary = "List the consumer groups, with their lag and dead letters",
    .details = LAG_DETAILS,
    .examples = "gantry group list\n"
                "gantry group list --topic orders --max-lag 10000\n",
    .options = rows,
    .options_size = sizeof(struct lag_options),
    .run = run_list,
};

const struct command group_show_command = {
    .name = "group show",
    .arguments = "GROUP",
    .summary = "Show a consumer group's lag in each queue, and its consumers",
    .details = LAG_DETAILS,
    .examples = "gantry group show billing\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = rows,
    .options_size = sizeof(struct lag_options),
    .run = run_show,
};
