/* gantry producers: the producers that are connected. */
#include "cli/commands.h"
#include "cli/shared/session.h"
#include "cli/shared/text.h"
#include "cli/shared/text_table.h"

static const struct option_row rows[] = {
    JSON_OPTION("One object a connection"),
    SESSION_OPTION,
    {NULL},
};

static void show_producer(const struct session *session, struct text_table *table,
                          const char *broker_name, struct bytes group, const struct json *producer)
{
    static const char *const names[] = {"group", "id", "address", "language", "sdkVersion"};
    const struct bytes values[] = {
        group, json_text_field(producer, "clientId"), json_text_field(producer, "remoteIP"),
        json_text_field(producer, "language"), json_text_field(producer, "sdkVersion")};
    if (session->json) {
        struct buffer out = {0};
        json_open_object(&out);
        json_put_text_field(&out, "broker", bytes_of(broker_name));
        for (size_t i = 0; i < COUNT_OF(values); i++)
            json_put_text_field(&out, names[i], values[i]);
        json_close_object(&out);
        print_document(&out);
        return;
    }
    if (table->text.size == 0)
        text_table_row(table, "BROKER\tGROUP\tCLIENT\tADDRESS\tLANGUAGE\tGRPC SDK");
    text_table_add(table, "%s", broker_name);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        text_table_add_cell(table, values[i], SIZE_MAX);
    text_table_end_row(table);
}

static bool list(struct session *session, struct error *err)
{
    struct text_table table = {0};
    bool ok = session_need_cluster(session, err);
    bool whole = session_skip_missing(session, &session->cluster);
    for (size_t i = 0; ok && i < session->cluster.count; i++) {
        const struct listed_group *group = &session->cluster.groups[i];
        const struct json *body =
            ask_group_json(session->asker, group, REQ_GET_ALL_PRODUCER_INFO, NULL, err);
        JSON_FOREACH (producers, json_field(body, "data"))
            JSON_FOREACH (producer, producers)
                show_producer(session, &table, group->broker_name, json_text(producers->key),
                              producer);
        ok = body != NULL;
        if (body)
            json_free(body);
    }
    if (ok && whole && !session->json && table.text.size == 0)
        print_problem("No producer has sent a heartbeat.");
    text_table_print(&table, stdout);
    return ok;
}

SESSION_RUNNER(run, list)

const struct command producers_command = {
    .name = "producers",
    .summary = "List the producers that are connected",
    .details =
        "A producer shows from its first heartbeat, up to 30 seconds after its first send.\n",
    .examples = "gantry producers\n",
    .options = rows,
    .options_size = sizeof(struct session_options),
    .run = run,
};
