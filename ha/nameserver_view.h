/* ha/nameserver_view.h: what a nameserver shows to a site that is mounted on its HTTP port. The
 * console is that site, and neither includes the other.
 *
 * Threads:   the nameserver's loop only.
 * Ownership: the view lasts until unmount has returned. */
#pragma once

#include "common/auth/access.h"
#include "common/net/http.h"

/* One replica group's part of a topic. */
struct topic_share {
    struct bytes topic;
    const char *group;
    int64_t queues;
    bool missing;
};

struct nameserver_view {
    struct access *access;
    const char *hosts; /* The setting consoleHosts. */
    const void *source;
    /* The bodies of a cluster listing (106) and of a route (105), with what is missing. */
    void (*put_cluster)(const void *source, struct buffer *out);
    void (*put_route)(const void *source, struct bytes topic, struct buffer *out);
    void (*each_share)(const void *source, void (*visit)(void *arg, struct topic_share share),
                       void *arg);
    /* Why a missing node might go unnoticed, or NULL. */
    const char *(*trouble)(const void *source);
};

struct nameserver_site {
    /* Adds gates and routes. Its gates run before the check of accounts. */
    void *(*mount)(struct loop *loop, struct http_server *server,
                   const struct nameserver_view *view);
    /* Called after http_server_free, with what mount returned. */
    void (*unmount)(void *mounted);
};
