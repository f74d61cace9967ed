/* HTTP requests, through a real server on loopback that the target starts. Its handlers stand in
 * for the console's, which would call nodes. */
#include <arpa/inet.h>
#include <unistd.h>

#include "admin/console/origin.h"
#include "common/auth/http_guard.h"
#include "common/net/http/fields.h"
#include "tests/fuzz/fuzz.h"

static void echo(void *module, struct http_request *request)
{
    (void)module;
    struct buffer body = {0};
    buffer_add(&body, http_query(request, "topic"));
    buffer_add(&body, http_body(request));
    struct visit visit = {.host = http_header(request, "Host"),
                          .origin = http_header(request, "Origin"),
                          .fetch_site = http_header(request, "Sec-Fetch-Site"),
                          .content_type = http_header(request, "Content-Type"),
                          .from_loopback = true,
                          .changes = http_route_of(request)->flags & ROUTE_POST};
    struct error why;
    (void)console_admits(&visit, "console.example, other.example", &why);
    http_reply(request, STATUS_OK, "text/plain", &body);
}

static const struct http_route routes[] = {
    {"/health", ROUTE_WATCHES, echo}, {"/change", ROUTE_POST, echo}, {0}};

static struct sockaddr_in start_server(void)
{
    static struct http_server *server;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    INVARIANT(bind(fd, (struct sockaddr *)&address, size) == 0 &&
              getsockname(fd, (struct sockaddr *)&address, &size) == 0);
    close(fd);
    struct error err;
    server = http_server_new(sample_loop(), "127.0.0.1", ntohs(address.sin_port), &err);
    INVARIANT(server);
    http_guard(server, sample_access());
    http_add_routes(server, routes, NULL);
    return address;
}

static void send_to_server(struct bytes input)
{
    static struct sockaddr_in address;
    if (!address.sin_port)
        address = start_server();
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    /* Closing then resets the connection, which leaves no port in TIME_WAIT. */
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    INVARIANT(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    (void)send(fd, input.data, input.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    for (int pass = 0; pass < 6; pass++)
        loop_run_once(sample_loop(), 0);
    close(fd);
    loop_run_once(sample_loop(), 0);
}

void fuzz_http(struct bytes input)
{
    struct buffer value = {0};
    if (http_parse_query(input, "topic", &value))
        INVARIANT(value.size <= input.size);
    buffer_free(&value);
    (void)access_check_login(sample_access(), &(struct host){0}, input, NEEDS_ADMIN);
    send_to_server(input);
}
