/* How the check of an undecided transaction reaches a producer, on this node or through a slave. */
#include "common/clock.h"
#include "common/grpc/client_settings.h"
#include "common/grpc/relay.h"
#include "common/memory.h"
#include "node/grpc/client.h"
#include "node/grpc/tokens.h"

#define POLL_MS 10000
#define BETWEEN_POLLS_MS 3000
#define JOIN_EVERY_MS 5000

static void set_stream(struct grpc_client *client, struct grpc_call *call)
{
    if (client->stream)
        grpc_finish(client->stream);
    client->stream = call;
    client->stream_changed_ms = steady_ms();
}

void checks_drop_stream(struct grpc_client *client)
{
    set_stream(client, NULL);
    client->stream_changed_ms = 0;
    buffer_free(&client->unsent);
}

static bool has_own_stream(const struct grpc_client *client)
{
    return client->stream && client->stream->peer && !grpc_is_cancelled(client->stream);
}

static void send_unsent(struct grpc_client *client)
{
    if (!client->stream || client->unsent.size == 0)
        return;
    if (client->stream->peer) {
        grpc_push(client->stream, buffer_bytes(&client->unsent));
    } else {
        buffer_add(&client->stream->answer, buffer_bytes(&client->unsent));
        set_stream(client, NULL);
    }
    buffer_free(&client->unsent);
}

void checks_push(struct client_session *session, struct half_id half, const struct record *message)
{
    struct grpc_client *client = CONTAINER_OF(session, struct grpc_client, session);
    struct grpc_call *scratch = NEW(struct grpc_call);
    scratch->language = bytes_of(client->language);
    struct delivered_message delivered;
    delivered_message_init(&delivered, scratch, client->adapter->digester, message);
    Pb__RecoverOrphanedTransactionCommand check = PB__RECOVER_ORPHANED_TRANSACTION_COMMAND__INIT;
    check.message = &delivered.message;
    PB_SET(check, transaction_id,
           format_transaction_id(scratch, half, client->adapter->uses.settings->broker_name));
    Pb__TelemetryCommand command = PB__TELEMETRY_COMMAND__INIT;
    command.recover_orphaned_transaction_command = &check;
    /* One that does not fit is asked again later. */
    if (client->unsent.size + delivered.message.body.len <= DELIVERED_MAX_BYTES)
        grpc_encode(&client->unsent, &command.base);
    delivered_message_release(&delivered);
    grpc_call_free(scratch);
    send_unsent(client);
}

static void poll_master(struct grpc_client *client);

static void polled(void *arg, const struct frame *response, const struct error *err)
{
    (void)err;
    struct grpc_client *client = arg;
    client->is_polling = false;
    if (client->is_forgotten) {
        grpc_client_free(client);
    } else if (response && response->code == RES_SUCCESS && response->body.size > 0 &&
               has_own_stream(client)) {
        grpc_push(client->stream, response->body);
        poll_master(client);
    }
}

/* The poll is the producer's settings, with all the topics that are known here. */
static void poll_master(struct grpc_client *client)
{
    if (client->is_polling || !client->adapter->master || client->topics.count == 0)
        return;
    Pb__Resource *topics = allocate_zeroed(client->topics.count, sizeof *topics);
    Pb__Publishing publishing = PB__PUBLISHING__INIT;
    publishing.topics = allocate_zeroed(client->topics.count, sizeof(Pb__Resource *));
    TABLE_FOREACH (at, &client->topics) {
        topics[publishing.n_topics] = pb_resource(at.key);
        publishing.topics[publishing.n_topics] = &topics[publishing.n_topics];
        publishing.n_topics++;
    }
    Pb__Settings settings = PB__SETTINGS__INIT;
    settings.publishing = &publishing;
    Pb__TelemetryCommand command = PB__TELEMETRY_COMMAND__INIT;
    command.settings = &settings;
    struct buffer encoded = {0};
    grpc_encode(&encoded, &command.base);

    const struct grpc_call *stream = client->stream;
    struct grpc_call poll = {.method = stream->method,
                             .message = bytes_after(buffer_bytes(&encoded), GRPC_PREFIX_BYTES),
                             .client_id = stream->client_id,
                             .language = stream->language,
                             .version = stream->version,
                             .account = stream->account,
                             .origin = stream->origin};
    client->is_polling = true;
    grpc_relay(client->adapter->master, &poll, true, (struct forward_id){0}, polled, client);
    buffer_free(&encoded);
    free(publishing.topics);
    free(topics);
}

static void join_topics(struct grpc_client *client)
{
    struct bytes *groups = allocate_zeroed(client->topics.count + 1, sizeof *groups);
    struct heartbeat heartbeat = {.producer_groups = groups};
    TABLE_FOREACH (at, &client->topics)
        groups[heartbeat.producer_group_count++] = at.key;
    struct refusal tried_again_later;
    (void)grpc_client_join(client, heartbeat, &tried_again_later);
    client->joined_ms = steady_ms();
    free(groups);
}

void checks_tend(struct grpc_client *client)
{
    int64_t now_ms = steady_ms();
    if (client->stream && grpc_is_cancelled(client->stream))
        checks_drop_stream(client);
    else if (client->stream && !client->stream->peer &&
             now_ms - client->stream_changed_ms > POLL_MS)
        set_stream(client, NULL);

    bool is_reachable = client->stream || (client->stream_changed_ms &&
                                           now_ms - client->stream_changed_ms < BETWEEN_POLLS_MS);
    if (is_reachable && (!client->joined_ms || now_ms - client->joined_ms > JOIN_EVERY_MS)) {
        join_topics(client);
    } else if (!is_reachable && client->joined_ms) {
        broker_session_closed(client->adapter->uses.broker, &client->session);
        client->joined_ms = 0;
        buffer_free(&client->unsent);
    }
    if (has_own_stream(client))
        poll_master(client);
}

void checks_take_stream(struct grpc_client *client, struct grpc_call *call)
{
    if (!call->peer && has_own_stream(client)) {
        grpc_finish(call);
        return;
    }
    if (call->peer) {
        const Pb__TelemetryCommand *command = call->request;
        grpc_answer_producer(call, *command->settings, *client->adapter->uses.max_body_bytes);
        grpc_push(call, buffer_bytes(&call->answer));
        buffer_free(&call->answer);
    }
    set_stream(client, call);
    client->joined_ms = 0;
    checks_tend(client);
    send_unsent(client);
}
