#include "admin/console/console.h"

#include "admin/console/api.h"
#include "admin/console/directory.h"
#include "admin/console/files.h"
#include "admin/console/origin.h"
#include "common/auth/http_guard.h"
#include "common/memory.h"

#define POLICY                                                                                     \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "require-trusted-types-for 'script'; trusted-types 'none'"

enum console_route_flag {
    CONSOLE_FILE = 0x100,
    CONSOLE_API = 0x200,
};

struct console {
    const struct nameserver_view *view;
    struct console_jobs *jobs;
    struct http_route *file_routes; /* Alongside console_files. */
};

/* Each row is a table of one route. */
struct console_job_route {
    struct http_route table[2];
    const struct console_job_type *type;
};

static void run_console_job(void *module, struct http_request *request)
{
    const struct console *console = module;
    const struct console_job_route *row = (const struct console_job_route *)http_route_of(request);
    console_jobs_run(console->jobs, row->type, request);
}

#define WATCHES (CONSOLE_API | ROUTE_WATCHES)
#define CHANGES (CONSOLE_API | ROUTE_POST)

static const struct console_job_route console_job_routes[] = {
    {{{"/api/groups", WATCHES, run_console_job}}, &groups_console_job},
    {{{"/api/traffic", WATCHES, run_console_job}}, &traffic_console_job},
    {{{"/api/queues", WATCHES, run_console_job}}, &queues_console_job},
    {{{"/api/storage", WATCHES, run_console_job}}, &storage_console_job},
    {{{"/api/progress", WATCHES, run_console_job}}, &progress_console_job},
    {{{"/api/clients", CONSOLE_API, run_console_job}}, &clients_console_job},
    {{{"/api/producers", CONSOLE_API, run_console_job}}, &producers_console_job},
    {{{"/api/messages", CONSOLE_API, run_console_job}}, &messages_console_job},
    {{{"/api/consumer-groups", WATCHES, run_console_job}}, &consumer_groups_console_job},
    {{{"/api/dead-letters", WATCHES, run_console_job}}, &letters_console_job},
    {{{"/api/message", CONSOLE_API, run_console_job}}, &message_console_job},
    {{{"/api/body", CONSOLE_API, run_console_job}}, &body_console_job},
    {{{"/api/transactions", CONSOLE_API, run_console_job}}, &transactions_console_job},
    {{{"/api/trace", CONSOLE_API, run_console_job}}, &trace_console_job},
    {{{"/api/audit", CONSOLE_API, run_console_job}}, &audit_console_job},
    {{{"/api/settle", CHANGES, run_console_job}}, &settle_console_job},
    {{{"/api/resend", CHANGES, run_console_job}}, &resend_console_job},
    {{{"/api/create-topic", CHANGES, run_console_job}}, &create_topic_console_job},
    {{{"/api/reset", CHANGES, run_console_job}}, &reset_console_job},
    {{{"/api/hand-over", CHANGES, run_console_job}}, &hand_over_console_job},
};

static void list_topics(void *module, struct http_request *request)
{
    struct buffer body = {0};
    directory_put_topics(((const struct console *)module)->view, &body);
    http_reply(request, STATUS_OK, "application/json", &body);
}

/* It waits for no node, so the page can tell a hung nameserver from a slow answer. */
static void give_pulse(void *module, struct http_request *request)
{
    const struct console *console = module;
    struct buffer body = {0};
    struct http_user user = http_user_of(console->view->access, request);
    json_open_object(&body);
    json_put_text_field(&body, "user", bytes_of(user.name));
    json_put_bool_field(&body, "admin", user.is_admin);
    json_put_text_field(&body, "trouble", bytes_of(console->view->trouble(console->view->source)));
    json_close_object(&body);
    http_reply(request, STATUS_OK, "application/json", &body);
}

static void cancel(void *module, struct http_request *request)
{
    const struct console *console = module;
    struct buffer body = {0};
    json_open_object(&body);
    json_put_bool_field(&body, "cancelled",
                        console_jobs_cancel(console->jobs, http_query(request, "ticket")));
    json_close_object(&body);
    http_reply(request, STATUS_OK, "application/json", &body);
}

static const struct http_route local_routes[] = {
    {"/api/cancel", CHANGES, cancel},
    {"/api/pulse", WATCHES, give_pulse},
    {"/api/topics", WATCHES, list_topics},
    {NULL},
};

static const char *content_type_of(const char *path)
{
    const char *ending = strrchr(path, '.');
    if (!ending)
        return "text/html; charset=utf-8";
    if (strcmp(ending, ".js") == 0)
        return "text/javascript; charset=utf-8";
    return strcmp(ending, ".css") == 0 ? "text/css; charset=utf-8" : "image/svg+xml";
}

static void serve_file(void *module, struct http_request *request)
{
    const struct console *console = module;
    const struct console_file *file = &console_files[http_route_of(request) - console->file_routes];
    struct buffer body = {0};
    buffer_add(&body, file->content);
    http_reply(request, STATUS_OK, content_type_of(file->path), &body);
}

static bool is_own_request(void *module, struct http_request *request)
{
    const struct console *console = module;
    const struct http_route *route = http_route_of(request);
    if (!route || !(route->flags & (CONSOLE_FILE | CONSOLE_API)))
        return true;
    http_add_header(request, "Content-Security-Policy", POLICY);
    http_add_header(request, "Cross-Origin-Resource-Policy", "same-origin");
    http_add_header(request, "Referrer-Policy", "same-origin");
    struct visit visit = {
        .host = http_header(request, "Host"),
        .origin = http_header(request, "Origin"),
        .fetch_site = http_header(request, "Sec-Fetch-Site"),
        .content_type = http_header(request, "Content-Type"),
        .from_loopback = host_is_loopback(http_client(request)),
        .for_file = route->flags & CONSOLE_FILE,
        .changes = route->flags & ROUTE_POST,
    };
    struct error why;
    if (console_admits(&visit, console->view->hosts, &why))
        return true;
    http_reply_text(request, STATUS_FORBIDDEN, "%s", why.text);
    return false;
}

static void *mount(struct loop *loop, struct http_server *server,
                   const struct nameserver_view *view)
{
    struct console *console = NEW(struct console);
    console->view = view;
    console->jobs = console_jobs_new(loop, view);
    size_t count = 0;
    while (console_files[count].path)
        count++;
    console->file_routes = allocate_zeroed(count + 1, sizeof *console->file_routes);
    for (size_t i = 0; i < count; i++)
        console->file_routes[i] =
            (struct http_route){console_files[i].path, CONSOLE_FILE | ROUTE_WATCHES, serve_file};

    http_add_gate(server, is_own_request, console);
    http_add_routes(server, console->file_routes, console);
    http_add_routes(server, local_routes, console);
    for (size_t i = 0; i < COUNT_OF(console_job_routes); i++)
        http_add_routes(server, console_job_routes[i].table, console);
    return console;
}

static void unmount(void *mounted)
{
    struct console *console = mounted;
    console_jobs_free(console->jobs);
    free(console->file_routes);
    free(console);
}

const struct nameserver_site console_site = {mount, unmount};
