/* A topic's gRPC producers, whose producer group is the topic's name. */
#include "admin/console/api.h"
#include "common/memory.h"
#include "common/table.h"

static void put_producers(const struct json *body, struct table *listed, struct buffer *out)
{
    JSON_FOREACH (producer, json_field(body, "connectionSet"))
        if (json_field(producer, "sdkVersion") &&
            !table_put(listed, json_text_field(producer, "clientId"), listed))
            json_put_value(out, producer);
}

static bool list_producers(struct console_job *job, struct buffer *out, struct error *err)
{
    const char *topic;
    if (!console_job_need_topic(job, &topic, err))
        return false;
    group_list_drop_missing(&job->route, &job->gap);
    struct fields fields = {0};
    fields_add(&fields, "producerGroup", bytes_of(topic));
    struct table listed = {0};
    json_open_array(out);
    for (size_t i = 0; i < job->route.count; i++) {
        const struct listed_group *group = &job->route.groups[i];
        struct error why;
        struct frame *response = ask_group(remote_asker(job->remote), group,
                                           REQ_GET_PRODUCER_CONNECTION_LIST, &fields, &why);
        /* That is how a broker says that none is connected. */
        if (response && response->code == RES_SYSTEM_ERROR) {
            free(response);
            continue;
        }
        const struct json *body = json_of_answer(group->broker_name, response, &why);
        if (body) {
            put_producers(body, &listed, out);
            json_free(body);
        } else {
            job->gap = why;
        }
    }
    json_close_array(out);
    table_clear(&listed, NULL);
    return true;
}

const struct console_job_type producers_console_job = {{"topic"}, list_producers};
