/* gantry topic list and show. */
#include <inttypes.h>

#include "admin/client/consumers.h"
#include "admin/client/keeping.h"
#include "admin/client/queues.h"
#include "admin/client/topics.h"
#include "cli/commands.h"
#include "cli/shared/amounts.h"
#include "cli/shared/progress_bar.h"
#include "cli/shared/session.h"
#include "cli/shared/text.h"
#include "cli/shared/text_table.h"
#include "cli/shared/times.h"

struct list_options {
    struct session_options session;
    bool all;
};

static const struct option_row list_rows[] = {
    {"all", 'a', OPTION_FLAG, offsetof(struct list_options, all), NULL,
     "Built-in and retry topics too"},
    JSON_OPTION("One object a topic"),
    SESSION_OPTION,
    {NULL},
};

static const struct option_row show_rows[] = {
    JSON_OPTION("One object, with the queues"),
    SESSION_OPTION,
    {NULL},
};

static const char *allowed_in(const struct listed_group *group)
{
    static const char *const words[] = {"nothing", "write", "read", "both"};
    return words[2 * group->readable + group->writable];
}

/* Leaves the object open. queues is NULL where a replica group did not answer. */
static void put_topic_head(struct buffer *out, const char *topic, const struct group_list *route,
                           const struct queue_list *queues)
{
    json_open_object(out);
    json_put_text_field(out, "topic", bytes_of(topic));
    if (queues)
        json_put_int_field(out, "messages", queue_list_messages(queues));
    json_open_array_field(out, "brokers");
    for (size_t i = 0; i < route->count; i++) {
        const struct listed_group *group = &route->groups[i];
        json_open_object(out);
        json_put_text_field(out, "broker", bytes_of(group->broker_name));
        json_put_text_field(out, "master", bytes_of(listed_master(group)));
        json_put_bool_field(out, "missing", group->node_count == 0);
        json_put_int_field(out, "readQueues", group->read_queues);
        json_put_int_field(out, "writeQueues", group->write_queues);
        json_put_text_field(out, "allow", bytes_of(allowed_in(group)));
        json_close_object(out);
    }
    json_close_array(out);
}

static void add_row(struct text_table *table, const char *topic, const struct group_list *route,
                    const struct queue_list *queues)
{
    int64_t count = 0;
    for (size_t i = 0; i < route->count; i++)
        count += route->groups[i].read_queues;
    text_table_add(table, "%s\t%" PRId64 "\t", topic, count);
    if (queues)
        text_table_add(table, "%" PRId64, queue_list_messages(queues));
    else
        text_table_add(table, "unknown");
    for (size_t i = 0; i < route->count; i++)
        text_table_add(table, "%s%s%s", i ? ", " : "\t", route->groups[i].broker_name,
                       route->groups[i].node_count ? "" : " (missing)");
    text_table_end_row(table);
}

static bool list_one(struct session *session, const char *topic, struct text_table *table,
                     struct error *err)
{
    struct group_list route;
    if (!remote_route(session->remote, topic, &route, err))
        return err->system_code == CAUSE_NO_ROUTE; /* Deleted since it was listed. */
    struct queue_list queues = {0};
    bool counted = inquire_topic(session->asker, &route, topic, &queues, err);
    if (!counted)
        session->gap = *err;
    if (session->json) {
        struct buffer out = {0};
        put_topic_head(&out, topic, &route, counted ? &queues : NULL);
        json_close_object(&out);
        print_document(&out);
    } else {
        add_row(table, topic, &route, counted ? &queues : NULL);
    }
    queue_list_free(&queues);
    group_list_free(&route);
    return true;
}

static bool list(struct session *session, struct error *err)
{
    const struct list_options *options = session->options;
    if (!session_need_cluster(session, err))
        return false;
    struct name_list all = {0}, topics = {0};
    if (!remote_topics(session->remote, &all, err))
        return false;
    for (size_t i = 0; i < all.count; i++)
        if (options->all || !is_built_in_topic(bytes_of(all.names[i]), &session->cluster))
            name_list_add(&topics, bytes_of(all.names[i]));
    name_list_free(&all);

    struct text_table table = {0};
    struct progress_bar bar = {"topics"};
    if (!session->json && topics.count == 0)
        print_problem("No topics yet. Make one with 'gantry topic create NAME'.");
    else if (!session->json)
        text_table_row(&table, "TOPIC\tQUEUES\tMESSAGES\tBROKERS");
    bool ok = true;
    for (size_t i = 0; ok && i < topics.count; i++) {
        if (!session->json)
            progress_bar_show(&bar, (int64_t)i, (int64_t)topics.count);
        ok = list_one(session, topics.names[i], &table, err);
    }
    progress_bar_clear(&bar);
    text_table_print(&table, stdout);
    name_list_free(&topics);
    return ok;
}

static void print_details(const struct group_list *route, const struct queue_list *queues,
                          const struct name_list *readers)
{
    struct text_table table = {0};
    text_table_row(&table, "BROKER\tMASTER\tALLOWS\tREAD QUEUES\tWRITE QUEUES");
    for (size_t i = 0; i < route->count; i++) {
        const struct listed_group *group = &route->groups[i];
        const char *no_master = group->node_count ? "none" : "missing";
        text_table_row(&table, "%s\t%s\t%s\t%d\t%d", group->broker_name,
                       listed_master(group) ? listed_master(group) : no_master, allowed_in(group),
                       group->read_queues, group->write_queues);
    }
    text_table_end_row(&table);
    text_table_print(&table, stdout);
    text_table_row(&table, "BROKER\tQUEUE\tFIRST\tEND\tMESSAGES\tLAST STORED");
    for (size_t i = 0; i < queues->count; i++) {
        const struct queue_state *queue = &queues->queues[i];
        text_table_row(&table, "%s\t%d\t%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%s",
                       queue->broker_name, queue->id, queue->first, queue->end,
                       queue->end - queue->first, format_time(queue->last_stored_ms).text);
    }
    text_table_end_row(&table);
    text_table_add(&table, "Read by%s", readers->count ? "" : " no consumer group");
    for (size_t i = 0; i < readers->count; i++)
        text_table_add(&table, "%s %s", i ? "," : "", readers->names[i]);
    text_table_end_row(&table);
    text_table_print(&table, stdout);
}

/* Adds rows to the table, and to the document a member for each replica group. */
static void add_attributes(struct session *session, struct text_table *table, struct buffer *out)
{
    for (size_t i = 0; i < session->route.count; i++) {
        const struct listed_group *group = &session->route.groups[i];
        const struct json *config =
            inquire_topic_config(session->asker, group, session->arguments.items[0]);
        if (!config)
            continue;
        json_open_object_field(out, group->broker_name);
        JSON_FOREACH (attribute, json_field(config, "attributes")) {
            json_put_key(out, json_text(attribute->key));
            json_put_text(out, json_text(attribute));
            if (table->text.size == 0)
                text_table_row(table, "BROKER\tATTRIBUTE\tVALUE");
            text_table_add(table, "%s", group->broker_name);
            text_table_add_cell(table, json_text(attribute->key), SIZE_MAX);
            text_table_add_cell(table, json_text(attribute), SIZE_MAX);
            text_table_end_row(table);
        }
        json_close_object(out);
        json_free(config);
    }
}

/* As add_attributes. Apache's brokers cannot tell. */
static void add_usage(struct session *session, struct text_table *table, struct buffer *out)
{
    for (size_t i = 0; i < session->route.count; i++) {
        const struct listed_group *group = &session->route.groups[i];
        struct topic_usage usage;
        struct error left_out;
        if (!inquire_topic_usage(session->asker, group, session->arguments.items[0], &usage,
                                 &left_out))
            continue;
        json_open_object_field(out, group->broker_name);
        topic_usage_put(&usage, out);
        json_close_object(out);
        if (table->text.size == 0)
            text_table_row(table, "BROKER\tKEEPS\tUP TO\tLOCAL\tARCHIVED\tOLDEST STORED");
        text_table_row(table, "%s\t%s\t%s\t%s\t%s\t%s", group->broker_name,
                       format_span(usage.keep_ms).text,
                       usage.keep_bytes ? format_bytes(usage.keep_bytes).text : "-",
                       format_bytes(usage.local_bytes).text,
                       format_bytes(usage.archived_bytes).text, format_time(usage.oldest_ms).text);
    }
}

static bool show(struct session *session, struct error *err)
{
    const char *topic = session->arguments.items[0];
    struct queue_list queues = {0};
    struct name_list readers = {0};
    bool ok = session_need_route(session, topic, err);
    for (size_t i = 0; ok && i < session->route.count; i++) {
        struct group_list one = {&session->route.groups[i], 1};
        struct error why;
        if (!inquire_topic(session->asker, &one, topic, &queues, &why) ||
            !inquire_consumer_groups(session->asker, &one, topic, &readers, &why))
            session->gap = why;
    }
    struct text_table attribute_table = {0};
    struct buffer attributes = {0};
    json_open_object(&attributes);
    add_attributes(session, &attribute_table, &attributes);
    json_close_object(&attributes);
    struct text_table usage_table = {0};
    struct buffer usage = {0};
    json_open_object(&usage);
    add_usage(session, &usage_table, &usage);
    json_close_object(&usage);
    if (ok && session->json) {
        struct buffer out = {0};
        put_topic_head(&out, topic, &session->route, *session->gap.text ? NULL : &queues);
        json_put_key(&out, BYTES("queues"));
        queue_list_put_bounds(&queues, &out);
        json_put_key(&out, BYTES("attributes"));
        json_put_raw(&out, buffer_bytes(&attributes));
        json_put_key(&out, BYTES("storage"));
        json_put_raw(&out, buffer_bytes(&usage));
        json_open_array_field(&out, "groups");
        for (size_t i = 0; i < readers.count; i++)
            json_put_text(&out, bytes_of(readers.names[i]));
        json_close_array(&out);
        json_close_object(&out);
        print_document(&out);
    } else if (ok) {
        print_details(&session->route, &queues, &readers);
        printf("%s", usage_table.text.size ? "\n" : "");
        text_table_print(&usage_table, stdout);
        printf("%s", attribute_table.text.size ? "\n" : "");
        text_table_print(&attribute_table, stdout);
    }
    buffer_free(&attribute_table.text);
    buffer_free(&attributes);
    buffer_free(&usage_table.text);
    buffer_free(&usage);
    queue_list_free(&queues);
    name_list_free(&readers);
    return ok;
}

SESSION_RUNNER(run_list, list)
SESSION_RUNNER(run_show, show)

const struct command topic_list_command = {
    .name = "topic list",
    .summary = "List the topics, with their queues and message counts",
    .examples = "gantry topic list\n",
    .options = list_rows,
    .options_size = sizeof(struct list_options),
    .run = run_list,
};

const struct command topic_show_command = {
    .name = "topic show",
    .arguments = "TOPIC",
    .summary = "Show a topic's route, queues, size and attributes, and who reads it",
    .examples = "gantry topic show orders\n",
    .min_arguments = 1,
    .max_arguments = 1,
    .options = show_rows,
    .options_size = sizeof(struct session_options),
    .run = run_show,
};
