#include "nameserver/grpc/checks.h"

#include "common/grpc/relay.h"
#include "common/grpc/server.h"
#include "common/memory.h"

#define TEND_MS 1000
/* As many as a node remembers of one client. */
#define TOPICS_MAX 4096

struct check_stream {
    struct check_streams *streams;
    struct grpc_call *call;
    struct timer *timer;
    struct table polls; /* By replica group. */
    LIST_ENTRY(check_stream) link;
};

struct check_poll {
    struct check_stream *stream;
    char *group;
};

static void polled(void *arg, const struct frame *response, const struct error *err)
{
    (void)err;
    struct check_poll *poll = arg;
    struct check_stream *stream = poll->stream;
    table_remove(&stream->polls, bytes_of(poll->group));
    free(poll->group);
    free(poll);
    if (response && response->code == RES_SUCCESS && response->body.size > 0) {
        grpc_push(stream->call, response->body);
        timer_once(stream->timer, 0);
    }
}

static bool has_a_topic_of(const struct registered_group *group, const struct grpc_call *call)
{
    const Pb__Publishing *publishing =
        ((const Pb__TelemetryCommand *)call->request)->settings->publishing;
    for (size_t i = 0; i < MIN_OF(publishing->n_topics, TOPICS_MAX); i++)
        if (table_get(&group->topics, resource_name(publishing->topics[i])))
            return true;
    return false;
}

static void poll_groups(struct check_stream *stream)
{
    TABLE_FOREACH (at, &stream->streams->registry->groups) {
        const struct registered_group *group = at.value;
        struct bytes name = bytes_of(group->name);
        if (table_get(&stream->polls, name) || !has_a_topic_of(group, stream->call))
            continue;
        struct client *client = forwarder_client(stream->streams->forwarder, name);
        if (!client)
            continue;
        struct check_poll *poll = NEW(struct check_poll);
        *poll = (struct check_poll){stream, text_duplicate(group->name)};
        table_put(&stream->polls, name, poll);
        grpc_relay(client, stream->call, false, (struct forward_id){0}, polled, poll);
    }
}

static void finish(struct check_stream *stream)
{
    INVARIANT(stream->polls.count == 0);
    table_clear(&stream->polls, NULL);
    timer_free(stream->timer);
    LIST_REMOVE(stream, link);
    grpc_finish(stream->call);
    free(stream);
}

static void tend(void *arg)
{
    struct check_stream *stream = arg;
    timer_once(stream->timer, TEND_MS);
    if (!grpc_is_cancelled(stream->call))
        poll_groups(stream);
    else if (stream->polls.count == 0)
        finish(stream);
}

void check_streams_add(struct check_streams *streams, struct grpc_call *call)
{
    grpc_push(call, buffer_bytes(&call->answer));
    buffer_free(&call->answer);
    struct check_stream *stream = NEW(struct check_stream);
    *stream = (struct check_stream){streams, call, timer_new(streams->loop, tend, stream)};
    LIST_INSERT_HEAD(&streams->all, stream, link);
    timer_once(stream->timer, 0);
}

void check_streams_close(struct check_streams *streams)
{
    for (struct check_stream *stream = LIST_FIRST(&streams->all), *next; stream; stream = next) {
        next = LIST_NEXT(stream, link);
        finish(stream);
    }
}
