#include "nameserver/records/etcd_client.h"

#include <errno.h>

#include "common/clock.h"
#include "common/memory.h"

/* Each try costs etcd a bcrypt hash, so a wrong password is not tried for every call. */
#define REFUSAL_STANDS_MS 2000

struct etcd_call {
    struct etcd_client *client;
    const char *path;
    struct buffer body;
    bool needs_leader;
    gateway_callback *done;
    void *arg;
    uint64_t logins; /* The client's when the call went out. */
    bool is_repeat;
    STAILQ_ENTRY(etcd_call) link;
};

struct etcd_client {
    struct gateway *gateway;
    struct buffer credentials;        /* The body of a login, or empty. */
    STAILQ_HEAD(, etcd_call) waiting; /* For the login under way. */
    uint64_t logins;
    struct error refusal;
    int64_t refused_until_ms;
};

static void finish(struct etcd_call *call, const struct json *answer, const struct error *err)
{
    call->done(call->arg, answer, err);
    buffer_free(&call->body);
    free(call);
}

static void on_answer(void *arg, const struct json *answer, const struct error *err);

static void send_call(struct etcd_call *call)
{
    call->logins = call->client->logins;
    gateway_post(call->client->gateway, call->path, buffer_bytes(&call->body), call->needs_leader,
                 on_answer, call);
}

static void on_login(void *arg, const struct json *answer, const struct error *err)
{
    (void)answer;
    struct etcd_client *client = arg;
    client->logins += !err;
    if (err) {
        client->refusal = *err;
        if (err->system_code == EPERM)
            client->refused_until_ms = steady_ms() + REFUSAL_STANDS_MS;
    }
    for (struct etcd_call *call; (call = STAILQ_FIRST(&client->waiting));) {
        STAILQ_REMOVE_HEAD(&client->waiting, link);
        if (err)
            finish(call, NULL, &client->refusal);
        else
            send_call(call);
    }
}

static void repeat_as_user(struct etcd_client *client, struct etcd_call *call)
{
    call->is_repeat = true;
    if (call->logins != client->logins) {
        send_call(call);
    } else if (steady_ms() < client->refused_until_ms) {
        finish(call, NULL, &client->refusal);
    } else {
        if (STAILQ_EMPTY(&client->waiting))
            gateway_log_in(client->gateway, buffer_bytes(&client->credentials), on_login, client);
        STAILQ_INSERT_TAIL(&client->waiting, call, link);
    }
}

static void on_answer(void *arg, const struct json *answer, const struct error *err)
{
    struct etcd_call *call = arg;
    if (!err || err->system_code != EACCES) {
        finish(call, answer, err);
    } else if (call->client->credentials.size > 0 && !call->is_repeat) {
        repeat_as_user(call->client, call);
    } else {
        struct error why = *err;
        if (call->client->credentials.size == 0)
            error_hint(&why, "etcd has authentication on, so set etcdUser and etcdPassword");
        finish(call, NULL, &why);
    }
}

void etcd_client_post(struct etcd_client *client, const char *path, struct bytes body,
                      bool needs_leader, gateway_callback *done, void *arg)
{
    struct etcd_call *call = NEW(struct etcd_call);
    *call =
        (struct etcd_call){client, path, .needs_leader = needs_leader, .done = done, .arg = arg};
    buffer_add(&call->body, body);
    send_call(call);
}

struct etcd_client *etcd_client_new(struct loop *loop, const char *endpoints, const char *user,
                                    const char *password, struct error *err)
{
    struct gateway *gateway = gateway_new(loop, endpoints, *user != '\0', err);
    if (!gateway)
        return NULL;
    struct etcd_client *client = NEW(struct etcd_client);
    client->gateway = gateway;
    STAILQ_INIT(&client->waiting);
    if (*user) {
        json_open_object(&client->credentials);
        json_put_text_field(&client->credentials, "name", bytes_of(user));
        json_put_text_field(&client->credentials, "password", bytes_of(password));
        json_close_object(&client->credentials);
    }
    return client;
}

void etcd_client_free(struct etcd_client *client)
{
    gateway_free(client->gateway);
    buffer_free(&client->credentials);
    free(client);
}
