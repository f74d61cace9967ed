/* The limit that this machine's sockets set: a server that parses each send and only answers. */
#include <pthread.h>

#include "cli/bench/bench.h"
#include "common/memory.h"
#include "common/remoting/server.h"

struct answerer {
    struct loop *loop;
    struct server *server;
    pthread_t thread;
};

/* As long as a node's answer. */
static void answer(void *module, struct request *request)
{
    (void)module;
    struct fields fields;
    fields.count = 0;
    fields_add(&fields, "msgId", BYTES("00000000000000000000000000000000"));
    fields_add_int(&fields, "queueId", 0);
    fields_add_int(&fields, "queueOffset", 0);
    fields_add(&fields, "MSG_REGION", BYTES("DefaultRegion"));
    fields_add(&fields, "TRACE_ON", BYTES("true"));
    reply(request, RES_SUCCESS, &fields, NO_BYTES);
}

static const struct request_type requests[] = {
    {REQ_SEND_MESSAGE_V2, "send", NEEDS_PUB, 0, answer},
    {REQ_SEND_BATCH_MESSAGE, "send_batch", NEEDS_PUB, 0, answer},
    {0},
};

static void *serve(void *loop)
{
    loop_run(loop);
    return NULL;
}

static void stop_serving(void *loop)
{
    loop_stop(loop);
}

static void free_answerer(struct answerer *answerer)
{
    server_free(answerer->server);
    loop_free(answerer->loop);
    free(answerer);
}

struct answerer *answerer_start(struct bench *bench, struct error *err)
{
    struct answerer *answerer = NEW(struct answerer);
    answerer->loop = loop_new();
    answerer->server = server_new(answerer->loop);
    server_add_handlers(answerer->server, requests, NULL);
    if (!server_listen(answerer->server, "127.0.0.1", 0, err)) {
        free_answerer(answerer);
        return NULL;
    }
    char *address = text_format("127.0.0.1:%u", server_port(answerer->server));
    bench->targets = NEW(struct target);
    targets_add(bench, address, "broker-a", (size_t)bench->options.queues);
    free(address);
    INVARIANT(pthread_create(&answerer->thread, NULL, serve, answerer->loop) == 0);
    return answerer;
}

void answerer_stop(struct answerer *answerer)
{
    if (!answerer)
        return;
    loop_post(answerer->loop, stop_serving, answerer->loop);
    pthread_join(answerer->thread, NULL);
    free_answerer(answerer);
}
