#include "common/service.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/bytes.h"
#include "common/log.h"

/* A manager whose queue is full at boot gets this long. */
#define SEND_TIMEOUT_SECONDS 2

static bool send_datagram(const char *path, const char *text, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t path_size = strlen(path);
    if ((*path != '/' && *path != '@') || path_size >= sizeof address.sun_path)
        return error_set(err, "it does not name a local socket");
    memcpy(address.sun_path, path, path_size + 1);
    if (*path == '@')
        address.sun_path[0] = '\0';
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + path_size);

    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return error_from_errno(err, errno, "cannot make a socket");
    struct timeval timeout = {.tv_sec = SEND_TIMEOUT_SECONDS};
    bool ok = (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0 &&
               sendto(fd, text, strlen(text), 0, (struct sockaddr *)&address, size) >= 0) ||
              error_from_errno(err, errno, "cannot send %s", text);
    close(fd);
    return ok;
}

void service_notify(const char *state)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct error err;
    if (path && *path && !send_datagram(path, state, &err))
        log_warn("NOTIFY_SOCKET is %s: %s", path, err.text);
}
