#include "common/clock.h"
#include "common/grpc/client_settings.h"
#include "common/grpc/relay.h"
#include "common/memory.h"
#include "node/grpc/client.h"
#include "node/grpc/filters.h"

#define SWEEP_MS 1000
#define CLIENTS_MAX 65536
#define VERSION_MAX_BYTES 64
#define CLIENT_TOPICS_MAX 4096
#define ALL_TOPICS_MAX (1 << 20)
/* A client with two connections has closed only one, if it sends a heartbeat within this time. */
#define LEASE_AFTER_CLOSE_MS 12000
#define LEASE_AFTER_TERMINATION_MS 1000

LIST_HEAD(grpc_client_list, grpc_client);

struct grpc_clients {
    struct grpc_adapter *adapter;
    struct table by_key;
    size_t topic_count;
    struct timer *sweep_timer;
};

static bool is_open(const struct client_session *session)
{
    return !CONTAINER_OF(session, struct grpc_client, session)->is_forgotten;
}

/* Every consumer pops all queues, so there is nothing to share out. */
static void push_rebalance(struct client_session *session, struct bytes group)
{
    (void)session, (void)group;
}

static void push_reply(struct client_session *session, const struct send *reply, done_callback done,
                       void *arg)
{
    (void)session, (void)reply;
    struct refusal refusal;
    refuse(&refusal, REASON_CLIENT_UNREACHABLE, "a gRPC client takes no replies");
    done(arg, &refusal);
}

/* By remoting's names, which tools know. Node.js's SDK calls itself HTTP. */
static const char *language_of(struct bytes header)
{
    static const char *const names[] = {"JAVA", "PYTHON", "GO", "CPP", "DOTNET", "RUST", "PHP"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (bytes_start_with(header, bytes_of(names[i])))
            return names[i];
    bool is_node = bytes_equal(header, BYTES("HTTP")) || bytes_start_with(header, BYTES("NODE"));
    return is_node ? "NODE_JS" : "OTHER";
}

static void set_peer(struct grpc_client *client, struct grpc_peer *peer)
{
    if (client->peer)
        LIST_REMOVE(client, of_peer);
    client->peer = peer;
    if (!peer)
        return;
    void **list = grpc_peer_attachment(peer);
    if (!*list)
        *list = NEW(struct grpc_client_list);
    LIST_INSERT_HEAD((struct grpc_client_list *)*list, client, of_peer);
}

static struct grpc_client *client_new_for(const struct grpc_job *job, struct bytes key)
{
    static const struct session_type type = {is_open, push_rebalance, checks_push, push_reply};
    struct grpc_client *client = NEW(struct grpc_client);
    client->session.type = &type;
    client->adapter = job->adapter;
    buffer_add(&client->key, key);
    client->account = (struct bytes){client->key.data, job->call->account.size};
    client->id = bytes_after(buffer_bytes(&client->key), client->account.size + 1);
    client->language = language_of(job->call->language);
    struct bytes version = job->call->version;
    buffer_add(&client->version,
               (struct bytes){version.data, MIN_OF(version.size, VERSION_MAX_BYTES)});
    return client;
}

/* NULL for a new client past the limit. */
static struct grpc_client *hear(const struct grpc_job *job)
{
    struct grpc_clients *clients = job->adapter->clients;
    struct bytes key = job_client_key(job);
    struct grpc_client *client = table_get(&clients->by_key, key);
    if (!client && clients->by_key.count >= CLIENTS_MAX)
        return NULL;
    if (clients->by_key.count == 0)
        timer_every(clients->sweep_timer, SWEEP_MS);
    if (!client)
        table_put(&clients->by_key, key, client = client_new_for(job, key));
    client->session.host = job->call->origin;
    client->heard_ms = steady_ms();
    /* A call may have waited since before its connection closed. */
    if (!grpc_is_cancelled(job->call))
        set_peer(client, job->call->peer);
    return client;
}

static struct grpc_client *need_client(struct grpc_job *job)
{
    struct grpc_client *client = hear(job);
    if (!client)
        grpc_refuse(job->call, CODE_TOO_MANY_REQUESTS, "this node has its limit of %d gRPC clients",
                    CLIENTS_MAX);
    return client;
}

void grpc_client_free(struct grpc_client *client)
{
    buffer_free(&client->key);
    buffer_free(&client->version);
    free(client);
}

static void forget(struct grpc_clients *clients, struct grpc_client *client)
{
    table_remove(&clients->by_key, buffer_bytes(&client->key));
    clients->topic_count -= client->topics.count;
    table_clear(&client->topics, NULL);
    set_peer(client, NULL);
    checks_drop_stream(client);
    broker_session_closed(clients->adapter->uses.broker, &client->session);
    client->is_forgotten = true;
    if (!client->is_polling)
        grpc_client_free(client);
}

bool grpc_client_join(struct grpc_client *client, struct heartbeat heartbeat,
                      struct refusal *refusal)
{
    struct caller caller = {.session = &client->session,
                            .account = client->account,
                            .origin = client->session.host,
                            .request_name = "Heartbeat"};
    heartbeat.client_id = client->id;
    heartbeat.language = client->language;
    heartbeat.sdk_version = buffer_bytes(&client->version);
    return broker_heartbeat(client->adapter->uses.broker, &caller, &heartbeat, refusal);
}

/* Without a list, the subscriptions that the client last gave stay in force. */
static bool join_consumers(struct grpc_client *client, struct bytes group,
                           const struct subscription_list *list, struct refusal *refusal)
{
    struct consumer_heartbeat consumer = {
        group,
        {.kind = CONSUMER_POPS, .starts_from = "CONSUME_FROM_LAST_OFFSET"},
        list ? list->topics : NULL,
        list ? list->count : 0};
    struct heartbeat heartbeat = {
        .consumers = &consumer, .consumer_count = 1, .lacks_subscriptions = !list};
    return grpc_client_join(client, heartbeat, refusal);
}

static void add_topic(struct grpc_client *client, struct bytes topic)
{
    struct grpc_clients *clients = client->adapter->clients;
    struct refusal refused_when_used;
    if (client->topics.count >= CLIENT_TOPICS_MAX || clients->topic_count >= ALL_TOPICS_MAX ||
        !check_topic_name(topic, &refused_when_used) || table_put(&client->topics, topic, client))
        return;
    clients->topic_count++;
    client->joined_ms = 0;
}

void grpc_clients_note_send(const struct grpc_job *job)
{
    const Pb__SendMessageRequest *request = job->call->request;
    const Pb__Message *message = request->n_messages > 0 ? request->messages[0] : NULL;
    if (!message || !message->system_properties ||
        message->system_properties->message_type != MESSAGE_TRANSACTION)
        return;
    struct grpc_client *client = hear(job);
    if (!client)
        return;
    add_topic(client, resource_name(message->topic));
    checks_tend(client);
}

static void tell_master(const struct grpc_job *job)
{
    if (job->adapter->master && !job->call->is_forwarded)
        grpc_relay_one_way(job->adapter->master, job->call);
}

void grpc_handle_heartbeat(struct grpc_job *job)
{
    const Pb__HeartbeatRequest *request = job->call->request;
    struct bytes group = resource_name(request->group);
    if (job->call->is_made_by_slave) {
        broker_hear_lease_connection(job->adapter->uses.broker, job_client_key(job),
                                     &job->call->origin);
        grpc_reply_ok(job->call);
        return;
    }
    struct grpc_client *client = need_client(job);
    if (!client)
        return;
    struct refusal refusal;
    bool ok = request->client_type == CLIENT_PRODUCER || group.size == 0 ||
              join_consumers(client, group, NULL, &refusal);
    broker_extend_leases(job->adapter->uses.broker, buffer_bytes(&client->key), &job->call->origin);
    if (ok)
        tell_master(job);
    job_answer_status(job, ok ? NULL : &refusal);
}

void grpc_handle_termination(struct grpc_job *job)
{
    struct bytes key = job_client_key(job);
    struct grpc_client *client = table_get(&job->adapter->clients->by_key, key);
    if (client)
        forget(job->adapter->clients, client);
    broker_end_leases(job->adapter->uses.broker, key, LEASE_AFTER_TERMINATION_MS);
    tell_master(job);
    grpc_reply_ok(job->call);
}

static void answer_consumer(struct grpc_job *job, struct grpc_client *client,
                            const Pb__Settings *settings)
{
    struct broker *broker = job->adapter->uses.broker;
    struct bytes group = resource_name(settings->subscription->group);
    struct retry_policy retries;
    struct refusal refusal;
    struct subscription_list list = subscription_list_read(settings->subscription);
    bool ok = broker_retry_policy(broker, &job->caller, group, &retries, &refusal) &&
              join_consumers(client, group, &list, &refusal);
    subscription_list_free(&list);
    if (!ok) {
        job_refuse(job, &refusal);
        return;
    }
    tell_master(job);
    grpc_answer_consumer(job->call, *settings, &retries, broker_group_is_fifo(broker, group));
    grpc_finish(job->call);
}

void grpc_handle_telemetry(struct grpc_job *job)
{
    const Pb__Settings *settings = ((const Pb__TelemetryCommand *)job->call->request)->settings;
    /* Anything else answers a command that we never give. */
    if (!settings) {
        grpc_finish(job->call);
        return;
    }
    struct grpc_client *client = grpc_check_settings(job->call, settings) ? need_client(job) : NULL;
    if (client && settings->subscription) {
        answer_consumer(job, client, settings);
    } else if (client) {
        for (size_t i = 0; i < settings->publishing->n_topics; i++)
            add_topic(client, resource_name(settings->publishing->topics[i]));
        checks_take_stream(client, job->call);
    }
}

void grpc_clients_drop_peer(struct grpc_clients *clients, struct grpc_peer *peer)
{
    void **attachment = grpc_peer_attachment(peer);
    struct grpc_client_list *list = *attachment;
    struct grpc_client *next = NULL;
    for (struct grpc_client *client = list ? LIST_FIRST(list) : NULL; client; client = next) {
        next = LIST_NEXT(client, of_peer);
        broker_end_leases(clients->adapter->uses.broker, buffer_bytes(&client->key),
                          LEASE_AFTER_CLOSE_MS);
        if (client->stream && !grpc_is_cancelled(client->stream))
            set_peer(client, NULL);
        else
            forget(clients, client);
    }
    free(list);
    *attachment = NULL;
}

static void sweep(void *arg)
{
    struct grpc_clients *clients = arg;
    int64_t silent_ms = steady_ms() - clients->adapter->uses.settings->client_silence_ms;
    TABLE_FOREACH (at, &clients->by_key) {
        struct grpc_client *client = at.value;
        checks_tend(client);
        if (!client->stream && client->heard_ms < silent_ms)
            forget(clients, client);
    }
    if (clients->by_key.count == 0)
        timer_stop(clients->sweep_timer);
}

struct grpc_clients *grpc_clients_new(struct grpc_adapter *adapter)
{
    struct grpc_clients *clients = NEW(struct grpc_clients);
    clients->adapter = adapter;
    clients->sweep_timer = timer_new(adapter->uses.loop, sweep, clients);
    return clients;
}

void grpc_clients_free(struct grpc_clients *clients)
{
    TABLE_FOREACH (at, &clients->by_key)
        forget(clients, at.value);
    table_clear(&clients->by_key, NULL);
    timer_free(clients->sweep_timer);
    free(clients);
}
