/* Troubles of nameservers and routes: the causes of "No route info". */
#include <inttypes.h>

#include "cli/doctor/checks.h"
#include "common/memory.h"
#include "common/settings/spelling.h"
#include "ha/nameserver_requests.h"

struct view {
    bool answered;
    struct group_list cluster;
    struct error why;
};

static bool lists_node(const struct group_list *cluster, const char *name, const char *address)
{
    const struct listed_group *group = group_list_find(cluster, name);
    for (size_t i = 0; group && i < group->node_count; i++)
        if (strcmp(group->nodes[i].address, address) == 0)
            return true;
    return false;
}

/* Names the nodes of views[from] that another nameserver lacks, unless an earlier one had them. */
static void compare_views(struct findings *findings, struct remote *remote,
                          const struct view *views, size_t from, const struct listed_group *group)
{
    for (size_t n = 0; n < group->node_count; n++) {
        const char *address = group->nodes[n].address, *lacking = NULL;
        bool told = false;
        for (size_t i = 0; i < remote_nameserver_count(remote); i++) {
            bool listed = lists_node(&views[i].cluster, group->broker_name, address);
            told |= listed && i < from;
            lacking = views[i].answered && !listed ? remote_nameserver(remote, i) : lacking;
        }
        if (told || !lacking)
            continue;
        note_cause(findings, TROUBLE_NO_ROUTE, address,
                   "the nameserver %s does not know this node of %s, so the clients that ask there "
                   "miss it or get \"No route info\"",
                   lacking, group->broker_name);
        note_cure(findings,
                  "put every nameserver in the node's namesrvAddr, and let it reach them");
    }
}

static size_t nodes_in(const struct group_list *cluster)
{
    size_t count = 0;
    for (size_t i = 0; i < cluster->count; i++)
        count += cluster->groups[i].node_count;
    return count;
}

static void check_views(struct findings *findings, struct remote *remote, const struct view *views)
{
    for (size_t i = 0; i < remote_nameserver_count(remote); i++) {
        for (size_t g = 0; g < views[i].cluster.count; g++)
            compare_views(findings, remote, views, i, &views[i].cluster.groups[g]);
        if (views[i].answered)
            continue;
        note_cause(findings, TROUBLE_NAMESERVER, remote_nameserver(remote, i),
                   "it lists no cluster: %s", views[i].why.text);
        note_cure(findings,
                  "start that nameserver, or take it out of the nodes' and clients' lists");
    }
}

static void check_memory(struct findings *findings, const char *address, const struct json *body)
{
    struct bytes trouble = json_text_field(body, KEY_TROUBLE);
    if (trouble.size == 0)
        return;
    note_cause(findings, TROUBLE_NAMESERVER, address, "%.*s", BYTES_ARG(trouble));
    note_cure(findings, "do that on its machine; it needs no restart");
}

static void check_returned(struct findings *findings, const struct group_list *returned,
                           const struct group_list *cluster)
{
    for (size_t i = 0; i < returned->count; i++) {
        const struct listed_group *group = &returned->groups[i];
        struct error cure;
        error_returned_cure(&cure, group, cluster);
        note_cause(findings, TROUBLE_NO_ROUTE, group->broker_name,
                   "it was forgotten and runs again at %s, but serves no clients, since it may "
                   "hold messages that were deleted meanwhile",
                   group->missing.names[0]);
        note_cure(findings, "%s", cure.text);
    }
}

bool examine_nameservers(struct findings *findings, struct session *session, struct error *err)
{
    struct remote *remote = session->remote;
    size_t count = remote_nameserver_count(remote);
    struct view *views = allocate_zeroed(count, sizeof *views), *fullest = NULL;
    struct group_list returned = {0};
    struct fields fields = {0};
    fields_add(&fields, FIELD_WITH_MISSING, BYTES("true"));
    for (size_t i = 0; i < count; i++) {
        const char *address = remote_nameserver(remote, i);
        struct view *view = &views[i];
        const struct json *body =
            json_of_answer(address,
                           ask(session->asker, address, REQ_GET_BROKER_CLUSTER_INFO, &fields,
                               NO_BYTES, &view->why),
                           &view->why);
        if (!body)
            continue;
        *view = (struct view){true, group_list_of_cluster(body)};
        check_memory(findings, address, body);
        struct group_list more = group_list_of_returned(body);
        group_list_merge(&returned, &more);
        json_free(body);
        if (!fullest || nodes_in(&view->cluster) > nodes_in(&fullest->cluster))
            fullest = view;
    }
    if (fullest) {
        check_views(findings, remote, views);
        session->cluster = fullest->cluster;
        fullest->cluster = (struct group_list){0};
        for (size_t i = 0; i < count; i++)
            group_list_merge(&session->cluster, &views[i].cluster);
    } else {
        *err = views[0].why;
        error_context(err, "no nameserver answers");
        error_hint(err, "start one, or name yours with -n HOST:PORT");
    }
    if (fullest && session->cluster.count == 0) {
        const char *address = remote_nameserver(remote, (size_t)(fullest - views));
        note_cause(findings, TROUBLE_NO_ROUTE, address,
                   "no node is registered, so every client gets \"No route info\"");
        note_cure(findings,
                  "start a node with namesrvAddr=%s; if one runs, its log says why it "
                  "cannot register",
                  address);
    }
    check_returned(findings, &returned, &session->cluster);
    group_list_free(&returned);
    free(views);
    return fullest != NULL;
}

/* A restore keeps its topic closed until it is done, and leaves no other mark. */
static void note_closed(struct findings *findings, const char *topic, const char *broker_name)
{
    table_put(&findings->closed_topics, bytes_of(topic), findings);
    note_cause(
        findings, TROUBLE_CLOSED, topic,
        "in %s it is closed to all clients, as during an unfinished 'gantry restore --topic'",
        broker_name);
    note_cure(findings,
              "repeat that restore if it has stopped; it cannot go on after a send. Only if there "
              "was none, run 'gantry topic create %s --broker %s --allow both'",
              topic, broker_name);
}

/* A node that does not answer has a finding of its own. */
void examine_queue_counts(struct findings *findings, struct session *session,
                          const struct listed_group *group)
{
    struct error ignored;
    const struct json *body =
        ask_group_json(session->asker, group, REQ_GET_ALL_TOPIC_CONFIG, NULL, &ignored);
    JSON_FOREACH (config, json_field(body, "topicConfigTable")) {
        const char *topic = (const char *)json_text(config->key).data;
        int64_t read = json_int_field(config, "readQueueNums", 0);
        int64_t written = json_int_field(config, "writeQueueNums", 0);
        if (topic && json_int_field(config, "perm", -1) == 0)
            note_closed(findings, topic, group->broker_name);
        if (!topic || written <= read)
            continue;
        note_cause(findings, TROUBLE_HIDDEN_QUEUES, topic,
                   "in %s producers write to %" PRId64 " queues, and consumers read only %" PRId64,
                   group->broker_name, written, read);
        note_cure(findings, "run 'gantry topic create %s --queues %" PRId64 " --broker %s'", topic,
                  written, group->broker_name);
    }
    if (body)
        json_free(body);
}

static void explain_missing(struct findings *findings, struct session *session, const char *topic)
{
    struct error ignored;
    const struct json *body =
        remote_query(session->remote, REQ_GET_ALL_TOPIC_LIST_FROM_NAMESERVER, NULL, &ignored);
    struct spelling spelling = {.written = bytes_of(topic)};
    bool created_by_sends = false;
    JSON_FOREACH (item, json_field(body, "topicList")) {
        created_by_sends |= bytes_equal(json_text(item), BYTES(TEMPLATE_TOPIC));
        spelling_consider(&spelling, json_text(item));
    }
    note_cause(findings, TROUBLE_NO_ROUTE, topic, "no registered node has this topic, so %s",
               created_by_sends ? "consumers get \"No route info\" until a send creates it"
                                : "clients get \"No route info\"; with autoCreateTopicEnable off "
                                  "no send creates it");
    if (spelling.nearest.data)
        note_cure(findings,
                  "if you mean %.*s, correct the client; else run 'gantry topic create %s'",
                  BYTES_ARG(spelling.nearest), topic);
    else
        note_cure(findings, "run 'gantry topic create %s', or start the group that had it", topic);
    if (body)
        json_free(body);
}

bool examine_topic(struct findings *findings, struct session *session, const char *topic,
                   struct error *err)
{
    if (!session_need_route(session, topic, err)) {
        if (err->system_code != CAUSE_NO_ROUTE)
            return false;
        explain_missing(findings, session, topic);
        return true;
    }
    bool writable = false, led = false, readable = false;
    for (size_t i = 0; i < session->route.count; i++) {
        const struct listed_group *group = &session->route.groups[i];
        bool takes_sends = group->writable && group->write_queues;
        writable |= takes_sends;
        led |= takes_sends && listed_master(group);
        readable |= group->readable && group->read_queues;
        if (group->node_count)
            continue;
        note_cause(findings, TROUBLE_NO_ROUTE, topic,
                   "%s is missing, so consumers do not get the messages in its queues",
                   group->broker_name);
        note_cure(findings, "bring that group back, as its own finding says");
    }
    if (!writable || !readable) {
        note_cause(findings, TROUBLE_NO_ROUTE, topic, "its route has no queue to %s",
                   writable ? "read, so consumers get nothing"
                            : "write to, so producers get \"No route info\"");
        if (table_get(&findings->closed_topics, bytes_of(topic)))
            note_cure(findings, "finish its restore or open it, as the finding 'closed' says");
        else
            note_cure(findings,
                      "run 'gantry topic create %s --allow both'; that also undoes mqadmin's "
                      "wipeWritePerm",
                      topic);
    } else if (!led) {
        note_cause(findings, TROUBLE_NO_ROUTE, topic,
                   "none of its groups has a master, so producers get \"No route info\"");
        note_cure(findings, "give one a master, as its own finding says");
    }
    return true;
}
