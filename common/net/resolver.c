#include "common/net/resolver.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

#include "common/log.h"
#include "common/memory.h"
#include "common/net/socket.h"

#define AWAIT_PAUSE_NS 500000000
#define TRIES_BETWEEN_WARNINGS 60

void host_format_ip(const struct host *host, char out[ADDRESS_MAX_BYTES])
{
    inet_ntop(host->ipv6 ? AF_INET6 : AF_INET, host->ip, out, ADDRESS_MAX_BYTES);
}

static void add_family(struct hosts *hosts, const struct addrinfo *found, int family, uint16_t port)
{
    for (; found && hosts->count < NAME_MAX_HOSTS; found = found->ai_next) {
        if (found->ai_family != family)
            continue;
        struct host host = host_from_socket(found->ai_addr);
        host.port = port;
        bool is_new = true;
        for (size_t i = 0; i < hosts->count; i++)
            is_new &= memcmp(hosts->of[i].ip, host.ip, sizeof host.ip) != 0;
        if (is_new)
            hosts->of[hosts->count++] = host;
    }
}

bool hosts_resolve(const char *name, uint16_t port, struct hosts *out, struct error *err)
{
    *out = (struct hosts){.count = 1};
    if (host_from_literal(name, port, &out->of[0]))
        return true;
    out->count = 0;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    int code = getaddrinfo(name, NULL, &hints, &found);
    if (code == 0) {
        add_family(out, found, AF_INET, port);
        if (out->count == 0)
            add_family(out, found, AF_INET6, port);
        freeaddrinfo(found);
    }
    return out->count > 0 || error_set(err, "cannot resolve host name \"%s\": %s", name,
                                       gai_strerror(code ? code : EAI_NONAME));
}

/* Waiting would never cure a mistyped IP address, or a port or comment after the name. */
static bool could_be_name(const char *name)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("-_.", *at))
            return false;
    return name[strspn(name, "0123456789.")] != '\0';
}

bool host_await_name(const char *setting, const char *name, struct error *err)
{
    /* Taken here, since a container's first process ignores the signals that it does not handle. */
    sigset_t stops, earlier;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    pthread_sigmask(SIG_BLOCK, &stops, &earlier);
    struct hosts hosts;
    bool ok;
    for (unsigned tries = 0; !(ok = hosts_resolve(name, 0, &hosts, err)) && could_be_name(name);
         tries++) {
        if (tries % TRIES_BETWEEN_WARNINGS == 0)
            log_warn("%s: %s; waiting until it resolves", setting, err->text);
        if (sigtimedwait(&stops, NULL, &(struct timespec){.tv_nsec = AWAIT_PAUSE_NS}) > 0) {
            err->system_code = ECANCELED;
            break;
        }
    }
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
    return ok || error_context(err, "%s", setting);
}

/* Shared with a detached thread, as getaddrinfo cannot be interrupted and nobody should wait for
 * it. Whichever side finishes last frees it. */
struct resolution {
    pthread_mutex_t lock;
    struct wakeup *wakeup; /* NULL once the loop has let go. */
    bool finished;
    resolution_callback *done;
    void *arg;
    char name[ADDRESS_MAX_BYTES];
    uint16_t port;
    struct hosts hosts;
    struct error error;
};

static void resolution_free(struct resolution *resolution)
{
    pthread_mutex_destroy(&resolution->lock);
    free(resolution);
}

static void *resolve(void *arg)
{
    struct resolution *resolution = arg;
    (void)hosts_resolve(resolution->name, resolution->port, &resolution->hosts, &resolution->error);
    pthread_mutex_lock(&resolution->lock);
    resolution->finished = true;
    bool abandoned = !resolution->wakeup;
    if (!abandoned)
        wakeup_signal(resolution->wakeup);
    pthread_mutex_unlock(&resolution->lock);
    if (abandoned)
        resolution_free(resolution);
    return NULL;
}

void resolution_cancel(struct resolution *resolution)
{
    if (!resolution)
        return;
    pthread_mutex_lock(&resolution->lock);
    wakeup_free(resolution->wakeup);
    resolution->wakeup = NULL;
    bool finished = resolution->finished;
    pthread_mutex_unlock(&resolution->lock);
    if (finished)
        resolution_free(resolution);
}

static void report(void *arg)
{
    struct resolution *resolution = arg;
    struct hosts hosts = resolution->hosts;
    struct error error = resolution->error;
    resolution_callback *done = resolution->done;
    void *done_arg = resolution->arg;
    resolution_cancel(resolution);
    done(done_arg, hosts.count ? &hosts : NULL, hosts.count ? NULL : &error);
}

struct resolution *resolution_start(struct loop *loop, const char *name, uint16_t port,
                                    resolution_callback *done, void *arg)
{
    struct resolution *resolution = NEW(struct resolution);
    *resolution = (struct resolution){.done = done, .arg = arg, .port = port};
    pthread_mutex_init(&resolution->lock, NULL);
    (void)snprintf(resolution->name, sizeof resolution->name, "%s", name);
    resolution->wakeup = wakeup_new(loop, report, resolution);

    pthread_t thread;
    int code = pthread_create(&thread, NULL, resolve, resolution);
    if (code == 0) {
        pthread_detach(thread);
    } else {
        error_from_errno(&resolution->error, code, "cannot start to resolve \"%s\"", name);
        resolution->finished = true;
        wakeup_signal(resolution->wakeup);
    }
    return resolution;
}
