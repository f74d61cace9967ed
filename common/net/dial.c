/* Turns an address into a connected socket without making the loop wait. */
#include <errno.h>
#include <event2/event.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/memory.h"
#include "common/net/socket.h"

struct dial {
    struct loop *loop;
    char *address;
    dial_callback done;
    void *arg;
    int64_t deadline_ms;
    struct timer *timer; /* Ends the present attempt. */
    struct resolution *resolution;
    struct hosts hosts;
    size_t tried;
    struct host host;
    int fd;
    struct event *writable;
    struct error error;
};

static void close_socket(struct dial *dial)
{
    if (dial->writable)
        event_free(dial->writable);
    if (dial->fd >= 0)
        close(dial->fd);
    dial->writable = NULL;
    dial->fd = -1;
}

void dial_cancel(struct dial *dial)
{
    resolution_cancel(dial->resolution);
    close_socket(dial);
    timer_free(dial->timer);
    free(dial->address);
    free(dial);
}

static void try_next_host(struct dial *dial);

static void attempt_failed(void *arg)
{
    struct dial *dial = arg;
    if (dial->tried < dial->hosts.count) {
        try_next_host(dial);
        return;
    }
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
    timer_once(dial->timer, 0);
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
        attempt_failed(dial);
        return;
    }
    struct dial ended = *dial;
    dial->fd = -1;
    dial_cancel(dial);
    ended.done(ended.arg, fd, &ended.host, NULL);
}

/* Each address gets its share of the time, so that a silent one cannot use it all. */
static void try_next_host(struct dial *dial)
{
    close_socket(dial);
    describe_failure(dial, ETIMEDOUT);
    int64_t left_ms = MAX_OF(dial->deadline_ms - steady_ms(), 0);
    timer_once(dial->timer, left_ms / (int64_t)(dial->hosts.count - dial->tried));
    dial->host = dial->hosts.of[dial->tried++];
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

static void resolved(void *arg, const struct hosts *hosts, const struct error *err)
{
    struct dial *dial = arg;
    dial->resolution = NULL;
    if (hosts) {
        dial->hosts = *hosts;
        try_next_host(dial);
    } else {
        dial->error = *err;
        attempt_failed(dial);
    }
}

struct dial *dial_start(struct loop *loop, const char *address, int64_t timeout_ms,
                        dial_callback done, void *arg)
{
    struct dial *dial = allocate(sizeof *dial);
    *dial = (struct dial){
        .loop = loop, .address = text_duplicate(address), .done = done, .arg = arg, .fd = -1};
    dial->deadline_ms = steady_ms() + timeout_ms;
    dial->timer = timer_new(loop, attempt_failed, dial);
    describe_failure(dial, ETIMEDOUT);
    timer_once(dial->timer, timeout_ms);

    char name[ADDRESS_MAX_BYTES] = "";
    uint16_t port;
    if (!address_split(address, name, &port, &dial->error)) {
        timer_once(dial->timer, 0);
    } else if (address_pinned_host(address, dial->hosts.of) ||
               host_from_literal(name, port, dial->hosts.of)) {
        dial->hosts.count = 1;
        try_next_host(dial);
    } else {
        dial->resolution = resolution_start(loop, name, port, resolved, dial);
    }
    return dial;
}
