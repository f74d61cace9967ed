#include "admin/client/remote.h"

#include <ctype.h>

#include "common/clock.h"
#include "common/memory.h"
#include "common/net/address_group.h"
#include "common/remoting/auditor.h"
#include "common/table.h"
#include "ha/nameserver_requests.h"

#define DEFAULT_NAMESERVER "127.0.0.1:9876"
/* Shorter, since the next nameserver may answer. */
#define NAMESERVER_TIMEOUT_MS 3000
/* Shorter still, since one has answered already. */
#define SECOND_OPINION_TIMEOUT_MS 1000
#define TOPIC_NAME_MAX_BYTES 255

struct remote {
    struct loop *loop;
    struct table clients;
    struct table outside_addresses; /* By inside address. Empty unless this machine is outside. */
    char **nameservers;
    size_t nameserver_count;
    int64_t patience_ms;
    const char *user;
    size_t preferred;    /* The nameserver that answered last. */
    struct table silent; /* Nameservers that once did not answer, and are not waited for again. */
};

static void add_nameservers(struct remote *remote, const char *list)
{
    char expanded[ADDRESS_GROUP_MAX_BYTES];
    address_group_expand(list, expanded);
    struct bytes rest = bytes_of(expanded), part;
    while (bytes_split(&rest, ';', &part)) {
        remote->nameservers =
            reallocate(remote->nameservers, remote->nameserver_count + 1, sizeof(char *));
        remote->nameservers[remote->nameserver_count++] = bytes_duplicate(part);
    }
}

struct remote *remote_new(const char *nameservers)
{
    struct remote *remote = NEW(struct remote);
    remote->loop = loop_new();
    remote->patience_ms = REMOTE_TIMEOUT_MS;
    const char *choices[] = {nameservers, getenv("NAMESRV_ADDR"), DEFAULT_NAMESERVER};
    for (size_t i = 0; i < COUNT_OF(choices) && remote->nameserver_count == 0; i++)
        add_nameservers(remote, choices[i]);
    return remote;
}

void remote_free(struct remote *remote)
{
    TABLE_FOREACH (cursor, &remote->clients)
        client_free(cursor.value);
    table_clear(&remote->clients, NULL);
    table_clear(&remote->silent, NULL);
    table_clear(&remote->outside_addresses, free);
    for (size_t i = 0; i < remote->nameserver_count; i++)
        free(remote->nameservers[i]);
    free(remote->nameservers);
    loop_free(remote->loop);
    free(remote);
}

struct loop *remote_loop(struct remote *remote)
{
    return remote->loop;
}

size_t remote_nameserver_count(const struct remote *remote)
{
    return remote->nameserver_count;
}

const char *remote_nameserver(const struct remote *remote, size_t index)
{
    return remote->nameservers[index];
}

void remote_set_patience(struct remote *remote, int64_t patience_ms)
{
    remote->patience_ms = patience_ms;
}

int64_t remote_patience_ms(const struct remote *remote)
{
    return remote->patience_ms;
}

void remote_act_for(struct remote *remote, const char *user)
{
    remote->user = user;
}

void remote_pause(struct remote *remote, int64_t duration_ms)
{
    int64_t end_ms = steady_ms() + duration_ms;
    for (int64_t left_ms = duration_ms; left_ms > 0; left_ms = end_ms - steady_ms())
        loop_run_once(remote->loop, left_ms);
}

const char *remote_address_to_dial(const struct remote *remote, const char *address)
{
    const char *outside = table_get(&remote->outside_addresses, bytes_of(address));
    return outside ? outside : address;
}

struct client *remote_client(struct remote *remote, const char *address)
{
    address = remote_address_to_dial(remote, address);
    struct client *client = table_get(&remote->clients, bytes_of(address));
    if (!client) {
        client = client_new(remote->loop, address);
        table_put(&remote->clients, bytes_of(address), client);
    }
    return client;
}

static struct frame *call_and_wait(void *remote, const char *address, int code,
                                   const struct fields *fields, struct bytes body,
                                   struct error *err)
{
    const char *user = ((const struct remote *)remote)->user;
    struct fields named = {0};
    if (user) {
        if (fields)
            named = *fields; /* Its numbers stay in the original, which outlasts the call. */
        fields_add(&named, ON_BEHALF_FIELD, bytes_of(user));
        fields = &named;
    }
    return client_call_and_wait(remote_client(remote, address), code, fields, body,
                                remote_patience_ms(remote), err);
}

struct asker remote_asker(struct remote *remote)
{
    return (struct asker){call_and_wait, remote};
}

struct frame *remote_call(struct remote *remote, const char *address, int code,
                          const struct fields *fields, struct bytes body, struct error *err)
{
    return ask(remote_asker(remote), address, code, fields, body, err);
}

struct frame *remote_ask_nameserver(struct remote *remote, int code, const struct fields *fields,
                                    struct bytes body, struct error *err)
{
    for (size_t tried = 0; tried < remote->nameserver_count; tried++) {
        struct client *client = remote_client(remote, remote->nameservers[remote->preferred]);
        struct frame *response =
            client_call_and_wait(client, code, fields, body, NAMESERVER_TIMEOUT_MS, err);
        if (response)
            return response;
        table_put(&remote->silent, bytes_of(remote->nameservers[remote->preferred]), remote);
        remote->preferred = (remote->preferred + 1) % remote->nameserver_count;
    }
    error_context(err, "no nameserver answers");
    error_hint(err, "start one with 'gantry cluster', or name yours with -n HOST:PORT");
    return NULL;
}

const struct json *remote_query(struct remote *remote, int code, const struct fields *fields,
                                struct error *err)
{
    struct frame *response = remote_ask_nameserver(remote, code, fields, NO_BYTES, err);
    if (!response)
        return NULL;
    const struct json *body = NULL;
    if (response->code == RES_SUCCESS) {
        body = json_parse(response->body, err);
    } else {
        remote_refusal(remote->nameservers[remote->preferred], response, err);
        if (response->code == RES_TOPIC_NOT_EXIST)
            err->system_code = CAUSE_NO_ROUTE;
        if (response->code == RES_REQUEST_CODE_NOT_SUPPORTED)
            error_hint(err, "-n takes the address of a nameserver, not of a node");
    }
    free(response);
    return body;
}

static const struct json *second_opinion(struct remote *remote, const char *nameserver, int code,
                                         const struct fields *fields)
{
    if (table_get(&remote->silent, bytes_of(nameserver)))
        return NULL;
    struct error ignored;
    struct frame *response = client_call_and_wait(remote_client(remote, nameserver), code, fields,
                                                  NO_BYTES, SECOND_OPINION_TIMEOUT_MS, &ignored);
    if (!response)
        table_put(&remote->silent, bytes_of(nameserver), remote);
    return json_of_answer(nameserver, response, &ignored);
}

static void note_outside_addresses(struct remote *remote, const struct json *groups)
{
    JSON_FOREACH (group, groups) {
        JSON_FOREACH (node, json_field(group, KEY_OUTSIDE))
            free(table_put(&remote->outside_addresses, json_text(node->key),
                           bytes_duplicate(json_text(node))));
    }
}

/* Hands each nameserver's answer to take. Fails with the first one's reason if there is none. */
static bool query_all(struct remote *remote, int code, struct fields *fields,
                      void (*take)(void *out, const struct json *body), void *out,
                      struct error *err)
{
    fields_add(fields, FIELD_WITH_MISSING, BYTES("true"));
    bool answered = false;
    for (size_t i = 0; i < remote->nameserver_count; i++) {
        const char *other = remote->nameservers[(remote->preferred + i) % remote->nameserver_count];
        const struct json *body = i == 0 ? remote_query(remote, code, fields, err)
                                         : second_opinion(remote, other, code, fields);
        if (!body)
            continue;
        note_outside_addresses(remote, json_field(body, "brokerAddrTable"));
        note_outside_addresses(remote, json_field(body, "brokerDatas"));
        note_outside_addresses(remote, json_field(body, KEY_RETURNED));
        take(out, body);
        json_free(body);
        answered = true;
    }
    return answered;
}

static void take_cluster(void *list, const struct json *body)
{
    struct group_list more = group_list_of_cluster(body);
    group_list_merge(list, &more);
}

static void take_route(void *list, const struct json *body)
{
    struct group_list more = group_list_of_route(body);
    group_list_merge(list, &more);
}

static void take_topics(void *names, const struct json *body)
{
    JSON_FOREACH (item, json_field(body, "topicList"))
        name_list_add(names, json_text(item));
}

bool remote_topics(struct remote *remote, struct name_list *out, struct error *err)
{
    struct fields fields = {0};
    bool ok =
        query_all(remote, REQ_GET_ALL_TOPIC_LIST_FROM_NAMESERVER, &fields, take_topics, out, err);
    name_list_sort(out);
    return ok;
}

bool remote_cluster(struct remote *remote, struct group_list *out, struct error *err)
{
    struct fields fields = {0};
    *out = (struct group_list){0};
    if (!query_all(remote, REQ_GET_BROKER_CLUSTER_INFO, &fields, take_cluster, out, err))
        return false;
    if (out->count > 0)
        return true;
    const char *nameserver = remote->nameservers[remote->preferred];
    error_set(err, "the nameserver at %s knows no node; start one with 'gantry node -n %s'",
              nameserver, nameserver);
    err->system_code = CAUSE_NO_ROUTE;
    return false;
}

static void take_returned(void *list, const struct json *body)
{
    struct group_list more = group_list_of_returned(body);
    group_list_merge(list, &more);
}

struct group_list remote_returned(struct remote *remote)
{
    struct fields fields = {0};
    struct group_list list = {0};
    struct error ignored;
    if (remote->silent.count < remote->nameserver_count)
        query_all(remote, REQ_GET_BROKER_CLUSTER_INFO, &fields, take_returned, &list, &ignored);
    return list;
}

/* A master that has died may have been the only node to apply the topic's creation. */
static void explain_no_route(struct remote *remote, const char *topic, struct error *err)
{
    struct group_list cluster;
    struct error ignored;
    (void)remote_cluster(remote, &cluster, &ignored);
    size_t at = 0;
    while (at < cluster.count && listed_master(&cluster.groups[at]))
        at++;
    if (at < cluster.count)
        error_set(err,
                  "no node that is up serves the topic '%s', but %s has no master, and may hold "
                  "it; see 'gantry status'",
                  topic, cluster.groups[at].broker_name);
    else
        error_set(err, "there is no topic '%s'; 'gantry topic list' shows those that exist", topic);
    err->system_code = CAUSE_NO_ROUTE;
    group_list_free(&cluster);
}

bool remote_route(struct remote *remote, const char *topic, struct group_list *out,
                  struct error *err)
{
    struct fields fields = {0};
    fields_add(&fields, "topic", bytes_of(topic));
    *out = (struct group_list){0};
    if (query_all(remote, REQ_GET_ROUTEINFO_BY_TOPIC, &fields, take_route, out, err))
        return true;
    if (err->system_code == CAUSE_NO_ROUTE)
        explain_no_route(remote, topic, err);
    return false;
}

void remote_refresh_route(struct remote *remote, const char *topic, struct group_list *route)
{
    struct group_list fresh;
    struct error ignored = {0};
    if (remote_route(remote, topic, &fresh, &ignored)) {
        group_list_free(route);
        *route = fresh;
    }
}

bool check_topic_argument(const char *topic, struct error *err)
{
    size_t size = 0;
    while (isalnum((unsigned char)topic[size]) || (topic[size] && strchr("_-%|", topic[size])))
        size++;
    if (size == 0 || topic[size])
        return error_set(err, "'%s' is no topic name: use letters, digits, '_' and '-'", topic);
    return size <= TOPIC_NAME_MAX_BYTES || error_set(err, "the topic's name is too long");
}
