#include "admin/console/directory.h"

#include "common/memory.h"
#include "common/table.h"

struct listed {
    int64_t queues;
    struct buffer groups;  /* The items of a JSON array. */
    struct buffer missing; /* Likewise. */
};

struct group_list directory_groups(const struct nameserver_view *view, const char *topic)
{
    struct buffer text = {0};
    struct error err;
    struct group_list list = {0};
    if (topic)
        view->put_route(view->source, bytes_of(topic), &text);
    else
        view->put_cluster(view->source, &text);
    const struct json *body = json_parse(buffer_bytes(&text), &err);
    if (body) {
        list = topic ? group_list_of_route(body) : group_list_of_cluster(body);
        json_free(body);
    }
    buffer_free(&text);
    return list;
}

static void add_share(void *topics, struct topic_share share)
{
    struct listed *listed = table_get(topics, share.topic);
    if (!listed) {
        listed = NEW(struct listed);
        table_put(topics, share.topic, listed);
    }
    listed->queues += share.queues;
    json_put_text(share.missing ? &listed->missing : &listed->groups, bytes_of(share.group));
}

void directory_put_topics(const struct nameserver_view *view, struct buffer *out)
{
    struct group_list cluster = directory_groups(view, NULL);
    struct table topics = {0};
    view->each_share(view->source, add_share, &topics);
    json_open_array(out);
    TABLE_FOREACH (at, &topics) {
        struct listed *listed = at.value;
        json_open_object(out);
        json_put_text_field(out, "name", at.key);
        json_put_int_field(out, "queues", listed->queues);
        json_put_bool_field(out, "builtIn", is_built_in_topic(at.key, &cluster));
        json_open_array_field(out, "groups");
        json_put_raw(out, buffer_bytes(&listed->groups));
        json_close_array(out);
        json_open_array_field(out, "missing");
        json_put_raw(out, buffer_bytes(&listed->missing));
        json_close_array(out);
        json_close_object(out);
        buffer_free(&listed->groups);
        buffer_free(&listed->missing);
    }
    json_close_array(out);
    table_clear(&topics, free);
    group_list_free(&cluster);
}
