/* Turns an address into a connected socket without making the loop wait. */
#include <errno.h>
#include <event2/event.h>
#include <pthread.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/net/socket.h"

/* Shared with a detached thread, as getaddrinfo cannot be interrupted and nobody should wait for
 * it. Whichever side finishes last frees it. */
struct lookup {
    pthread_mutex_t lock;
    struct wakeup *wakeup; /* NULL once the dial has let go. */
    bool finished;
    char name[ADDRESS_MAX_BYTES];
    uint16_t port;
    bool found;
    struct host host;
    struct error error;
};

struct dial {
    struct loop *loop;
    char *address;
    dial_callback done;
    void *arg;
    struct timer *deadline;
    struct lookup *lookup;
    struct host host;
    int fd;
    struct event *writable;
    struct error error;
};

static void free_lookup(struct lookup *lookup)
{
    pthread_mutex_destroy(&lookup->lock);
    free(lookup);
}

static void *look_up(void *arg)
{
    struct lookup *lookup = arg;
    lookup->found = host_resolve(lookup->name, lookup->port, &lookup->host, &lookup->error);
    pthread_mutex_lock(&lookup->lock);
    lookup->finished = true;
    bool abandoned = !lookup->wakeup;
    if (!abandoned)
        wakeup_signal(lookup->wakeup);
    pthread_mutex_unlock(&lookup->lock);
    if (abandoned)
        free_lookup(lookup);
    return NULL;
}

static void let_go_of_lookup(struct lookup *lookup)
{
    pthread_mutex_lock(&lookup->lock);
    wakeup_free(lookup->wakeup);
    lookup->wakeup = NULL;
    bool finished = lookup->finished;
    pthread_mutex_unlock(&lookup->lock);
    if (finished)
        free_lookup(lookup);
}

void dial_cancel(struct dial *dial)
{
    if (dial->lookup)
        let_go_of_lookup(dial->lookup);
    if (dial->writable)
        event_free(dial->writable);
    if (dial->fd >= 0)
        close(dial->fd);
    timer_free(dial->deadline);
    free(dial->address);
    free(dial);
}

static void report_failure(void *arg)
{
    struct dial *dial = arg;
    struct dial ended = *dial;
    dial_cancel(dial);
    ended.done(ended.arg, -1, &ended.host, &ended.error);
}

static void describe_failure(struct dial *dial, int code)
{
    error_from_errno(&dial->error, code, "cannot connect to %s", dial->address);
}

static void fail_soon(struct dial *dial, int code)
{
    describe_failure(dial, code);
    timer_once(dial->deadline, 0);
}

/* Dialling a closed local port can pick that very port as the source, and then succeeds. */
static bool reached_itself(const struct dial *dial)
{
    union socket_address address = {0};
    socklen_t size = sizeof address;
    if (getsockname(dial->fd, &address.any, &size) != 0)
        return false;
    struct host local = host_from_socket(&address.any);
    return local.port == dial->host.port && memcmp(local.ip, dial->host.ip, sizeof local.ip) == 0;
}

static void connect_ended(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct dial *dial = arg;
    int code = 0;
    socklen_t size = sizeof code;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &size) != 0)
        code = errno;
    if (code == 0 && reached_itself(dial))
        code = ECONNREFUSED;
    if (code != 0) {
        describe_failure(dial, code);
        report_failure(dial);
        return;
    }
    struct dial ended = *dial;
    dial->fd = -1;
    dial_cancel(dial);
    ended.done(ended.arg, fd, &ended.host, NULL);
}

static void start_connect(struct dial *dial)
{
    union socket_address address;
    socklen_t size = host_to_socket(&dial->host, &address);
    dial->fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (dial->fd < 0 || (connect(dial->fd, &address.any, size) != 0 && errno != EINPROGRESS)) {
        fail_soon(dial, errno);
        return;
    }
    dial->writable = event_new(loop_base(dial->loop), dial->fd, EV_WRITE, connect_ended, dial);
    INVARIANT(dial->writable);
    event_add(dial->writable, NULL);
}

static void lookup_ended(void *arg)
{
    struct dial *dial = arg;
    if (dial->lookup->found) {
        dial->host = dial->lookup->host;
        start_connect(dial);
    } else {
        dial->error = dial->lookup->error;
        report_failure(dial);
    }
}

static void start_lookup(struct dial *dial, const char name[ADDRESS_MAX_BYTES], uint16_t port)
{
    struct lookup *lookup = NEW(struct lookup);
    pthread_mutex_init(&lookup->lock, NULL);
    memcpy(lookup->name, name, sizeof lookup->name);
    lookup->port = port;
    lookup->wakeup = wakeup_new(dial->loop, lookup_ended, dial);
    dial->lookup = lookup;

    pthread_t thread;
    int code = pthread_create(&thread, NULL, look_up, lookup);
    if (code == 0) {
        pthread_detach(thread);
    } else {
        lookup->finished = true;
        fail_soon(dial, code);
    }
}

struct dial *dial_start(struct loop *loop, const char *address, int64_t timeout_ms,
                        dial_callback done, void *arg)
{
    struct dial *dial = allocate(sizeof *dial);
    *dial = (struct dial){
        .loop = loop, .address = text_duplicate(address), .done = done, .arg = arg, .fd = -1};
    dial->deadline = timer_new(loop, report_failure, dial);
    describe_failure(dial, ETIMEDOUT);
    timer_once(dial->deadline, timeout_ms);

    char name[ADDRESS_MAX_BYTES] = "";
    uint16_t port;
    if (!address_split(address, name, &port, &dial->error))
        timer_once(dial->deadline, 0);
    else if (host_from_literal(name, port, &dial->host))
        start_connect(dial);
    else
        start_lookup(dial, name, port);
    return dial;
}
