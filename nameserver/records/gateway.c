#include "nameserver/records/gateway.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/http.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <openssl/err.h>

#include "common/clock.h"
#include "common/memory.h"
#include "common/net/resolver.h"
#include "common/net/tls/tls.h"

#define MAX_ENDPOINTS 9
#define MAX_IDLE_CONNECTIONS 4
#define SHORTEST_DEADLINE_MS 200
#define LONGEST_DEADLINE_MS 2000
#define ANSWER_MAX_BYTES (32 << 20)
#define HEADERS_MAX_BYTES 16384

static const char login_path[] = "/v3/auth/authenticate";

struct endpoint {
    char authority[ADDRESS_MAX_BYTES];
    char name[ADDRESS_MAX_BYTES];
    uint16_t port;
    bool https;
    size_t host_count; /* How many addresses the name had last. */
    size_t failures;   /* Which picks one of them. */
    struct evhttp_connection *idle[MAX_IDLE_CONNECTIONS];
    size_t idle_count;
};

struct gateway {
    struct loop *loop;
    struct endpoint endpoints[MAX_ENDPOINTS];
    size_t endpoint_count;
    size_t favourite;
    int64_t deadline_ms;
    bool has_user;
    char *token; /* NULL before a login. */
    LIST_HEAD(, gateway_post) posts;
};

struct gateway_post {
    struct gateway *gateway;
    const char *path;
    struct buffer body;
    bool needs_leader;
    gateway_callback *done;
    void *arg;
    LIST_ENTRY(gateway_post) link;
    size_t attempts;

    /* The current attempt. libevent forbids freeing a connection in its callback, so an answer
     * only notes its result and moves the deadline to now. */
    size_t endpoint;
    size_t failures_before; /* The endpoint's. */
    struct resolution *resolution;
    struct evhttp_connection *connection;
    struct timer *deadline;
    int64_t started_ms;
    bool ended;
    const struct json *answer;
    struct error err;
};

static bool take_scheme(struct bytes *url, struct bytes scheme)
{
    if (!bytes_equal_ignoring_case((struct bytes){url->data, MIN_OF(url->size, scheme.size)},
                                   scheme))
        return false;
    *url = bytes_after(*url, scheme.size);
    return true;
}

static bool add_endpoint(struct gateway *gateway, struct bytes url, struct error *err)
{
    if (gateway->endpoint_count == MAX_ENDPOINTS)
        return error_set(err, "there can be at most %d endpoints", MAX_ENDPOINTS);
    bool https = !take_scheme(&url, BYTES("http://")) && take_scheme(&url, BYTES("https://"));
    if (url.size && url.data[url.size - 1] == '/')
        url.size--;
    struct endpoint *endpoint = &gateway->endpoints[gateway->endpoint_count++];
    endpoint->https = https;
    if (url.size < sizeof endpoint->authority)
        memcpy(endpoint->authority, url.data, url.size);
    if (!*endpoint->authority || strpbrk(endpoint->authority, "/@ \t\r\n"))
        return error_set(err, "expected http://host:port or https://host:port, with no log-in");
    return address_split(endpoint->authority, endpoint->name, &endpoint->port, err);
}

static bool add_endpoints(struct gateway *gateway, const char *endpoints, struct error *err)
{
    struct bytes run;
    struct bytes url;
    for (struct bytes rest = bytes_of(endpoints); bytes_split(&rest, ';', &run);)
        while (bytes_split(&run, ',', &url))
            if (bytes_trim(url).size && !add_endpoint(gateway, bytes_trim(url), err))
                return false;
    return gateway->endpoint_count > 0 || error_set(err, "expected http://host:port");
}

bool gateway_check_endpoints(const char *endpoints, struct error *err)
{
    struct gateway scratch = {0};
    return add_endpoints(&scratch, endpoints, err);
}

struct gateway *gateway_new(struct loop *loop, const char *endpoints, bool has_user,
                            struct error *err)
{
    struct gateway *gateway = NEW(struct gateway);
    gateway->has_user = has_user;
    gateway->loop = loop;
    gateway->deadline_ms = SHORTEST_DEADLINE_MS;
    if (!add_endpoints(gateway, endpoints, err)) {
        free(gateway);
        return NULL;
    }
    return gateway;
}

static void abandon_attempt(struct gateway_post *post)
{
    resolution_cancel(post->resolution);
    if (post->connection)
        evhttp_connection_free(post->connection);
    post->resolution = NULL;
    post->connection = NULL;
}

static void finish(struct gateway_post *post)
{
    LIST_REMOVE(post, link);
    post->done(post->arg, post->answer, post->answer ? NULL : &post->err);
    json_free(post->answer);
    timer_free(post->deadline);
    buffer_free(&post->body);
    free(post);
}

void gateway_free(struct gateway *gateway)
{
    for (struct gateway_post *post = LIST_FIRST(&gateway->posts), *next; post; post = next) {
        next = LIST_NEXT(post, link);
        abandon_attempt(post);
        json_free(post->answer);
        post->answer = NULL;
        error_set(&post->err, "the nameserver is stopping");
        finish(post);
    }
    for (size_t i = 0; i < gateway->endpoint_count; i++)
        for (size_t j = 0; j < gateway->endpoints[i].idle_count; j++)
            evhttp_connection_free(gateway->endpoints[i].idle[j]);
    free(gateway->token);
    free(gateway);
}

/* Refusals that every member would repeat. Their HTTP statuses have other meanings too. */
static void classify_refusal(struct error *err)
{
    static const struct {
        const char *words;
        int code;
        const char *hint;
    } refusals[] = {
        {"database space exceeded", ENOSPC, NULL},
        {"user name is empty", EACCES, NULL},
        {"invalid auth token", EACCES, NULL},
        {"revision of auth store is old", EACCES, NULL},
        {"authentication failed", EPERM, "check etcdUser and etcdPassword"},
        {"has a common name", EPERM, "give tls.etcd.certPath one without CN"},
        {"permission denied", EPERM, "etcdUser needs readwrite on the prefix etcdKeyPrefix"},
    };
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        if (!strstr(err->text, refusals[i].words))
            continue;
        err->system_code = refusals[i].code;
        if (refusals[i].hint)
            error_hint(err, "%s", refusals[i].hint);
    }
}

/* Goes by the HTTP status, since etcd 3.6 has no "error" field. */
static const struct json *read_answer(struct evhttp_request *response, struct error *err)
{
    int status = response ? evhttp_request_get_response_code(response) : 0;
    if (status == 0) {
        error_set(err, "the connection failed");
        return NULL;
    }
    struct evbuffer *input = evhttp_request_get_input_buffer(response);
    struct bytes body = {evbuffer_pullup(input, -1), evbuffer_get_length(input)};
    const struct json *answer = json_parse(body, err);
    if (status == HTTP_OK && json_field(answer, "header"))
        return answer;
    struct bytes message = json_text_field(answer, "message");
    if (message.size)
        error_set(err, "HTTP %d: %.*s", status, BYTES_ARG(message));
    else if (bytes_start_with(body, BYTES("CommonName of client")))
        error_set(err,
                  "with authentication on, it refuses a client's certificate that has a common "
                  "name");
    else
        error_set(err, "HTTP %d without an answer of etcd's; is enable-grpc-gateway true?", status);
    /* The gateway cannot reach its own server, and passes on whatever its socket said. */
    if (status == HTTP_SERVUNAVAIL && message.size &&
        !bytes_start_with(message, BYTES("etcdserver"))) {
        error_hint(err, "with mutual TLS, etcd's own certificate needs the usage clientAuth");
        err->system_code = EPROTO; /* A named cause is logged also after a mere timeout. */
    }
    classify_refusal(err);
    json_free(answer);
    return NULL;
}

static void explain_tls_failure(struct gateway_post *post)
{
    struct bufferevent *channel = evhttp_connection_get_bufferevent(post->connection);
    unsigned long code = bufferevent_get_openssl_error(channel);
    if (ERR_GET_LIB(code) != ERR_LIB_SSL)
        return;
    tls_explain(bufferevent_openssl_get_ssl(channel), code, &post->err);
    error_context(&post->err, "TLS failed");
}

static void on_response(struct evhttp_request *response, void *arg)
{
    struct gateway_post *post = arg;
    post->answer = read_answer(response, &post->err);
    if (!post->answer && post->gateway->endpoints[post->endpoint].https)
        explain_tls_failure(post);
    post->ended = true;
    timer_once(post->deadline, 0);
}

static struct evhttp_connection *
new_connection(struct gateway *gateway, const struct endpoint *endpoint, const struct host *host)
{
    char ip[ADDRESS_MAX_BYTES];
    host_format_ip(host, ip);
    struct event_base *base = loop_base(gateway->loop);
    struct bufferevent *channel = NULL;
    if (endpoint->https) {
        channel = bufferevent_openssl_socket_new(base, -1, tls_new_etcd_client(endpoint->name),
                                                 BUFFEREVENT_SSL_CONNECTING,
                                                 BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
        INVARIANT(channel);
        bufferevent_openssl_set_allow_dirty_shutdown(channel, 1);
    }
    struct evhttp_connection *connection =
        evhttp_connection_base_bufferevent_new(base, NULL, channel, ip, endpoint->port);
    INVARIANT(connection);
    evhttp_connection_set_max_body_size(connection, ANSWER_MAX_BYTES);
    evhttp_connection_set_max_headers_size(connection, HEADERS_MAX_BYTES);
    return connection;
}

static void send_request(struct gateway_post *post, struct evhttp_connection *connection)
{
    const struct endpoint *endpoint = &post->gateway->endpoints[post->endpoint];
    post->connection = connection;
    struct evhttp_request *request = evhttp_request_new(on_response, post);
    INVARIANT(request);
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Host", endpoint->authority);
    evhttp_add_header(headers, "Content-Type", "application/json");
    /* etcd knows its gateway's calls by this, and would else take its own certificate's name for
     * the user's. Under TLS it also logs a warning for each such call, so only a user sends it. */
    if (post->gateway->has_user)
        evhttp_add_header(headers, "Accept", "application/json");
    if (post->gateway->token && post->path != login_path)
        evhttp_add_header(headers, "Authorization", post->gateway->token);
    if (post->needs_leader) /* A member that knows it has none then refuses at once. */
        evhttp_add_header(headers, "Grpc-Metadata-hasleader", "true");
    evbuffer_add(evhttp_request_get_output_buffer(request), post->body.data, post->body.size);
    if (evhttp_make_request(post->connection, request, EVHTTP_REQ_POST, post->path) != 0)
        on_response(NULL, post);
    /* TLS writes a request in several pieces, which must not wait for each other's acks. */
    int fd = bufferevent_getfd(evhttp_connection_get_bufferevent(post->connection));
    if (fd >= 0)
        (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static void on_resolved(void *arg, const struct hosts *hosts, const struct error *err)
{
    struct gateway_post *post = arg;
    struct endpoint *endpoint = &post->gateway->endpoints[post->endpoint];
    post->resolution = NULL;
    if (err) {
        post->err = *err;
        post->ended = true;
        timer_once(post->deadline, 0);
        return;
    }
    endpoint->host_count = hosts->count;
    const struct host *host = &hosts->of[post->failures_before % hosts->count];
    send_request(post, new_connection(post->gateway, endpoint, host));
}

static void attempt(struct gateway_post *post)
{
    struct gateway *gateway = post->gateway;
    struct endpoint *endpoint = &gateway->endpoints[gateway->favourite];
    post->attempts++;
    post->endpoint = gateway->favourite;
    post->failures_before = endpoint->failures;
    post->started_ms = steady_ms();
    post->ended = false;
    /* Checking a password is slow on purpose. */
    timer_once(post->deadline,
               post->path == login_path ? LONGEST_DEADLINE_MS : gateway->deadline_ms);
    struct host host;
    if (endpoint->idle_count)
        send_request(post, endpoint->idle[--endpoint->idle_count]);
    else if (host_from_literal(endpoint->name, endpoint->port, &host))
        send_request(post, new_connection(gateway, endpoint, &host));
    else
        post->resolution =
            resolution_start(gateway->loop, endpoint->name, endpoint->port, on_resolved, post);
}

static size_t member_count(const struct gateway *gateway)
{
    size_t count = 0;
    for (size_t i = 0; i < gateway->endpoint_count; i++)
        count += MAX_OF(gateway->endpoints[i].host_count, 1);
    return count;
}

static void note_success(struct gateway *gateway, struct gateway_post *post)
{
    struct endpoint *endpoint = &gateway->endpoints[post->endpoint];
    if (endpoint->idle_count < MAX_IDLE_CONNECTIONS)
        endpoint->idle[endpoint->idle_count++] = post->connection;
    else
        evhttp_connection_free(post->connection);
    post->connection = NULL;
    if (post->path == login_path && post->answer) {
        free(gateway->token);
        gateway->token = bytes_duplicate(json_text_field(post->answer, "token"));
    }
    if (post->needs_leader && (steady_ms() - post->started_ms) * 4 < gateway->deadline_ms)
        gateway->deadline_ms = MAX_OF(gateway->deadline_ms * 3 / 4, SHORTEST_DEADLINE_MS);
}

static void note_failure(struct gateway *gateway, struct gateway_post *post)
{
    abandon_attempt(post);
    gateway->endpoints[post->endpoint].failures = post->failures_before + 1;
    if (!post->ended) {
        error_set(&post->err, "no answer in %" PRId64 " ms", steady_ms() - post->started_ms);
        gateway->deadline_ms = MIN_OF(gateway->deadline_ms * 5 / 4, LONGEST_DEADLINE_MS);
    }
    if (gateway->favourite == post->endpoint)
        gateway->favourite = (post->endpoint + 1) % gateway->endpoint_count;
}

static void end_attempt(void *arg)
{
    struct gateway_post *post = arg;
    struct gateway *gateway = post->gateway;
    int code = post->err.system_code;
    bool answered = post->answer || code == ENOSPC || code == EACCES || code == EPERM;
    if (answered)
        note_success(gateway, post);
    else
        note_failure(gateway, post);
    if (!post->answer)
        error_context(&post->err, "etcd at %s", gateway->endpoints[post->endpoint].authority);
    /* One more than there are members, since an idle connection may have gone stale. */
    if (answered || post->attempts > member_count(gateway))
        finish(post);
    else
        attempt(post);
}

void gateway_post(struct gateway *gateway, const char *path, struct bytes body, bool needs_leader,
                  gateway_callback *done, void *arg)
{
    struct gateway_post *post = NEW(struct gateway_post);
    *post = (struct gateway_post){gateway, path, .needs_leader = needs_leader, .done = done,
                                  .arg = arg};
    buffer_add(&post->body, body);
    post->deadline = timer_new(gateway->loop, end_attempt, post);
    LIST_INSERT_HEAD(&gateway->posts, post, link);
    attempt(post);
}

void gateway_log_in(struct gateway *gateway, struct bytes body, gateway_callback *done, void *arg)
{
    gateway_post(gateway, login_path, body, true, done, arg);
}
